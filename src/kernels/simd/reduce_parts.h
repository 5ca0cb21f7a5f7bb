// Combines the lanes of four vectors at once.
#pragma once

#include "kernels/simd/pack.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::simd {

// Lane i of every quad of the result combines all lanes of part i.
template <typename Combine>
DNNL_OPS_INLINE Vec ReduceParts(Pack<4> value, const Combine& combine) {
  TransposeQuads(value.part);
  Vec all = combine(combine(value[0], value[1]), combine(value[2], value[3]));
#if defined(DNNL_OPS_BUILD_AVX512)
  all = combine(all, _mm512_maskz_shuffle_f32x4(0xffff, all, all, 0x4e));
  all = combine(all, _mm512_maskz_shuffle_f32x4(0xffff, all, all, 0xb1));
#elif defined(DNNL_OPS_BUILD_AVX2)
  all = combine(all, _mm256_permute2f128_ps(all, all, 1));
#elif DNNL_OPS_LANES == 8
  all = combine(all, __builtin_shufflevector(all, all, 4, 5, 6, 7, 0, 1, 2, 3));
#endif
  return all;
}

}  // namespace dnnl_ops::simd
