// What a stream must know of a graph beyond its names: which outputs feed which inputs, which of
// those grow, and how they start.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/source/source.h"

namespace dnnl_ops::graph {

// From outputs to inputs, by the names that exporters use.
std::map<std::string, std::string> UsualPairs(const Interface& interface);

// `others` are the inputs that are not carried.
std::optional<int> GrowingAxis(const Source& source, size_t value, const InputInfo& info,
                               const std::vector<InputInfo>& others);

// Zeros, of length 0 along the growing axis. `arrays` are the first run's for the other inputs.
NDArray FirstState(const InputInfo& info, std::optional<int> growing_axis,
                   const std::vector<InputInfo>& others, const std::vector<NDArray>& arrays);

}  // namespace dnnl_ops::graph
