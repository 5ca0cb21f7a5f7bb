// Shape and type rules of operators whose operands broadcast.
#pragma once

#include "operator/node.h"

namespace dnnl_ops {

// What the inputs from `first` to the last broadcast to.
TShape BroadcastShape(const Node& node, int first);
// Throws unless `shape`, that of the array `name`, broadcasts to `target`.
void RequireBroadcastsTo(const char* name, const TShape& shape, const TShape& target);

// 0 for bool, 1 for the integers and 2 for the floats.
int TypeClass(int dtype);
// What inputs `first` and `first + 1` promote to. Inference fills in one from the other.
int PromoteInputs(Node& node, int first);
// Output 0 has `dtype`, or in a call the type of an input from `first` on of at least its class.
void ResultTypeIs(Node& node, int first, int dtype);

// For a backward operator: input 0 is out_grad, and output i is the gradient of input first + i. A
// call may leave those inputs out, and then the outputs say what they were.
void GradientShapes(Node& node, int first);
void GradientTypes(Node& node, int first);

}  // namespace dnnl_ops
