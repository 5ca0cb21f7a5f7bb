// slice and slice_axis: a strided copy out of a window of the data, and for the gradient into it.
#include <utility>

#include "dnnl_ops/ops/indexing.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "operator/movement/reshape.h"
#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

std::any ParseSlice(Fields& fields) {
  SliceParam param;
  fields.Required("begin", param.begin, "The first index on each leading axis.");
  fields.Required("end", param.end, "The index to stop before, on the same axes.");
  fields.Optional("step", param.step, "The steps, which may be negative. None or () means 1.");
  fields.Fill(param);
  return param;
}

std::any ParseSliceAxis(Fields& fields) {
  SliceAxisParam param;
  fields.Required("axis", param.axis, "The axis to slice.");
  fields.Required("begin", param.begin, "The first index.");
  fields.Required("end", param.end, "The index to stop before. None is the axis's size.");
  fields.Optional(
      "clamp", param.clamp,
      "Clamps the bounds to the axis, and allows an empty range. Otherwise they are refused.");
  fields.Fill(param);
  return param;
}

void Check(const SliceAxisParam& /*param*/) {}
void Check(const SliceParam& param) {
  Require(param.end.size() == param.begin.size() &&
              (param.step.empty() || param.step.size() == param.begin.size()),
          "begin, end and step must be of one length, but have ", param.begin.size(), ", ",
          param.end.size(), " and ", param.step.size(), " entries");
  for (const auto& step : param.step) Require(step != 0, "a step must not be 0");
}

// Evenly spaced indices on each axis.
struct Window {
  explicit Window(const TShape& data) : shape(data), first(data.ndim(), 0), step(data.ndim(), 1) {}

  // As Python slices a list.
  void Narrow(int axis, std::optional<dim_t> begin, std::optional<dim_t> end, dim_t by) {
    const dim_t size = shape[axis];
    const dim_t low = by > 0 ? 0 : -1;
    const dim_t high = low + size;
    const auto bound = [&](std::optional<dim_t> index, dim_t otherwise) {
      return index ? Clamp(*index < 0 ? *index + size : *index, low, high) : otherwise;
    };
    first[axis] = bound(begin, by > 0 ? low : high);
    const dim_t distance = bound(end, by > 0 ? high : low) - first[axis];
    const dim_t direction = by > 0 ? 1 : -1;
    shape[axis] = distance * direction > 0 ? (distance - direction) / by + 1 : 0;
    // A huge step would overflow once it is multiplied by a stride.
    step[axis] = shape[axis] > 1 ? by : 1;
  }

  // The loops of a copy from the window in `data` to `part`. Returns the window's offset.
  dim_t Loops(const Layout& data, const Layout& part, CopyLoop* loops) const {
    dim_t offset = 0;
    for (int axis = 0; axis < shape.ndim(); ++axis) {
      loops[axis] = {shape[axis], step[axis] * data.strides()[axis], part.strides()[axis]};
      offset += first[axis] * data.strides()[axis];
    }
    return offset;
  }

  TShape shape;
  TShape first;
  TShape step;
};

Window WindowOf(const SliceParam& param, const TShape& data) {
  Require(param.begin.size() <= static_cast<size_t>(data.ndim()), "begin has ", param.begin.size(),
          " entries, more than the axes of data ", data);
  Window window(data);
  for (int axis = 0; axis < static_cast<int>(param.begin.size()); ++axis) {
    window.Narrow(axis, param.begin[axis], param.end[axis],
                  param.step.empty() ? 1 : param.step[axis].value_or(1));
  }
  return window;
}

Window WindowOf(const SliceAxisParam& param, const TShape& data) {
  const int axis = CheckedAxis(param.axis, data);
  Window window(data);
  window.Narrow(axis, param.begin, param.end, 1);
  const dim_t end = param.end.value_or(data[axis]);
  Require(param.clamp || (param.begin >= -data[axis] && end <= data[axis] &&
                          (window.shape[axis] > 0 || data[axis] == 0)),
          "begin ", param.begin, " and end ", end, " must enclose a part of axis ", axis,
          " of data ", data, ", unless clamp is set");
  return window;
}

