// What the *.simd.cc files for a few queries share.
#pragma once

#include "kernels/attention/vectors.h"

namespace dnnl_ops::simd {

// How many keys on the kernels prefetch, and how many values stay in L1 while their columns take
// turns.
constexpr int64_t kKeysAhead = 16;
constexpr int64_t kLineBytes = 64;

using Quad = float __attribute__((vector_size(16)));

DNNL_OPS_INLINE Quad QuadOf(Vec lanes, int at) {
  return Quad{lanes[at], lanes[at + 1], lanes[at + 2], lanes[at + 3]};
}

// Calls body(rows as a constant), which past 4 is rounded up to an even number.
template <int kRows = 1, typename Body>
DNNL_OPS_INLINE void WithRows(int64_t rows, const Body& body) {
  if constexpr (kRows < kLanes / 2) {
    if (rows > kRows) return WithRows<kRows + (kRows < 4 ? 1 : 2)>(rows, body);
  }
  body(std::integral_constant<int, kRows>{});
}

}  // namespace dnnl_ops::simd
