#include "operator/indexing/shapes.h"

#include <algorithm>

#include "base/axes.h"
#include "base/error.h"

namespace dnnl_ops {

int CheckedNewAxis(int axis, const TShape& shape) {
  Require(axis >= -shape.ndim() - 1 && axis <= shape.ndim(), "axis ", axis,
          " is out of range for a new axis of shape ", shape);
  return axis < 0 ? axis + shape.ndim() + 1 : axis;
}

TShape WithAxis(TShape shape, int axis, dim_t size) {
  shape.push_back(size);
  std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
  return shape;
}

TShape WithoutAxis(const TShape& shape, int axis) {
  TShape rest;
  for (int other = 0; other < shape.ndim(); ++other) {
    if (other != axis) rest.push_back(shape[other]);
  }
  return rest;
}

AlongAxis::AlongAxis(const TShape& data, std::optional<int> given)
    : shape(given ? data : TShape{static_cast<dim_t>(data.Size())}),
      axis(CheckedAxis(given.value_or(0), shape)) {}

TShape AlongAxis::Resized(dim_t new_size) const {
  TShape resized = shape;
  resized[axis] = new_size;
  return resized;
}

Signature GradientOnlySignature(const NodeAttrs& /*attrs*/) {
  return {{"out_grad", 1}, {"data_grad", 1}};
}

const TShape* FindDataShape(const Node& node, int input) {
  if (node.input_count() > input) return &node.Shape(input);
  return !node.infers() && node.Requests(0) ? node.FindOutputShape(0) : nullptr;
}

const TShape* SettleDataShape(Node& node, int input) {
  const TShape* data = FindDataShape(node, input);
  Require(data != nullptr || !node.infers(),
          "the gradient's shape is unknown; pass the forward's data as the last input, or the "
          "output");
  if (data) node.OutputShapeIs(0, *data);
  return data;
}

}  // namespace dnnl_ops
