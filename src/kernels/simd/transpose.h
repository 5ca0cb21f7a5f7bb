// In-register transposition of floats.
#pragma once

#include "kernels/simd/vec.h"

namespace dnnl_ops::simd {

// Transposes, in every group of four lanes, the 4x4 square that four vectors hold there.
DNNL_OPS_INLINE void TransposeQuads(Vec* rows) {
#if DNNL_OPS_LANES == 16
#define DNNL_OPS_QUAD(a, b, c, d, q) (a) + (q), (b) + (q), (c) + (q), (d) + (q)
#define DNNL_OPS_QUADS(...)                                                                    \
  DNNL_OPS_QUAD(__VA_ARGS__, 0), DNNL_OPS_QUAD(__VA_ARGS__, 4), DNNL_OPS_QUAD(__VA_ARGS__, 8), \
      DNNL_OPS_QUAD(__VA_ARGS__, 12)
#elif DNNL_OPS_LANES == 8
#define DNNL_OPS_QUADS(a, b, c, d) a, b, c, d, (a) + 4, (b) + 4, (c) + 4, (d) + 4
#else
#define DNNL_OPS_QUADS(...) __VA_ARGS__
#endif
  constexpr int kB = kLanes;  // Where the second operand's lanes start.
  const Vec low01 = __builtin_shufflevector(rows[0], rows[1], DNNL_OPS_QUADS(0, kB, 1, kB + 1));
  const Vec top01 = __builtin_shufflevector(rows[0], rows[1], DNNL_OPS_QUADS(2, kB + 2, 3, kB + 3));
  const Vec low23 = __builtin_shufflevector(rows[2], rows[3], DNNL_OPS_QUADS(0, kB, 1, kB + 1));
  const Vec top23 = __builtin_shufflevector(rows[2], rows[3], DNNL_OPS_QUADS(2, kB + 2, 3, kB + 3));
  rows[0] = __builtin_shufflevector(low01, low23, DNNL_OPS_QUADS(0, 1, kB, kB + 1));
  rows[1] = __builtin_shufflevector(low01, low23, DNNL_OPS_QUADS(2, 3, kB + 2, kB + 3));
  rows[2] = __builtin_shufflevector(top01, top23, DNNL_OPS_QUADS(0, 1, kB, kB + 1));
  rows[3] = __builtin_shufflevector(top01, top23, DNNL_OPS_QUADS(2, 3, kB + 2, kB + 3));
#undef DNNL_OPS_QUAD
#undef DNNL_OPS_QUADS
}

// Four floats from each of kLanes / 4 places, `step` apart.
DNNL_OPS_INLINE Vec LoadQuads(const float* from, [[maybe_unused]] int64_t step) {
#if defined(DNNL_OPS_BUILD_AVX512)
  Vec quads = _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(from));
  quads = _mm512_mask_broadcast_f32x4(quads, 0x00f0, _mm_loadu_ps(from + step));
  quads = _mm512_mask_broadcast_f32x4(quads, 0x0f00, _mm_loadu_ps(from + 2 * step));
  return _mm512_mask_broadcast_f32x4(quads, 0xf000, _mm_loadu_ps(from + 3 * step));
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_loadu2_m128(from + step, from);
#elif defined(DNNL_OPS_BUILD_SVE256)
  return FromSve(svsel(FirstLanes(4), svld1rq(AllLanes(), from), svld1rq(AllLanes(), from + step)));
#else
  return Load(from);
#endif
}

// Gives four adjacent columns of kLanes rows, a vector each. The loads do the part of the
// transposition that would cross groups of four lanes, which is the slow kind of shuffle.
DNNL_OPS_INLINE void LoadFourColumns(const float* from, int64_t row_stride, Vec* columns) {
  DNNL_OPS_UNROLL
  for (int row = 0; row < 4; ++row) {
    columns[row] = LoadQuads(from + row * row_stride, 4 * row_stride);
  }
  TransposeQuads(columns);
}

}  // namespace dnnl_ops::simd
