// Kernels that treat every element alike. An output may be exactly one of the inputs.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/eltwise/kind.h"

namespace dnnl_ops {

struct EltwiseKernels {
  static constexpr const char* kName = "eltwise";
  template <Isa>
  static const EltwiseKernels& For();
  static const EltwiseKernels& Float64();

  // By kind.
  void (*forward[kEltwiseKinds])(double slope, const void* x, void* y, int64_t count);
  void (*backward[kEltwiseKinds])(double slope, const void* dy, const void* saved, void* dx,
                                  int64_t count);

  // dst = (a - b) * scale. A null `b` stands for `constant`.
  void (*scaled_difference)(const void* a, const void* b, double constant, double scale, void* dst,
                            int64_t count);

  // Values between the bounds, a function of `key` and the index. `count` is below 2^32.
  void (*uniform)(uint64_t key, double low, double high, void* dst, int64_t count);
};

}  // namespace dnnl_ops
