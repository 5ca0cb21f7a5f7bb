// Loads and stores that convert between floats and any element type, by the rules of RunCast.
#pragma once

#include <type_traits>

#include "base/element_type.h"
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

// Copies up to kMost bytes in pieces of fixed sizes, since a call of memcpy would spill every
// vector register.
template <int kMost>
DNNL_OPS_INLINE void CopyFew(void* to, const void* from, int64_t bytes) {
  if (bytes == kMost) return static_cast<void>(__builtin_memcpy(to, from, kMost));
  int64_t at = 0;
  DNNL_OPS_UNROLL
  for (int piece = kMost / 2; piece > 0; piece /= 2) {
    if ((bytes & piece) == 0) continue;
    __builtin_memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, piece);
    at += piece;
  }
}

// Compilers convert between lanes of different sizes half a vector at a time, or worse.
template <typename Lane, typename Stored>
DNNL_OPS_INLINE LanesOf<Lane> WidenLanes(LanesOf<Stored> stored) {
#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
  if constexpr (sizeof(Stored) < 4 && std::is_integral_v<Lane>) {
    using Result = LanesOf<Lane>;
#if defined(DNNL_OPS_BUILD_AVX512)
    if constexpr (sizeof(Stored) == 2) {
      return reinterpret_cast<Result>(
          _mm512_maskz_cvtepu16_epi32(0xffff, reinterpret_cast<__m256i>(stored)));
    } else {
      const auto bytes = reinterpret_cast<__m128i>(stored);
      return reinterpret_cast<Result>(std::is_signed_v<Stored>
                                          ? _mm512_maskz_cvtepi8_epi32(0xffff, bytes)
                                          : _mm512_maskz_cvtepu8_epi32(0xffff, bytes));
    }
#else
    if constexpr (sizeof(Stored) == 2) {
      return reinterpret_cast<Result>(_mm256_cvtepu16_epi32(reinterpret_cast<__m128i>(stored)));
    } else {
      const __m128i bytes = _mm_loadu_si64(&stored);
      return reinterpret_cast<Result>(std::is_signed_v<Stored> ? _mm256_cvtepi8_epi32(bytes)
                                                               : _mm256_cvtepu8_epi32(bytes));
    }
#endif
  }
#elif defined(DNNL_OPS_BUILD_NEON)
  if constexpr (sizeof(Stored) == 2 && std::is_integral_v<Lane>) {
    return reinterpret_cast<LanesOf<Lane>>(vmovl_u16(reinterpret_cast<uint16x4_t>(stored)));
  } else if constexpr (sizeof(Stored) == 1 && std::is_integral_v<Lane>) {
    const uint32x2_t bytes = vdup_n_u32(reinterpret_cast<uint32_t>(stored));
    const int16x8_t words = std::is_signed_v<Stored>
                                ? vmovl_s8(vreinterpret_s8_u32(bytes))
                                : vreinterpretq_s16_u16(vmovl_u8(vreinterpret_u8_u32(bytes)));
    return reinterpret_cast<LanesOf<Lane>>(vmovl_s16(vget_low_s16(words)));
  }
#endif
  return __builtin_convertvector(stored, LanesOf<Lane>);
}

// Every value must fit in Stored.
template <typename Stored, typename Vector>
DNNL_OPS_INLINE LanesOf<Stored> NarrowLanes(Vector value) {
#if defined(DNNL_OPS_BUILD_AVX2)
  if constexpr (sizeof(Stored) < 4) {
    const auto lanes = reinterpret_cast<__m256i>(value);
    const __m128i low = _mm256_castsi256_si128(lanes);
    const __m128i high = _mm256_extracti128_si256(lanes, 1);
    if constexpr (sizeof(Stored) == 2) {
      return reinterpret_cast<LanesOf<Stored>>(_mm_packus_epi32(low, high));
    } else {
      const __m128i words = _mm_packs_epi32(low, high);
      LanesOf<Stored> stored;
      _mm_storeu_si64(&stored, std::is_signed_v<Stored> ? _mm_packs_epi16(words, words)
                                                        : _mm_packus_epi16(words, words));
      return stored;
    }
  }
#elif defined(DNNL_OPS_BUILD_NEON)
  if constexpr (sizeof(Stored) < 4) {
    const uint16x4_t words = vmovn_u32(reinterpret_cast<uint32x4_t>(value));
    if constexpr (sizeof(Stored) == 2) {
      return reinterpret_cast<LanesOf<Stored>>(words);
    } else {
      const uint8x8_t bytes = vmovn_u16(vcombine_u16(words, words));
      const uint32_t four = vreinterpret_u32_u8(bytes)[0];
      return reinterpret_cast<LanesOf<Stored>>(four);
    }
  }
#endif
  return __builtin_convertvector(value, LanesOf<Stored>);
}