template <typename Param>
StridedViews AsView(const NodeAttrs& attrs, const StridedView& input,
                    const std::vector<TShape>& /*outputs*/) {
  const Window window = WindowOf(ParamOf<Param>(attrs), input.shape);
  StridedView part{input.offset, window.shape, input.strides};
  for (int axis = 0; axis < window.shape.ndim(); ++axis) {
    // A layout has no negative strides.
    if (window.step[axis] < 0) return {};
    part.offset += window.first[axis] * input.strides[axis];
    part.strides[axis] *= window.step[axis];
  }
  return {part};
}

void Gather(Call& call, const Window& window) {
  const Source data = ReadStrided(call);
  const Sink part = WriteStrided(call);
  CopyLoop loops[TShape::kMaxRank];
  const dim_t offset = window.Loops(*data.layout, *part.layout, loops);
  RunCopy(call.dtype(), loops, window.shape.ndim(),
          Advance(data.data, offset * ElementBytes(call.dtype())), part.data, part.accumulate);
}

void Scatter(Call& call, const Window& window) {
  const Source part = ReadStrided(call);
  const Sink data = WriteStrided(call);
  const int rank = window.shape.ndim();
  if (!data.accumulate) {
    constexpr int64_t kZero = 0;
    RunReorder(call.dtype(), &kZero, Layout::Strided(data.layout->shape(), TShape(rank, 0)),
               data.data, *data.layout);
  }
  CopyLoop loops[TShape::kMaxRank];
  const dim_t offset = window.Loops(*data.layout, *part.layout, loops);
  for (int axis = 0; axis < rank; ++axis) std::swap(loops[axis].src_stride, loops[axis].dst_stride);
  RunCopy(call.dtype(), loops, rank, part.data,
          Advance(data.data, offset * ElementBytes(call.dtype())), data.accumulate);
}

template <typename Param, Signature (*kSignature)(const NodeAttrs&)>
Signature CheckedSignature(const NodeAttrs& attrs) {
  Check(ParamOf<Param>(attrs));
  return kSignature(attrs);
}

template <typename Param>
constexpr Op ForwardOp(const char* name, const char* aliases, const char* description,
                       decltype(Op::parse) parse) {
  return {
      name,
      aliases,
      description,
      traits::kInherit.Viewing(ViewKind::kSlice, AsView<Param>),
      parse,
      CheckedSignature<Param, UnarySignature>,
      [](Node& node) { node.OutputShapeIs(0, WindowOf(node.param<Param>(), node.Shape(0)).shape); },
      SameTypes,
      [](Call& call) { Gather(call, WindowOf(call.param<Param>(), call.Shape(0))); }};
}

template <typename Param>
constexpr Op BackwardOp(const char* name, decltype(Op::parse) parse) {
  return {
      name,
      "",
      "Puts the gradient in its place among zeros.",
      traits::kInherit.Backward(),
      parse,
      CheckedSignature<Param, ReshapeBackwardSignature>,
      [](Node& node) {
        const TShape* data = SettleDataShape(node, 1);
        if (data) node.InputShapeIs(0, WindowOf(node.param<Param>(), *data).shape);
      },
      SameTypes,
      [](Call& call) { Scatter(call, WindowOf(call.param<Param>(), *FindDataShape(call, 1))); }};
}

}  // namespace

constexpr Op kSliceOp = ForwardOp<SliceParam>(
    "slice", "crop _npx_slice _npi_slice",
    "data[begin:end:step] on each leading axis, for any type, as Python slices: a negative bound "
    "counts from the end, None is the farthest, and bounds are clamped to the axis.",
    ParseSlice);
constexpr Op kSliceBackwardOp = BackwardOp<SliceParam>("_backward_slice", ParseSlice);

constexpr Op kSliceAxisOp = ForwardOp<SliceAxisParam>(
    "slice_axis", "",
    "data[begin:end] on one axis, for any type. A negative bound counts from the end.",
    ParseSliceAxis);
constexpr Op kSliceAxisBackwardOp =
    BackwardOp<SliceAxisParam>("_backward_slice_axis", ParseSliceAxis);

OpList SliceOperators() {
  return {&kSliceOp, &kSliceBackwardOp, &kSliceAxisOp, &kSliceAxisBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLSliceForward, kSliceOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceBackward, kSliceBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceAxisForward, kSliceAxisOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceAxisBackward, kSliceAxisBackwardOp)

}  // namespace dnnl_ops
