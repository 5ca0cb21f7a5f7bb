// What a graph must know of some operators, beyond the registry's rules.
#pragma once

#include <optional>

#include "graph/program/program.h"

namespace dnnl_ops::graph {

// Whether its results follow from its inputs' shapes and types alone.
bool ReadsOnlyShapes(const Node& node);
bool DrawsRandomNumbers(const Node& node, bool is_train);

// Whether its output is its input's elements in their plain order: a reshape or a copy.
bool KeepsPlainOrder(const Node& node);
// For a transposition: axis i of the output is axis result[i] of the input.
std::optional<TShape> PermutationOf(const Node& node);

}  // namespace dnnl_ops::graph
