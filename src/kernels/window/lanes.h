// What lets a window kernel be written once for vectors of floats and for single doubles.
#pragma once

#include "kernels/math/float64.h"
#include "kernels/simd/convert.h"

namespace dnnl_ops::simd {

template <typename T>
constexpr bool kIsDouble = std::is_same_v<T, double>;
template <typename T>
constexpr int64_t kLanesOf = kIsDouble<T> ? 1 : kLanes;
template <typename T>
using ValuesOf = std::conditional_t<kIsDouble<T>, double, Vec>;
template <typename T>
using LabelsOf = std::conditional_t<kIsDouble<T>, int64_t, IntVec>;

template <typename T>
DNNL_OPS_INLINE ValuesOf<T> Spread(double value) {
  return static_cast<T>(value) - ValuesOf<T>{};
}
template <typename T>
DNNL_OPS_INLINE LabelsOf<T> SpreadLabel(int64_t label) {
  return static_cast<std::conditional_t<kIsDouble<T>, int64_t, int32_t>>(label) + LabelsOf<T>{};
}

// The even or the odd lanes of two vectors. Each group of four lanes gets two from `low` and two
// from `high`, since shuffles across groups are slow. InOrder mends that, once for all taps.
template <int kOdd>
DNNL_OPS_INLINE Vec Alternate(Vec low, Vec high) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_maskz_shuffle_ps(0xffff, low, high, kOdd ? 0xdd : 0x88);
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_shuffle_ps(low, high, kOdd ? 0xdd : 0x88);
#elif DNNL_OPS_LANES == 8
  return __builtin_shufflevector(low, high, kOdd, kOdd + 2, kOdd + 8, kOdd + 10, kOdd + 4, kOdd + 6,
                                 kOdd + 12, kOdd + 14);
#else
  return __builtin_shufflevector(low, high, kOdd, kOdd + 2, kOdd + 4, kOdd + 6);
#endif
}

DNNL_OPS_INLINE Vec InOrder(Vec evens) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return __builtin_shufflevector(evens, evens, 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14,
                                 15);
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(evens), 0xd8));
#elif DNNL_OPS_LANES == 8
  return __builtin_shufflevector(evens, evens, 0, 1, 4, 5, 2, 3, 6, 7);
#else
  return evens;
#endif
}

// `count` is the number of lanes in use.
DNNL_OPS_INLINE Vec Get(const float* from, int64_t count) { return LoadUpTo(from, count); }
DNNL_OPS_INLINE double Get(const double* from, int64_t /*count*/) { return *from; }
DNNL_OPS_INLINE int64_t Get(const int64_t* from, int64_t /*count*/) { return *from; }
DNNL_OPS_INLINE IntVec Get(const int32_t* from, int64_t count) {
  return reinterpret_cast<IntVec>(LoadUpTo(reinterpret_cast<const float*>(from), count));
}
DNNL_OPS_INLINE IntVec Get(const uint8_t* from, int64_t count) {
  return LoadConverted<uint8_t, int32_t>(from, count);
}

DNNL_OPS_INLINE void Put(float* to, Vec value, int64_t count) { StoreUpTo(to, value, count); }
DNNL_OPS_INLINE void Put(double* to, double value, int64_t /*count*/) { *to = value; }
DNNL_OPS_INLINE void Put(int64_t* to, int64_t value, int64_t /*count*/) { *to = value; }
DNNL_OPS_INLINE void Put(int32_t* to, IntVec value, int64_t count) {
  StoreUpTo(reinterpret_cast<float*>(to), reinterpret_cast<Vec>(value), count);
}
DNNL_OPS_INLINE void Put(uint8_t* to, IntVec value, int64_t count) {
  StoreConverted<uint8_t>(to, value, count);
}

// The same without a test for a whole vector, where a mask makes that needless.
DNNL_OPS_INLINE IntVec GetFirst(const uint8_t* from, int64_t count) {
#if defined(DNNL_OPS_BUILD_AVX512)
  const __m128i bytes = _mm_maskz_loadu_epi8(FirstLanes(count), from);
  return WidenLanes<int32_t, uint8_t>(reinterpret_cast<LanesOf<uint8_t>>(bytes));
#else
  return Get(from, count);
#endif
}
DNNL_OPS_INLINE void PutFirst(uint8_t* to, IntVec value, int64_t count) {
#if defined(DNNL_OPS_BUILD_AVX512)
  _mm_mask_storeu_epi8(to, FirstLanes(count),
                       reinterpret_cast<__m128i>(NarrowLanes<uint8_t>(value)));
#else
  Put(to, value, count);
#endif
}

