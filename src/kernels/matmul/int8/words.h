// Integer vectors for the 8-bit kernels. They are unsigned, so that sums wrap. For *.simd.cc files.
#pragma once

#include "kernels/simd/convert.h"

namespace dnnl_ops::simd {

using WordVec = uint16_t __attribute__((vector_size(sizeof(Vec))));
using ByteVec = uint8_t __attribute__((vector_size(sizeof(Vec))));
using HalfByteVec = uint8_t __attribute__((vector_size(sizeof(Vec) / 2)));

constexpr int64_t kWords = 2 * kLanes;
constexpr int64_t kBytes = 4 * kLanes;

template <typename Vector = BitsVec>
DNNL_OPS_INLINE Vector LoadBits(const void* from) {
  return reinterpret_cast<Vector>(Load(static_cast<const float*>(from)));
}
template <typename Vector>
DNNL_OPS_INLINE void StoreBits(void* to, Vector value) {
  Store(static_cast<float*>(to), reinterpret_cast<Vec>(value));
}

#if defined(DNNL_OPS_BUILD_AVX512)
#define DNNL_OPS_BINARY(Result, name, a, b) \
  reinterpret_cast<Result>(                 \
      _mm512_##name(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)))
#elif defined(DNNL_OPS_BUILD_AVX2)
#define DNNL_OPS_BINARY(Result, name, a, b) \
  reinterpret_cast<Result>(                 \
      _mm256_##name(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)))
#elif defined(__x86_64__)
#define DNNL_OPS_BINARY(Result, name, a, b) \
  reinterpret_cast<Result>(_mm_##name(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)))
#endif

DNNL_OPS_INLINE WordVec SplatWord(int value) { return WordVec{} + static_cast<uint16_t>(value); }
DNNL_OPS_INLINE ByteVec SplatByte(int value) { return ByteVec{} + static_cast<uint8_t>(value); }

// Zero-extends kWords bytes.
DNNL_OPS_INLINE WordVec LoadBytesAsWords(const uint8_t* from) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return reinterpret_cast<WordVec>(
      _mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
#elif defined(DNNL_OPS_BUILD_AVX2)
  return reinterpret_cast<WordVec>(
      _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#elif defined(__x86_64__)
  return reinterpret_cast<WordVec>(_mm_unpacklo_epi8(_mm_loadu_si64(from), __m128i{}));
#elif defined(DNNL_OPS_BUILD_NEON)
  return vmovl_u8(vld1_u8(from));
#else
  HalfByteVec bytes;
  __builtin_memcpy(&bytes, from, kWords);
  return __builtin_convertvector(bytes, WordVec);
#endif
}

// The same for the first `count` bytes, 1 to kWords. The rest load as zero.
DNNL_OPS_INLINE WordVec LoadFirstBytesAsWords(const uint8_t* from, int64_t count) {
  uint8_t bytes[kWords] = {};
  CopyFew<kWords>(bytes, from, count);
  return LoadBytesAsWords(bytes);
}

// `count` is 1 to kBytes.
DNNL_OPS_INLINE void StoreFirstBytes(uint8_t* to, ByteVec bytes, int64_t count) {
#if defined(DNNL_OPS_BUILD_AVX512)
  // Spelt out, since Clang 14 crashes on the intrinsic under AddressSanitizer.
  const __mmask64 mask = _bzhi_u64(~0ULL, count);
  asm("vmovdqu8 %1, %0%{%2%}"
      : "+m"(*reinterpret_cast<uint8_t(*)[kBytes]>(to))
      : "v"(bytes), "Yk"(mask));
#else
  CopyFew<kBytes>(to, &bytes, count);
#endif
}

// Each lane of `a` and `b` holds two signed words. Adds their two products.
DNNL_OPS_INLINE BitsVec AddPairProducts(BitsVec sum, BitsVec a, BitsVec b) {
#if defined(__x86_64__)
  sum += DNNL_OPS_BINARY(BitsVec, madd_epi16, a, b);
  asm("" : "+v"(sum));  // Regrouping the additions would take more registers than there are.
  return sum;
#elif defined(DNNL_OPS_BUILD_NEON)
  // The compiler parts an operand's words once, however many products it is in.
  const auto x = reinterpret_cast<IntVec>(a), y = reinterpret_cast<IntVec>(b);
  const IntVec low = vmlal_s16(reinterpret_cast<IntVec>(sum), vmovn_s32(x), vmovn_s32(y));
  return reinterpret_cast<BitsVec>(vmlal_s16(low, vshrn_n_s32(x, 16), vshrn_n_s32(y, 16)));
#else
  const auto high = [](BitsVec pairs) { return reinterpret_cast<IntVec>(pairs) >> 16; };
  return sum + reinterpret_cast<BitsVec>(high(a) * high(b)) +
         reinterpret_cast<BitsVec>(high(a << 16) * high(b << 16));
#endif
}

// To nearest, with ties to even, for values below 2^31. Those beyond 1024 either way need only stay
// beyond it.
DNNL_OPS_INLINE IntVec RoundToInts(Vec value) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return reinterpret_cast<IntVec>(_mm512_maskz_cvtps_epi32(0xffff, value));
#elif defined(DNNL_OPS_BUILD_AVX2)
  return reinterpret_cast<IntVec>(_mm256_cvtps_epi32(value));
#elif defined(__x86_64__)
  return reinterpret_cast<IntVec>(_mm_cvtps_epi32(value));
#elif defined(DNNL_OPS_BUILD_NEON)
  return vcvtnq_s32_f32(value);
#else
  constexpr float kNoFraction = 0x1.8p23f;
  value = Minimum(Maximum(value, Splat(-1024)), Splat(1024));
  return reinterpret_cast<IntVec>(ToBits(value + kNoFraction) - ToBits(Splat(kNoFraction)));
#endif
}

DNNL_OPS_INLINE Vec AddBias(Vec scaled, Vec bias) { return Minimum(scaled + bias, Splat(1024)); }

// A value for RoundToInts. No FMA is used, so that every instruction set gives the same bits.
// Without a bias the scale must be below 1.
template <bool kBiased>
DNNL_OPS_INLINE Vec Scale(BitsVec sum, Vec scale, Vec bias) {
  const Vec value = __builtin_convertvector(reinterpret_cast<IntVec>(sum), Vec) * scale;
  return kBiased ? AddBias(value, bias) : value;
}

// These add `zero`, which is 0 to 255, to the vectors, and clamp to 0 ... 255.
#if defined(DNNL_OPS_BUILD_NEON)
DNNL_OPS_INLINE HalfByteVec SaturateToBytes(IntVec low, IntVec high, WordVec zero) {
  return vqmovun_s16(
      vqaddq_s16(vqmovn_high_s32(vqmovn_s32(low), high), vreinterpretq_s16_u16(zero)));
}
#endif
DNNL_OPS_INLINE ByteVec SaturateToBytes(const IntVec (&values)[4], WordVec zero) {
#if defined(__x86_64__)
  const auto words = [&](int i) DNNL_OPS_ALWAYS {
    const auto packed = DNNL_OPS_BINARY(WordVec, packs_epi32, values[i], values[i + 1]);
    return DNNL_OPS_BINARY(WordVec, adds_epi16, packed, zero);
  };
  auto quads = DNNL_OPS_BINARY(IntVec, packus_epi16, words(0), words(2));
  // Packing works within each 128 bits.
#if defined(DNNL_OPS_BUILD_AVX512)
  quads =
      __builtin_shufflevector(quads, quads, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
#elif defined(DNNL_OPS_BUILD_AVX2)
  quads = __builtin_shufflevector(quads, quads, 0, 4, 1, 5, 2, 6, 3, 7);
#endif
  return reinterpret_cast<ByteVec>(quads);
#elif defined(DNNL_OPS_BUILD_NEON)
  return vcombine_u8(SaturateToBytes(values[0], values[1], zero),
                     SaturateToBytes(values[2], values[3], zero));
#else
  ByteVec bytes;
  for (int i = 0; i < kBytes; ++i) {
    bytes[i] = static_cast<uint8_t>(Clamp(values[i / kLanes][i % kLanes] + zero[0], 0, 255));
  }
  return bytes;
#endif
}

}  // namespace dnnl_ops::simd
