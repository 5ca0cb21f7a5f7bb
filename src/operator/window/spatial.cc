#include "operator/window/spatial.h"

#include "base/error.h"

namespace dnnl_ops {
namespace {

constexpr dim_t kMostSize = dim_t{1} << 48;

}  // namespace

Spatial::Spatial(const TShape& data, bool channels_last)
    : data_(data), first_axis_(channels_last ? 1 : 2) {
  Require(rank() >= 1 && rank() <= kWindowAxes, "data ", data,
          " must have a batch axis, a channel axis and 1 to 3 spatial axes");
  problem.batch = data[0];
  problem.channels = data[channels_last ? data.ndim() - 1 : 1];
  for (int axis = 0; axis < rank(); ++axis) {
    const dim_t size = (*this)[axis].input = data[first_axis_ + axis];
    Require(size >= 1 && size <= kMostSize, "the spatial sizes of data ", data, " must be 1 to ",
            kMostSize);
  }
}

TShape Spatial::OutputShape() const {
  TShape shape = data_;
  for (int axis = 0; axis < rank(); ++axis) {
    shape[first_axis_ + axis] = problem.axes[kWindowAxes - rank() + axis].output;
  }
  return shape;
}

Form Spatial::Bind(const Call& call, int input) {
  problem.dtype = call.dtype();
  if (first_axis_ == 1) {
    problem.channels_last = true;
    return Form::Plain();
  }
  problem.channels_last = call.FormOf(input).Unblocked().is_channels_last();
  return problem.channels_last ? Form::ChannelsLast() : Form::Plain();
}

dim_t CheckedOutputSize(double size, const TShape& data) {
  Require(size >= 1 && size <= static_cast<double>(kMostSize), "an output size of data ", data,
          " comes to ", size, ", but must be 1 to ", kMostSize);
  return static_cast<dim_t>(size);
}

const TShape& ForwardInputShape(const Node& node, int index) {
  if (node.input_count() > 1) return node.Shape(1 + index);
  const TShape* shape = node.FindOutputShape(index);
  if (shape == nullptr) {
    Fail("the shape of ", node.OutputName(index), " does not follow from out_grad alone; pass ",
         node.InputName(1 + index), " too, or an array for the output");
  }
  return *shape;
}

int FloatOrByteType(const Node& node) {
  const int dtype = node.Type(0);
  if (IsFloat(dtype) || dtype == kInt8 || dtype == kUint8) return dtype;
  Fail(node.InputName(0), " has type ", TypeName(dtype),
       ", but must have a floating type, int8 or uint8");
}

}  // namespace dnnl_ops