// `count` is 1 to kLanes. Lanes past it load as zero.
template <typename Stored>
DNNL_OPS_INLINE LanesOf<Stored> LoadLanes(const void* from, int64_t count) {
  LanesOf<Stored> stored;
  if (count == kLanes) {
    __builtin_memcpy(&stored, from, sizeof(stored));
    return stored;
  }
#if defined(DNNL_OPS_BUILD_AVX512)
  if constexpr (sizeof(Stored) == 1) {
    return reinterpret_cast<LanesOf<Stored>>(_mm_maskz_loadu_epi8(FirstLanes(count), from));
  } else if constexpr (sizeof(Stored) == 2) {
    return reinterpret_cast<LanesOf<Stored>>(_mm256_maskz_loadu_epi16(FirstLanes(count), from));
  } else if constexpr (sizeof(Stored) == 4) {
    return reinterpret_cast<LanesOf<Stored>>(_mm512_maskz_loadu_epi32(FirstLanes(count), from));
  }
#endif
  LanesOf<Stored> first{};
  CopyFew<sizeof(first)>(&first, from, count * sizeof(Stored));
  return first;
}
template <typename Stored>
DNNL_OPS_INLINE void StoreLanes(void* to, LanesOf<Stored> stored, int64_t count) {
  if (count == kLanes) return static_cast<void>(__builtin_memcpy(to, &stored, sizeof(stored)));
#if defined(DNNL_OPS_BUILD_AVX512)
  if constexpr (sizeof(Stored) == 1) {
    return _mm_mask_storeu_epi8(to, FirstLanes(count), reinterpret_cast<__m128i>(stored));
  } else if constexpr (sizeof(Stored) == 2) {
    return _mm256_mask_storeu_epi16(to, FirstLanes(count), reinterpret_cast<__m256i>(stored));
  } else if constexpr (sizeof(Stored) == 4) {
    return _mm512_mask_storeu_epi32(to, FirstLanes(count), reinterpret_cast<__m512i>(stored));
  }
#endif
  const LanesOf<Stored> first = stored;
  CopyFew<sizeof(first)>(to, &first, count * sizeof(Stored));
}

#if defined(DNNL_OPS_BUILD_SVE256)
// SVE widens as it loads, and narrows as it stores.
DNNL_OPS_INLINE IntVec LoadWidened(const int8_t* from, int64_t count) {
  return FromSve(svld1sb_s32(FirstLanes(count), from));
}
DNNL_OPS_INLINE IntVec LoadWidened(const uint8_t* from, int64_t count) {
  return FromSve(svld1ub_s32(FirstLanes(count), from));
}
DNNL_OPS_INLINE IntVec LoadWidened(const uint16_t* from, int64_t count) {
  return FromSve(svld1uh_s32(FirstLanes(count), from));
}
#endif

template <typename Stored, typename Lane>
DNNL_OPS_INLINE LanesOf<Lane> LoadConverted(const void* from, int64_t count) {
  if constexpr (sizeof(Stored) == 8) {  // Too wide for a function to return.
    LanesOf<Stored> stored{};
    CopyFew<sizeof(stored)>(&stored, from, count * sizeof(Stored));
    return __builtin_convertvector(stored, LanesOf<Lane>);
#if defined(DNNL_OPS_BUILD_SVE256)
  } else if constexpr (sizeof(Stored) < 4 && std::is_integral_v<Lane>) {
    return reinterpret_cast<LanesOf<Lane>>(LoadWidened(static_cast<const Stored*>(from), count));
#endif
  } else {
    return WidenLanes<Lane, Stored>(LoadLanes<Stored>(from, count));
  }
}
template <typename Stored, typename Vector>
DNNL_OPS_INLINE void StoreConverted(void* to, Vector value, int64_t count) {
  if constexpr (sizeof(Stored) == 8) {
    const auto stored = __builtin_convertvector(value, LanesOf<Stored>);
    CopyFew<sizeof(stored)>(to, &stored, count * sizeof(Stored));
#if defined(DNNL_OPS_BUILD_SVE256)
  } else if constexpr (sizeof(Stored) == 1) {
    svst1b(FirstLanes(count), static_cast<int8_t*>(to), ToSve(reinterpret_cast<IntVec>(value)));
  } else if constexpr (sizeof(Stored) == 2) {
    svst1h(FirstLanes(count), static_cast<int16_t*>(to), ToSve(reinterpret_cast<IntVec>(value)));
#endif
  } else {
    StoreLanes<Stored>(to, NarrowLanes<Stored>(value), count);
  }
}

// From the bits of Float16 or a float8 type.
template <typename T>
DNNL_OPS_INLINE Vec FromNarrowBits(BitsVec narrow) {
  using Format = NarrowFormat<T>;
  const BitsVec magnitude = narrow & (Format::kSign - 1);
  const BitsVec shifted = magnitude << Format::kDroppedBits;
  const auto signed_magnitude = reinterpret_cast<IntVec>(magnitude);
  const Vec subnormal = __builtin_convertvector(signed_magnitude, Vec) * Format::kLeast;
  BitsVec bits = signed_magnitude >= int32_t{Format::kOverflow} ? shifted | 0x7f800000
                                                                : shifted + Format::kRebias;
  bits = signed_magnitude < 1 << Format::kFractionBits ? ToBits(subnormal) : bits;
  return FromBits(bits | (narrow & Format::kSign) << (32 - 8 * sizeof(T)));
}

