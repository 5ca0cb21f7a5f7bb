// What a product may do to its results before they leave the registers or the cache:
//
//   output = activation(product + bias + sum)
//
// The sum joins the first partial result that is stored, so the output may be the sum's own memory.
#pragma once

#include <cstdint>

#include "kernels/elementwise/kernels.h"

namespace dnnl_ops {

struct Activation {
  // In place. `stride` counts elements.
  void Apply(float* first, int64_t rows, int64_t columns, int64_t stride) const;
  void Apply(double* first, int64_t count) const;

  // For the type that sums are taken in.
  MapKernel kernel;
  double p;
  double q;
  // Whether it is min(bounds[1], max(bounds[0], x)), keeping NaN. Kernels do that in registers.
  bool clamps;
  float bounds[2];
};

struct Epilogue {
  // The part for registers, and the part for finished blocks. At least one is null.
  [[gnu::always_inline]] const float* bounds() const {
    return activation != nullptr && activation->clamps ? activation->bounds : nullptr;
  }
  [[gnu::always_inline]] const Activation* function() const {
    return activation != nullptr && !activation->clamps ? activation : nullptr;
  }
  // From any element of the output to its element of the sum, in bytes. 0 without a sum.
  [[gnu::always_inline]] int64_t SumDistance(const void* output) const {
    if (sum == nullptr) return 0;
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(sum) -
                                reinterpret_cast<uintptr_t>(output));
  }

  // Of the output's type and layout. It is exactly the output, or does not overlap it.
  const void* sum = nullptr;
  const Activation* activation = nullptr;
};

template <typename T>
[[gnu::always_inline]] static inline const T* AtDistance(const T* from, int64_t bytes) {
  return reinterpret_cast<const T*>(reinterpret_cast<uintptr_t>(from) + bytes);
}

}  // namespace dnnl_ops
