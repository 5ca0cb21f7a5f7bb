// Several vectors that go through a formula side by side.
//
// A polynomial is one long chain of dependent instructions, longer than a core looks ahead. Written
// over a Pack, it comes out with the chains of kCount vectors interleaved. Floats convert to a
// Pack, and every function here has a twin for double in math/float64.h.
#pragma once

#include "kernels/simd/vec.h"

namespace dnnl_ops::simd {

using BitsVec = uint32_t __attribute__((vector_size(sizeof(Vec))));

DNNL_OPS_INLINE BitsVec ToBits(Vec value) { return reinterpret_cast<BitsVec>(value); }
DNNL_OPS_INLINE Vec FromBits(BitsVec bits) { return reinterpret_cast<Vec>(bits); }

constexpr uint32_t kSignBit = 0x80000000;

// Towards zero, for values that fit an int32.
DNNL_OPS_INLINE IntVec Truncate(Vec value) {
#if defined(DNNL_OPS_BUILD_RVV)
  // In integers, since qemu 7.2, which tests this path, aborts on vfcvt.rtz.
  const BitsVec bits = ToBits(value);
  const BitsVec shift = 158 - (bits >> 23 & 0xff);
  const BitsVec magnitude = shift < 32 ? (bits << 8 | kSignBit) >> (shift & 31) : 0;
  return reinterpret_cast<IntVec>(bits >= kSignBit ? -magnitude : magnitude);
#else
  return __builtin_convertvector(value, IntVec);
#endif
}

// Maximum and Minimum give `b` if either is NaN.
#if defined(DNNL_OPS_BUILD_AVX512)
DNNL_OPS_INLINE Vec Maximum(Vec a, Vec b) { return _mm512_maskz_max_ps(0xffff, a, b); }
DNNL_OPS_INLINE Vec Minimum(Vec a, Vec b) { return _mm512_maskz_min_ps(0xffff, a, b); }
DNNL_OPS_INLINE Vec Sqrt(Vec a) { return _mm512_maskz_sqrt_ps(0xffff, a); }
#elif defined(DNNL_OPS_BUILD_AVX2)
DNNL_OPS_INLINE Vec Maximum(Vec a, Vec b) { return _mm256_max_ps(a, b); }
DNNL_OPS_INLINE Vec Minimum(Vec a, Vec b) { return _mm256_min_ps(a, b); }
DNNL_OPS_INLINE Vec Sqrt(Vec a) { return _mm256_sqrt_ps(a); }
#else
// NEON's own instructions would not do: one pair gives the NaN, and the other gives the number.
DNNL_OPS_INLINE Vec Maximum(Vec a, Vec b) { return a > b ? a : b; }
DNNL_OPS_INLINE Vec Minimum(Vec a, Vec b) { return a < b ? a : b; }
DNNL_OPS_INLINE Vec Sqrt(Vec a) {
#if defined(DNNL_OPS_BUILD_NEON)
  return vsqrtq_f32(a);
#elif defined(DNNL_OPS_BUILD_SVE256)
  return FromSve(svsqrt_x(AllLanes(), ToSve(a)));
#elif defined(DNNL_OPS_BUILD_RVV)
  return __builtin_elementwise_sqrt(a);
#else
  return Vec{__builtin_sqrtf(a[0]), __builtin_sqrtf(a[1]), __builtin_sqrtf(a[2]),
             __builtin_sqrtf(a[3])};
#endif
}
#endif

// For members and lambdas, which cannot be static.
#define DNNL_OPS_ALWAYS __attribute__((always_inline))

namespace {

template <int kCount>
struct Pack {
  Vec part[kCount];

  Pack() = default;
  DNNL_OPS_ALWAYS Pack(Vec value) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) part[i] = value;
  }
  DNNL_OPS_ALWAYS Pack(float value) : Pack(Splat(value)) {}

