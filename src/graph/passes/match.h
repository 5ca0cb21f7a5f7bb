// Small questions about a value, from which passes build their patterns.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "dnnl_ops/ops/fused.h"
#include "graph/program/program.h"
#include "graph/program/views.h"

namespace dnnl_ops::graph {

// The node whose first output it is, if nothing else needs that node: it would go with its reader.
Node* SoleProducer(const Value* value);

// The node of this operator whose first output it is, or null.
Node* ProducerOf(const Value* value, const Op* op);

// What a reshape or a copy reads, or else the value itself.
Value* Unreshaped(Value* value);

// For a constant of one element.
std::optional<double> ScalarOf(Program& program, Value* value);
// Whether a constant of a model in `dtype` can stand for `exact`.
bool IsClose(double number, double exact, int dtype);
// Whether `operand` broadcasts to `shape` along all axes but that one.
bool LiesAlong(const Value* operand, const SizeList& shape, int axis);

// A value as a number times some arrays. Products that others read too count as one array.
struct Product {
  double scale = 1;
  Values factors;
};
Product ProductOf(Program& program, Value* value);

// An activation in the fused layers' terms. It is fused_enum::kNone if they lack it.
FusionParam ActivationOf(const Node& node);

// For an addition of two arrays, of their own type and without a factor, whatever its spelling.
bool IsAddition(const Node& node);

// A node's two operands in both orders.
inline std::array<std::pair<Value*, Value*>, 2> EitherOrder(const Node& node) {
  return {{{node.inputs[0], node.inputs[1]}, {node.inputs[1], node.inputs[0]}}};
}

}  // namespace dnnl_ops::graph
