// Follows arrays of positions, as ranges and arithmetic make them, without computing them.
#pragma once

#include <optional>
#include <vector>

#include "graph/program/program.h"

namespace dnnl_ops::graph {

// The element at an index is offset + the sum of slopes[axis] * index[axis].
struct Line {
  std::vector<dim_t> slopes;
  Size offset;

  // this + factor * other, for lines of one rank.
  Line Plus(dim_t factor, const Line& other) const;
};

// How a view's output picks its input's elements.
struct AxisMap {
  // For each axis of the output: the input's axis that moves with it, or -1.
  std::vector<int> sources;
  // For each axis of the input: the index at the output's first element.
  SizeList firsts;

  Line Apply(const Line& line) const;
};
AxisMap BroadcastMap(const SizeList& from, const SizeList& to);
// For broadcasts, transpositions, slices of step 1, and reshapes that only add and drop axes.
std::optional<AxisMap> AxisMapOf(const Node& node);

// For an array of int32 or int64, as it is when broadcast to `shape`.
std::optional<Line> LineOf(Program& program, Value* value, const SizeList& shape);

}  // namespace dnnl_ops::graph
