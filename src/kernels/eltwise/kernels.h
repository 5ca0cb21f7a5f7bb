// Kernels that treat every element alike. An output may be exactly one of the inputs.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/eltwise/kind.h"

namespace dnnl_ops {

struct EltwiseArrays {
  const void* inputs[2];
  void* output;
  int64_t count;
  // Whether the output had better go past the caches.
  bool stream;
};

struct EltwiseKernels {
  static constexpr const char* kName = "eltwise";
  template <Isa>
  static const EltwiseKernels& For();
  static const EltwiseKernels& Float64();

  // By kind. From x to y, and from dy and the saved array to dx.
  void (*forward[kEltwiseKinds])(const EltwiseArrays& arrays, double slope);
  void (*backward[kEltwiseKinds])(const EltwiseArrays& arrays, double slope);

  // (first - second) * scale. A null second input stands for `constant`.
  void (*scaled_difference)(const EltwiseArrays& arrays, double constant, double scale);

  // Values between the bounds, a function of `key` and the index. `count` is below 2^32.
  void (*uniform)(uint64_t key, double low, double high, void* dst, int64_t count);
};

}  // namespace dnnl_ops
