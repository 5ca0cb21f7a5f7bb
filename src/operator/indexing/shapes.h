// Pieces of the signatures and shape rules of the operators that move elements.
#pragma once

#include "operator/node.h"

namespace dnnl_ops {

// The place of an axis that is added to `shape`, with a negative one counted from the new end.
int CheckedNewAxis(int axis, const TShape& shape);
TShape WithAxis(TShape shape, int axis, dim_t size);
TShape WithoutAxis(const TShape& shape, int axis);

// The shape in which an operator with an optional axis sees its data: without an axis, as a vector.
struct AlongAxis {
  AlongAxis(const TShape& data, std::optional<int> given);

  dim_t size() const { return shape[axis]; }
  // The shape with another size for the axis.
  TShape Resized(dim_t new_size) const;

  TShape shape;
  int axis;
};

// out_grad -> data_grad.
Signature GradientOnlySignature(const NodeAttrs& attrs);

// For a backward operator whose last input, number `input`, is the forward's data and may be left
// out. The data's shape is that input's, or else output 0's. Null if neither is given.
const TShape* FindDataShape(const Node& node, int input);
// The same in a shape rule, which also gives it to output 0.
const TShape* SettleDataShape(Node& node, int input);

}  // namespace dnnl_ops