// Labels that are stored as int64, and fit in int32. Lanes are little-endian.
DNNL_OPS_INLINE IntVec GetWideLabels(const int64_t* from, int64_t count) {
  if (count < kLanes) return LoadConverted<int64_t, int32_t>(from, count);
  const auto* halves = reinterpret_cast<const float*>(from);
  return reinterpret_cast<IntVec>(InOrder(Alternate<0>(Load(halves), Load(halves + kLanes))));
}
DNNL_OPS_INLINE void PutWideLabels(int64_t* to, IntVec labels, int64_t count) {
#if defined(DNNL_OPS_BUILD_AVX2)
  if (count == kLanes) {
    const auto all = reinterpret_cast<__m256i>(labels);
    auto* halves = reinterpret_cast<__m256i*>(to);
    _mm256_storeu_si256(halves, _mm256_cvtepi32_epi64(_mm256_castsi256_si128(all)));
    return _mm256_storeu_si256(halves + 1, _mm256_cvtepi32_epi64(_mm256_extracti128_si256(all, 1)));
  }
#elif defined(DNNL_OPS_BUILD_AVX512)
  if (count == kLanes) {
    const auto widen = [](auto half) DNNL_OPS_ALWAYS {
      return _mm512_maskz_cvtepi32_epi64(0xff, reinterpret_cast<__m256i>(half));
    };
    _mm512_storeu_si512(to, widen(__builtin_shufflevector(labels, labels, 0, 1, 2, 3, 4, 5, 6, 7)));
    return _mm512_storeu_si512(
        to + 8, widen(__builtin_shufflevector(labels, labels, 8, 9, 10, 11, 12, 13, 14, 15)));
  }
#endif
  StoreConverted<int64_t>(to, labels, count);
}

DNNL_OPS_INLINE void KeepInRegister(double& /*value*/) {}

DNNL_OPS_INLINE int64_t EitherIsNan(double a, double b) { return __builtin_isunordered(a, b); }
DNNL_OPS_INLINE auto EitherIsNan(Vec a, Vec b) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q);
#elif defined(DNNL_OPS_BUILD_AVX2)
  return reinterpret_cast<IntVec>(_mm256_cmp_ps(a, b, _CMP_UNORD_Q));
#else
  return (a != a) | (b != b);
#endif
}

using NanMask = decltype(EitherIsNan(Vec{}, Vec{}));

DNNL_OPS_INLINE bool AnyLane(int64_t mask) { return mask != 0; }
DNNL_OPS_INLINE bool AnyLane(IntVec mask) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask)) != 0;
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_movemask_ps(reinterpret_cast<Vec>(mask)) != 0;
#elif defined(DNNL_OPS_BUILD_NEON)
  return vminvq_s32(mask) != 0;
#elif defined(DNNL_OPS_BUILD_SVE256)
  return svptest_any(AllLanes(), svcmpne(AllLanes(), ToSve(mask), 0));
#else
  return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

// `wins ? label : before`, for labels that rise from tap to tap.
template <typename Mask, typename Labels>
DNNL_OPS_INLINE Labels Relabel(Mask wins, Labels label, Labels before) {
#if defined(DNNL_OPS_BUILD_AVX2)
  // A blend would compete for the ports of the comparisons.
  return reinterpret_cast<Labels>(
      _mm256_max_epi32(reinterpret_cast<__m256i>(wins & label), reinterpret_cast<__m256i>(before)));
#else
  return wins ? label : before;
#endif
}

// Adds `value` to `sum` in the lanes where `a` equals `b`. `sum` must not be -0.
DNNL_OPS_INLINE Vec AddWhere(IntVec a, IntVec b, Vec value, Vec sum) {
#if defined(DNNL_OPS_BUILD_AVX512)
  const __mmask16 equal =
      _mm512_cmpeq_epi32_mask(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b));
  return _mm512_mask_add_ps(sum, equal, sum, value);
#else
  return sum + (a == b ? value : Vec{});
#endif
}
DNNL_OPS_INLINE double AddWhere(int64_t a, int64_t b, double value, double sum) {
  return a == b ? sum + value : sum;
}

// Adding this leaves a small number, rounded to nearest even, in the low bits of the sum.
constexpr float kRounder = 0x1.8p23f;

// Exact wherever the result fits in a byte.
DNNL_OPS_INLINE Vec RoundToInteger(Vec value) { return value + kRounder - kRounder; }
DNNL_OPS_INLINE double RoundToInteger(double value) { return value + 0x1.8p52 - 0x1.8p52; }

}  // namespace dnnl_ops::simd
