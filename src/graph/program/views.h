// Nodes whose outputs can be their first input's memory under other strides.
#pragma once

#include <optional>

#include "graph/program/program.h"

namespace dnnl_ops::graph {

// Where each output would lie in the example, if the first input lay at `input`. Empty for an
// operator that is no view, for empty outputs, and where no strides describe the result.
StridedViews ViewsOf(const Node& node, const StridedView& input);

// Whether its output is its input's elements in their plain order: a reshape or a copy.
inline bool KeepsPlainOrder(const Node& node) {
  return node.traits().view_kind == ViewKind::kReshape;
}

// For a transposition: axis i of the output is axis result[i] of the input.
std::optional<TShape> PermutationOf(const Node& node);

}  // namespace dnnl_ops::graph