// Drops the low `kDropped` bits, to nearest with ties to even.
template <int kDropped>
DNNL_OPS_INLINE BitsVec RoundBits(BitsVec bits) {
  return (bits + ((1U << (kDropped - 1)) - 1) + (bits >> kDropped & 1)) >> kDropped;
}

template <typename T>
DNNL_OPS_INLINE BitsVec ToNarrowBits(Vec value) {
  using Format = NarrowFormat<T>;
  const auto bits = ToBits(value);
  const BitsVec magnitude_bits = bits & ~kSignBit;
  const auto magnitude = FromBits(magnitude_bits);
  // Floats just above this are as far apart as T's subnormals, so the addition rounds.
  constexpr float kShift = Format::kLeast * 0x1p23f;
  const BitsVec subnormal = ToBits(magnitude + kShift) & (Format::kSign - 1);
  BitsVec narrow = RoundBits<Format::kDroppedBits>(magnitude_bits - Format::kRebias);
  narrow =
      reinterpret_cast<IntVec>(narrow) > int32_t{Format::kOverflow} ? Format::kOverflow : narrow;
  narrow = magnitude < Format::kLeast * (1 << Format::kFractionBits) ? subnormal : narrow;
  narrow = magnitude != magnitude ? Format::kNan : narrow;
  return narrow | (bits >> (32 - 8 * sizeof(T)) & Format::kSign);
}

DNNL_OPS_INLINE Vec LoadFloat16(const void* from, int64_t count) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_maskz_cvtph_ps(0xffff, reinterpret_cast<__m256i>(LoadLanes<uint16_t>(from, count)));
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_cvtph_ps(reinterpret_cast<__m128i>(LoadLanes<uint16_t>(from, count)));
#elif defined(DNNL_OPS_BUILD_NEON)
  return vcvt_f32_f16(reinterpret_cast<float16x4_t>(LoadLanes<uint16_t>(from, count)));
#elif defined(DNNL_OPS_BUILD_SVE256)
  const IntVec bits = LoadConverted<uint16_t, int32_t>(from, count);
  return FromSve(svcvt_f32_x(AllLanes(), svreinterpret_f16(ToSve(bits))));
#else
  return FromNarrowBits<Float16>(LoadConverted<uint16_t, uint32_t>(from, count));
#endif
}

// Arm follows the caller's rounding mode, as no form of its instructions names their own.
DNNL_OPS_INLINE void StoreFloat16(void* to, Vec value, int64_t count) {
#if defined(DNNL_OPS_BUILD_AVX512)
  const __m256i halves = _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
  StoreLanes<uint16_t>(to, reinterpret_cast<LanesOf<uint16_t>>(halves), count);
#elif defined(DNNL_OPS_BUILD_AVX2)
  const __m128i halves = _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
  StoreLanes<uint16_t>(to, reinterpret_cast<LanesOf<uint16_t>>(halves), count);
#elif defined(DNNL_OPS_BUILD_NEON)
  StoreLanes<uint16_t>(to, reinterpret_cast<LanesOf<uint16_t>>(vcvt_f16_f32(value)), count);
#elif defined(DNNL_OPS_BUILD_SVE256)
  const IntVec bits = FromSve(svreinterpret_s32(svcvt_f16_x(AllLanes(), ToSve(value))));
  StoreConverted<uint16_t>(to, bits, count);
#else
  StoreConverted<uint16_t>(to, ToNarrowBits<Float16>(value), count);
#endif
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
  return Truncate(inside) | (too_low & kLowest) | (too_high & kHighest);
}

// `count` is 1 to kLanes, and a constant kLanes leaves no test behind.
template <typename T>
DNNL_OPS_INLINE Vec LoadAsFloats(const T* from, int64_t count = kLanes) {
  if constexpr (std::is_same_v<T, float>) {
    return LoadUpTo(from, count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return LoadFloat16(from, count);
  } else if constexpr (kIsFloat8<T>) {
    return FromNarrowBits<T>(LoadConverted<uint8_t, uint32_t>(from, count));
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
DNNL_OPS_INLINE void StoreFloatsAs(T* to, Vec value, int64_t count = kLanes) {
  if constexpr (std::is_same_v<T, float>) {
    StoreUpTo(to, value, count);
  } else if constexpr (std::is_same_v<T, double>) {
    StoreConverted<double>(to, value, count);
  } else if constexpr (std::is_same_v<T, Float16>) {
    StoreFloat16(to, value, count);
  } else if constexpr (kIsFloat8<T>) {
    StoreConverted<uint8_t>(to, ToNarrowBits<T>(value), count);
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
