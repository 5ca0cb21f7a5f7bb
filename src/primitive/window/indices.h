// Passes over the int64 indices of a max pooling.
#pragma once

#include <optional>

#include "primitive/window/windows.h"

namespace dnnl_ops {

// Turns offsets in a plane into offsets in the plain array, whose spatial axes `column_major`
// reverses. -1 stays.
void NumberThroughArray(const WindowProblem& problem, bool column_major, int64_t* indices);

// The first index that is neither in a plane nor -1.
std::optional<int64_t> FindStrayIndex(const WindowProblem& problem, const int64_t* indices);

}  // namespace dnnl_ops
