// Passes over the int64 indices of a max pooling.
#pragma once

#include <optional>

#include "primitive/window/windows.h"

namespace dnnl_ops {

// Turns offsets in a plane into offsets in the plain array. -1 stays.
void AddPlaneStarts(const WindowProblem& problem, int64_t* indices);

// The first index that is neither in a plane nor -1.
std::optional<int64_t> FindStrayIndex(const WindowProblem& problem, const int64_t* indices);

}  // namespace dnnl_ops
