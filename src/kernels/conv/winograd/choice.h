// Whether Winograd's algorithm pays for a shape, and in which forms.
#pragma once

#include <vector>

#include "kernels/conv/winograd/tiling.h"
#include "runtime/target.h"

namespace dnnl_ops::conv::winograd {

enum class Task { kKeptFilters, kFreshFilters, kWeightGradient };

// The cheapest tiling of each phase, or nothing if computing directly should be about as fast.
// With `direct_pairs`, that would multiply two bfloat16 at once.
std::vector<Tiling> ChooseTilings(const Correlation& correlation, Task task, Target target,
                                  bool direct_pairs = false);

}  // namespace dnnl_ops::conv::winograd
