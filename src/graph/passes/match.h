// Small questions about a value, from which passes build their patterns.
#pragma once

#include <array>
#include <utility>

#include "graph/program.h"

namespace dnnl_ops::graph {

// The node whose first output it is, if nothing else needs that node: it would go with its reader.
Node* SoleProducer(const Value* value);

// For an addition of two arrays, of their own type and without a factor, whatever its spelling.
bool IsAddition(const Node& node);

// A node's two operands in both orders.
inline std::array<std::pair<Value*, Value*>, 2> EitherOrder(const Node& node) {
  return {{{node.inputs[0], node.inputs[1]}, {node.inputs[1], node.inputs[0]}}};
}

}  // namespace dnnl_ops::graph
