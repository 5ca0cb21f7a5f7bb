// Shape operators as views: the same memory under other strides.
#pragma once

#include <vector>

#include "graph/plan/plan.h"

namespace dnnl_ops::graph {

// Where each output lies if the first input lies at `input`. Empty for other operators, and where
// no strides describe the result.
std::vector<Place> ViewsOf(const Node& node, const Place& input);

}  // namespace dnnl_ops::graph
