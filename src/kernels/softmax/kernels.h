#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/rows/block.h"

namespace dnnl_ops {

struct SoftmaxKernels {
  static constexpr const char* kName = "softmax";
  template <Isa>
  static const SoftmaxKernels& For();
  static const SoftmaxKernels& Float64();

  // `scale` is 1 / temperature. From x to y; the scale is positive.
  void (*forward)(const RowBlock& block, bool log, bool zero_masked_rows, double scale);
  // From dy and y to dx.
  void (*backward)(const RowBlock& block, bool log, double scale);

  // For one (axis, inner) slice: dst = position < lengths[row] ? src * factor : fill.
  // `lengths` may be null.
  void (*mask)(int64_t axis, int64_t inner, const int64_t* lengths, const void* src, double factor,
               double fill, void* dst);
};

}  // namespace dnnl_ops
