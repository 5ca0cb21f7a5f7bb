// Loads and stores that convert between floats and any element type, by the rules of RunCast.
#pragma once

#include <type_traits>

#include "kernels/movement/element_type.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::simd {

template <typename T>
struct VectorType {
  // GCC drops the attribute from an alias of a dependent type.
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));  // NOLINT(modernize-use-using)
};
// kLanes elements, whatever their size.
template <typename T>
using LanesOf = typename VectorType<T>::Type;

// `count` is 1 to kLanes. Lanes past it load as zero.
template <typename Stored, typename Lane>
DNNL_OPS_INLINE LanesOf<Lane> LoadConverted(const void* from, int64_t count) {
  LanesOf<Stored> stored{};
  __builtin_memcpy(&stored, from, count * sizeof(Stored));
  return __builtin_convertvector(stored, LanesOf<Lane>);
}
template <typename Stored, typename Vector>
DNNL_OPS_INLINE void StoreConverted(void* to, Vector value, int64_t count) {
  const auto stored = __builtin_convertvector(value, LanesOf<Stored>);
  __builtin_memcpy(to, &stored, count * sizeof(Stored));
}

DNNL_OPS_INLINE Vec FromFloat16Bits(BitsVec half) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const BitsVec magnitude = half & 0x7fff;
  const BitsVec normal = (magnitude << 13) + kRebias;
  const Vec subnormal =
      __builtin_convertvector(reinterpret_cast<IntVec>(magnitude), Vec) * 0x1p-24f;
  BitsVec bits = magnitude >= 0x7c00 ? normal + kRebias : normal;
  bits = magnitude < 0x0400 ? ToBits(subnormal) : bits;
  return FromBits(bits | (half & 0x8000) << 16);
}

// Drops the low `kDropped` bits, to nearest with ties to even.
template <int kDropped>
DNNL_OPS_INLINE BitsVec RoundBits(BitsVec bits) {
  return (bits + ((1U << (kDropped - 1)) - 1) + (bits >> kDropped & 1)) >> kDropped;
}

DNNL_OPS_INLINE BitsVec ToFloat16Bits(Vec value) {
  const auto bits = ToBits(value);
  const BitsVec magnitude_bits = bits & 0x7fffffff;
  const auto magnitude = FromBits(magnitude_bits);
  // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds.
  const BitsVec subnormal = ToBits(magnitude + 0.5f) & 0x7ff;
  BitsVec half = RoundBits<13>(magnitude_bits - ((127 - 15) << 23));
  half = magnitude < 0x1p-14f ? subnormal : half;
  half = magnitude >= 0x1p16f ? 0x7c00 : half;
  half = magnitude != magnitude ? 0x7e00 : half;
  return half | (bits >> 16 & 0x8000);
}

DNNL_OPS_INLINE BitsVec ToBfloat16Bits(Vec value) {
  const auto bits = ToBits(value);
  return value != value ? bits >> 16 | 0x40 : RoundBits<16>(bits);
}

// For integers of up to 32 bits.
template <typename Integer>
DNNL_OPS_INLINE IntVec SaturateLanes(Vec value) {
  constexpr int32_t kHighest = std::numeric_limits<Integer>::max();
  constexpr int32_t kLowest = std::is_signed_v<Integer> ? -kHighest - 1 : 0;
  const IntVec too_low = value <= static_cast<float>(kLowest);
  const IntVec too_high = value >= static_cast<float>(kHighest);
  const Vec inside = (too_low | too_high | (value != value)) ? 0 : value;
  return __builtin_convertvector(inside, IntVec) | (too_low & kLowest) | (too_high & kHighest);
}

template <typename T>
DNNL_OPS_INLINE Vec LoadAsFloats(const T* from, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return LoadUpTo(from, count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return FromFloat16Bits(LoadConverted<uint16_t, uint32_t>(from, count));
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return FromBits(LoadConverted<uint16_t, uint32_t>(from, count) << 16);
  } else if constexpr (std::is_same_v<T, bool>) {
    return LoadConverted<uint8_t, int32_t>(from, count) != 0 ? Splat(1) : Splat(0);
  } else if constexpr (sizeof(T) == 1) {
    return __builtin_convertvector((LoadConverted<T, int32_t>(from, count)), Vec);
  } else {
    return LoadConverted<T, float>(from, count);
  }
}

template <typename T>
DNNL_OPS_INLINE void StoreFloatsAs(T* to, Vec value, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    StoreUpTo(to, value, count);
  } else if constexpr (std::is_same_v<T, double>) {
    StoreConverted<double>(to, value, count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    StoreConverted<uint16_t>(to, ToFloat16Bits(value), count);
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    StoreConverted<uint16_t>(to, ToBfloat16Bits(value), count);
  } else if constexpr (std::is_same_v<T, bool>) {
    StoreConverted<uint8_t>(to, (value != 0) & 1, count);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    for (int64_t lane = 0; lane < count; ++lane) to[lane] = Saturate<int64_t>(value[lane]);
  } else {
    StoreConverted<T>(to, SaturateLanes<T>(value), count);
  }
}

}  // namespace dnnl_ops::simd