  // GCC makes an implicit copy of a struct this large through memory.
  DNNL_OPS_ALWAYS Pack(const Pack& other) { *this = other; }
  DNNL_OPS_ALWAYS Pack& operator=(const Pack& other) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) part[i] = other.part[i];
    return *this;
  }

  // The pack of make(0), make(1), ...
  template <typename Make>
  DNNL_OPS_INLINE Pack Of(const Make& make) {
    Pack pack;
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) pack.part[i] = make(i);
    return pack;
  }

  DNNL_OPS_ALWAYS Vec operator[](int i) const { return part[i]; }

  // Friends, unlike templates, let their arguments convert.
#define DNNL_OPS_LANEWISE(signature, expression)                    \
  DNNL_OPS_ALWAYS friend Pack signature {                           \
    Pack result;                                                    \
    DNNL_OPS_UNROLL                                                 \
    for (int i = 0; i < kCount; ++i) result.part[i] = (expression); \
    return result;                                                  \
  }
  using In = const Pack&;
  DNNL_OPS_LANEWISE(operator+(In a, In b), a[i] + b[i])
  DNNL_OPS_LANEWISE(operator-(In a, In b), a[i] - b[i])
  DNNL_OPS_LANEWISE(operator*(In a, In b), a[i] * b[i])
  DNNL_OPS_LANEWISE(operator/(In a, In b), a[i] / b[i])
  DNNL_OPS_LANEWISE(operator-(In a), -a[i])
  DNNL_OPS_LANEWISE(Fma(In a, In b, In c), simd::Fma(a[i], b[i], c[i]))
  DNNL_OPS_LANEWISE(Maximum(In a, In b), simd::Maximum(a[i], b[i]))
  DNNL_OPS_LANEWISE(Minimum(In a, In b), simd::Minimum(a[i], b[i]))
  DNNL_OPS_LANEWISE(Sqrt(In a), simd::Sqrt(a[i]))
  DNNL_OPS_LANEWISE(Abs(In a), FromBits(ToBits(a[i]) & ~kSignBit))
  DNNL_OPS_LANEWISE(NegativeAbs(In a), FromBits(ToBits(a[i]) | kSignBit))
  // `magnitude` must have a clear sign bit.
  DNNL_OPS_LANEWISE(WithSignOf(In sign, In magnitude),
                    FromBits(ToBits(magnitude[i]) | (ToBits(sign[i]) & kSignBit)))
  // a > b ? then : otherwise
  DNNL_OPS_LANEWISE(IfAbove(In a, In b, In then, In otherwise),
                    a[i] > b[i] ? then[i] : otherwise[i])
  // Spares the comparison where it does not matter which way zeros and NaN go.
  DNNL_OPS_LANEWISE(IfSignSet(In a, In then, In otherwise),
                    reinterpret_cast<IntVec>(a[i]) < 0 ? then[i] : otherwise[i])
#undef DNNL_OPS_LANEWISE

  // Whether a > b in every lane.
  DNNL_OPS_ALWAYS friend bool AllAbove(In a, In b) {
    IntVec above = a[0] > b[0];
    DNNL_OPS_UNROLL
    for (int i = 1; i < kCount; ++i) above &= a[i] > b[i];
#if defined(DNNL_OPS_BUILD_AVX512)
    return _mm512_movepi32_mask(reinterpret_cast<__m512i>(above)) == 0xffff;
#elif defined(DNNL_OPS_BUILD_AVX2)
    return _mm256_movemask_ps(reinterpret_cast<Vec>(above)) == 0xff;
#elif defined(DNNL_OPS_BUILD_NEON)
    return vmaxvq_s32(above) != 0;
#elif defined(DNNL_OPS_BUILD_SVE256)
    return !svptest_any(AllLanes(), svcmpeq(AllLanes(), ToSve(above), 0));
#else
    return (above[0] & above[1] & above[2] & above[3]) != 0;
#endif
  }
};

}  // namespace
// To the bounds that an Epilogue gives.
DNNL_OPS_INLINE Vec Clamped(Vec value, const float* bounds) {
  return Minimum(Splat(bounds[1]), Maximum(Splat(bounds[0]), value));
}

}  // namespace dnnl_ops::simd
