// What the *.simd.cc files of attention share.
#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/math/elementary.h"
#include "kernels/simd/convert.h"

namespace dnnl_ops::simd {

// Calls body(T{}) with the type of a float32, bfloat16 or float16 array.
template <typename Body>
DNNL_OPS_INLINE void WithStoredType(int dtype, const Body& body) {
  if (dtype == kFloat32) return body(float{});
  dtype == kBfloat16 ? body(Bfloat16{}) : body(Float16{});
}

// e^(x - shift). The difference comes first, since masks hold numbers that scaling would overflow.
template <int N>
DNNL_OPS_INLINE Pack<N> ShiftedExp(const Pack<N>& x, Vec shift) {
  return Exp2((x - shift) * kLog2E);
}
DNNL_OPS_INLINE Vec ShiftedExp(Vec x, Vec shift) { return ShiftedExp(Pack<1>(x), shift)[0]; }

template <int N>
DNNL_OPS_INLINE Pack<N> LoadPack(const float* from, int64_t stride) {
  return Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS { return Load(from + i * stride); });
}

template <int N>
DNNL_OPS_INLINE void StorePack(float* to, int64_t stride, const Pack<N>& pack) {
  DNNL_OPS_UNROLL
  for (int i = 0; i < N; ++i) Store(to + i * stride, pack[i]);
}

// The lane-wise maximum of `top` and `count` vectors. NaN is passed over.
DNNL_OPS_INLINE Vec LargestOf(const float* from, int64_t stride, int64_t count, Vec top) {
  Pack<4> tops = top;
  for (; count >= 4; count -= 4, from += 4 * stride)
    tops = Maximum(LoadPack<4>(from, stride), tops);
  for (; count > 0; --count, from += stride) top = Maximum(Load(from), top);
  return Maximum(Maximum(Maximum(tops[0], tops[1]), Maximum(tops[2], tops[3])), top);
}

// Replaces `count` vectors by e^(x - shift), and shows add(i % 4, power) each in turn.
template <typename Add>
DNNL_OPS_INLINE void Exponentiate(float* at, int64_t stride, int64_t count, Vec shift,
                                  const Add& add) {
  for (; count >= 4; count -= 4, at += 4 * stride) {
    const Pack<4> powers = ShiftedExp(LoadPack<4>(at, stride), shift);
    StorePack(at, stride, powers);
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) add(i, powers[i]);
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < 3; ++i) {
    if (i == count) return;
    const Vec power = ShiftedExp(Load(at + i * stride), shift);
    Store(at + i * stride, power);
    add(i, power);
  }
}

// A query's powers are summed four keys apart, and this adds the four sums. Turning them round
// changes nothing, so it does not matter how many hidden keys were left out before the first.
template <typename Four>
DNNL_OPS_INLINE auto SumInAnyRotation(const Four& sums) {
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// PanelKernels::differentiate for the first vector of each of `count` rows.
DNNL_OPS_INLINE void DifferentiateVectors(attention::Buffer scores, attention::Buffer gradients,
                                          int64_t count, Vec log_sum, Vec mean) {
  log_sum = Maximum(Splat(attention::kLowestScore), log_sum);
  const auto differentiate = [&](int64_t row, auto rows) DNNL_OPS_ALWAYS {
    constexpr int kRows = decltype(rows)::value;
    // A score that is rounded otherwise than in the forward pass may exceed the log-sum-exp.
    const auto probabilities =
        ShiftedExp(Minimum(log_sum, LoadPack<kRows>(scores.Row(row), scores.stride)), log_sum);
    StorePack(scores.Row(row), scores.stride, probabilities);
    StorePack(gradients.Row(row), gradients.stride,
              probabilities * (LoadPack<kRows>(gradients.Row(row), gradients.stride) - mean));
  };
  int64_t row = 0;
  for (; row + 4 <= count; row += 4) differentiate(row, std::integral_constant<int, 4>{});
  for (; row < count; ++row) differentiate(row, std::integral_constant<int, 1>{});
}

// Brings two partial softmaxes to the same largest scores, and adds them.
struct Merger {
  DNNL_OPS_ALWAYS Merger(Vec total_largest, Vec next_largest)
      : largest(Maximum(next_largest, total_largest)),
        total_factor(ShiftedExp(total_largest, largest)),
        next_factor(ShiftedExp(next_largest, largest)) {}

  DNNL_OPS_ALWAYS Vec Add(Vec total, Vec next) const {
    return Fma(next, next_factor, total * total_factor);
  }
  DNNL_OPS_ALWAYS void AddVectors(float* total, int64_t total_stride, const float* next,
                                  int64_t next_stride, int64_t count) const {
    for (; count > 0; --count, total += total_stride, next += next_stride)
      Store(total, Add(Load(total), Load(next)));
  }

  Vec largest;
  Vec total_factor;
  Vec next_factor;
};

}  // namespace dnnl_ops::simd
