// The parts of Reshape that _backward_copy shares.
#pragma once

#include "operator/call.h"

namespace dnnl_ops {

// Copies input 0 to output 0, which has as many elements.
void CopyInPlainOrder(Call& call);
// The same as a view.
bool ReshapedView(const NodeAttrs& attrs, const StridedView& input, StridedViews& outputs);

// The gradient's shape is that of an optional second input, the forward's data, or else that of the
// caller's output.
Signature ReshapeBackwardSignature(const NodeAttrs& attrs);
void ReshapeBackwardShapes(Node& node);

}  // namespace dnnl_ops
