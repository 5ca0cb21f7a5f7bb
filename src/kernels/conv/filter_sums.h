// Weight gradients are summed with the filters along the vectors, and then transposed.
#pragma once

#include "kernels/conv/correlation.h"

namespace dnnl_ops::conv {

// Rows `stride` apart: one for each [tap][channel], then one with the bias gradient.
struct FilterSums {
  const float* data;
  int64_t stride;
  int64_t taps;
  int64_t channels;
};

// A good number of filters to store at once.
constexpr int64_t kStripFilters = 32;

// Writes the gradients of `filters`, which are the first columns of `sums`.
void StoreFilterSums(const brgemm::PackKernels& pack, const FilterSums& sums, Range filters,
                     const WeightGradientArgs& args);

}  // namespace dnnl_ops::conv
