// The integer step of products with weights in blocks: each lane multiplies four unsigned codes by
// four signed bytes, which are the same in all lanes. For *.simd.cc files.
//
// A kind of step has a Partial, which takes the eight steps of a run without overflow, and
// kCodeBits, the widest codes for which it does. Wider ones are multiplied a nibble at a time.
// Bytes are multiplied less kByteOffset. Read gives four bytes of data as a step takes them,
// First starts a Partial, Add steps two of them on the same data, and Total gives 32-bit lanes.
#pragma once

#include "kernels/matmul/int8/byte_dots.h"

namespace dnnl_ops::blocks {
namespace {

using simd::BitsVec;
using simd::IntVec;

struct BroadcastDot {
  static constexpr int kByteOffset = 0;

  DNNL_OPS_INLINE BitsVec Read(uint32_t four) { return BitsVec{} + four; }
};

// Sums in 16 bits, none of which gets more than 16 products of 15 and 127.
struct WordDot : BroadcastDot {
  static constexpr int kCodeBits = 4;

#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
  using Partial = simd::WordVec;

  DNNL_OPS_INLINE Partial First(BitsVec codes, BitsVec data) {
    return DNNL_OPS_BINARY(Partial, maddubs_epi16, codes, data);
  }
  // Spelt out, since regrouping the additions would take more registers than there are.
  DNNL_OPS_INLINE void Add(Partial (&sums)[2], const BitsVec (&codes)[2], BitsVec data) {
    Partial first = sums[0], second = sums[1], products;
    asm("vpmaddubsw %3, %4, %2\n\tvpmaddubsw %3, %5, %3\n\tvpaddw %2, %0, %0\n\tvpaddw %3, %1, %1"
        : "+v"(first), "+v"(second), "=&v"(products), "+&v"(data)
        : "v"(codes[0]), "v"(codes[1]));
    sums[0] = first;
    sums[1] = second;
  }
  DNNL_OPS_INLINE IntVec Total(Partial sum) {
    return DNNL_OPS_BINARY(IntVec, madd_epi16, sum, simd::SplatWord(1));
  }
#elif defined(DNNL_OPS_BUILD_NEON)
  struct Partial {
    int16x8_t low;
    int16x8_t high;
  };

  DNNL_OPS_INLINE Partial First(BitsVec codes, BitsVec data) {
    const auto a = reinterpret_cast<int8x16_t>(codes), b = reinterpret_cast<int8x16_t>(data);
    return {vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)};
  }
  DNNL_OPS_INLINE void Add(Partial (&sums)[2], const BitsVec (&codes)[2], BitsVec data) {
    const auto b = reinterpret_cast<int8x16_t>(data);
    DNNL_OPS_UNROLL
    for (int i = 0; i < 2; ++i) {
      const auto a = reinterpret_cast<int8x16_t>(codes[i]);
      int16x8_t low = vmlal_s8(sums[i].low, vget_low_s8(a), vget_low_s8(b));
      int16x8_t high = vmlal_high_s8(sums[i].high, a, b);
      asm volatile("" : "+w"(low), "+w"(high));  // GCC would load far ahead, and spill the sums.
      sums[i] = {low, high};
    }
  }
  DNNL_OPS_INLINE IntVec Total(Partial sum) { return vpaddlq_s16(vpaddq_s16(sum.low, sum.high)); }
#else
  using Partial = int16_t __attribute__((vector_size(sizeof(BitsVec))));

  DNNL_OPS_INLINE Partial First(BitsVec codes, BitsVec data) {
    const auto a = reinterpret_cast<Partial>(codes), b = reinterpret_cast<Partial>(data);
    const auto low = reinterpret_cast<Partial>(reinterpret_cast<simd::WordVec>(data) << 8) >> 8;
    return (a & 0xff) * low + (a >> 8) * (b >> 8);
  }
  DNNL_OPS_INLINE void Add(Partial (&sums)[2], const BitsVec (&codes)[2], BitsVec data) {
    sums[0] += First(codes[0], data);
    sums[1] += First(codes[1], data);
  }
  DNNL_OPS_INLINE IntVec Total(Partial sum) {
    const auto ones = reinterpret_cast<BitsVec>(simd::SplatWord(1));
    return reinterpret_cast<IntVec>(
        simd::AddPairProducts(BitsVec{}, reinterpret_cast<BitsVec>(sum), ones));
  }
#endif
};

#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2)
using ByteDotOperands = BroadcastDot;
#elif defined(DNNL_OPS_BUILD_NEON)
// Both operands are signed, which nibbles may be taken for.
struct ByteDotOperands {
  static constexpr int kByteOffset = 128;

  DNNL_OPS_INLINE simd::FourBytes Read(uint32_t four) {
    return __builtin_bit_cast(simd::FourBytes, four);
  }
};
#endif

#if defined(DNNL_OPS_HAS_BYTE_DOTS)
struct ByteDot : ByteDotOperands {
  static constexpr int kCodeBits = 8;
  using Partial = BitsVec;
  using Data = decltype(Read(0));

  DNNL_OPS_INLINE Partial First(BitsVec codes, Data data) {
    return simd::AddByteDots(Partial{}, codes, data);
  }
  DNNL_OPS_INLINE void Add(Partial (&sums)[2], const BitsVec (&codes)[2], Data data) {
    sums[0] = simd::AddByteDots(sums[0], codes[0], data);
    sums[1] = simd::AddByteDots(sums[1], codes[1], data);
  }
  DNNL_OPS_INLINE IntVec Total(Partial sum) { return reinterpret_cast<IntVec>(sum); }
};
#endif

}  // namespace
}  // namespace dnnl_ops::blocks
