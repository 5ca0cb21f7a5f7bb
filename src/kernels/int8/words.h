// Integer vectors for the 8-bit kernels. They are unsigned, so that sums wrap. For *.simd.cc files.
#pragma once

#include "kernels/simd/convert.h"

namespace dnnl_ops::simd {

using WordVec = uint16_t __attribute__((vector_size(sizeof(Vec))));
using ByteVec = uint8_t __attribute__((vector_size(sizeof(Vec))));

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
#else
  using HalfByteVec = uint8_t __attribute__((vector_size(kWords)));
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

// Each lane of `a` and `b` holds two signed words. Adds both products to the lane's sum.
DNNL_OPS_INLINE BitsVec AddPairProducts(BitsVec sum, BitsVec a, BitsVec b) {
#if defined(DNNL_OPS_BUILD_AVX512)
  sum += reinterpret_cast<BitsVec>(
      _mm512_madd_epi16(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)));
#elif defined(DNNL_OPS_BUILD_AVX2)
  sum += reinterpret_cast<BitsVec>(
      _mm256_madd_epi16(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)));
#elif defined(__x86_64__)
  sum += reinterpret_cast<BitsVec>(
      _mm_madd_epi16(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)));
#else
  const auto high = [](BitsVec pairs) { return reinterpret_cast<IntVec>(pairs) >> 16; };
  sum += reinterpret_cast<BitsVec>(high(a) * high(b));
  sum += reinterpret_cast<BitsVec>(high(a << 16) * high(b << 16));
#endif
#if defined(__x86_64__)
  asm("" : "+v"(sum));  // Regrouping the additions would take more registers than there are.
#endif
  return sum;
}

// To nearest, with ties to even. Values beyond 1024 either way need only stay beyond it.
DNNL_OPS_INLINE IntVec RoundSmall(Vec value) {
  value = Minimum(value, Splat(1024));
#if defined(DNNL_OPS_BUILD_AVX512)
  return reinterpret_cast<IntVec>(_mm512_maskz_cvtps_epi32(0xffff, value));
#elif defined(DNNL_OPS_BUILD_AVX2)
  return reinterpret_cast<IntVec>(_mm256_cvtps_epi32(value));
#elif defined(__x86_64__)
  return reinterpret_cast<IntVec>(_mm_cvtps_epi32(value));
#else
  constexpr float kNoFraction = 0x1.8p23f;
  return __builtin_convertvector(Maximum(value, Splat(-1024)) + kNoFraction - kNoFraction, IntVec);
#endif
}

// Adds `zero`, which is 0 to 255, to four vectors of values below 2^14, and clamps to 0 ... 255.
DNNL_OPS_INLINE ByteVec SaturateToBytes(const IntVec (&values)[4], WordVec zero) {
#if defined(DNNL_OPS_BUILD_AVX512)
  using Native = __m512i;
#define DNNL_OPS_PACK(kind, a, b) \
  _mm512_##kind(reinterpret_cast<Native>(a), reinterpret_cast<Native>(b))
#elif defined(DNNL_OPS_BUILD_AVX2)
  using Native = __m256i;
#define DNNL_OPS_PACK(kind, a, b) \
  _mm256_##kind(reinterpret_cast<Native>(a), reinterpret_cast<Native>(b))
#elif defined(__x86_64__)
  using Native = __m128i;
#define DNNL_OPS_PACK(kind, a, b) \
  _mm_##kind(reinterpret_cast<Native>(a), reinterpret_cast<Native>(b))
#endif
#if defined(__x86_64__)
  const WordVec low = reinterpret_cast<WordVec>(DNNL_OPS_PACK(packs_epi32, values[0], values[1]));
  const WordVec high = reinterpret_cast<WordVec>(DNNL_OPS_PACK(packs_epi32, values[2], values[3]));
  auto quads = reinterpret_cast<IntVec>(DNNL_OPS_PACK(packus_epi16, low + zero, high + zero));
#undef DNNL_OPS_PACK
  // Packing works within each 128 bits.
#if defined(DNNL_OPS_BUILD_AVX512)
  quads =
      __builtin_shufflevector(quads, quads, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
#elif defined(DNNL_OPS_BUILD_AVX2)
  quads = __builtin_shufflevector(quads, quads, 0, 4, 1, 5, 2, 6, 3, 7);
#endif
  return reinterpret_cast<ByteVec>(quads);
#else
  ByteVec bytes;
  for (int i = 0; i < kBytes; ++i) {
    bytes[i] = static_cast<uint8_t>(Clamp(values[i / kLanes][i % kLanes] + zero[0], 0, 255));
  }
  return bytes;
#endif
}

}  // namespace dnnl_ops::simd
