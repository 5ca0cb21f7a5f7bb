// The exponential, the logarithm and their relatives on packs of floats, without tables.
//
// Errors are in units in the last place (ULP) of the true result, on any ISA, and the sweeps in
// tests/kernels/math_test.cc hold them. Results below 2^-125 may be given as 0, which keeps
// subnormal numbers, and their slow paths, out of ordinary work. NaN gives NaN.
//
// Coefficients are minimax fits, found by linear programming on a dense grid. They were rounded to
// float one at a time from the lowest power up, fitting the rest again after each.
#pragma once

#include "kernels/simd/pack.h"

namespace dnnl_ops::simd {

constexpr float kLog2E = 1.44269504f;
constexpr float kLn2 = 0.693147181f;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375f;
constexpr float kLn2Low = -2.12194440e-4f;
// From here down, e^x is given as 0.
constexpr float kExpUnderflow = -88.0f;

// c0 + c1 x + c2 x^2 + ...
template <int N, typename... Floats>
DNNL_OPS_INLINE Pack<N> Polynomial(const Pack<N>& x, float c0, Floats... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return c0;
  } else {
    return Fma(Polynomial(x, higher...), x, c0);
  }
}

// Adding this rounds to an integer n, and leaves n + 127 in the low bits of the sum.
constexpr float kExponentRounder = 0x1.8p23f + 127;

// 2^n, from such a sum. n = -127 gives 0, and n = 128 infinity.
template <int N>
DNNL_OPS_INLINE Pack<N> PowerOfTwo(const Pack<N>& rounded) {
  return Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS { return FromBits(ToBits(rounded[i]) << 23); });
}

// 2^x for x in [-127, 128).
template <int N>
DNNL_OPS_INLINE Pack<N> Exp2InRange(const Pack<N>& x) {
  const Pack<N> rounded = x + kExponentRounder;
  const Pack<N> fraction = x - (rounded - kExponentRounder);
  return Polynomial(fraction, 1.0f, 0.693147004f, 0.240222469f, 0.0555071086f, 0.00967129134f,
                    0.00132695213f) *
         PowerOfTwo(rounded);
}

// 2^x for x <= 127, within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Exp2(const Pack<N>& x) {
  return Exp2InRange(Maximum(-127.0f, x));
}

// e^x = scale * e^rest, with scale a power of two and |rest| <= ln(2) / 2.
template <int N>
struct ReducedExp {
  Pack<N> scale;
  Pack<N> rest;
};

// For x in [-88, 88]. One step is enough where the result only adds e^x to 1 or takes it away.
template <int kSteps, int N>
DNNL_OPS_INLINE ReducedExp<N> ReduceExp(const Pack<N>& x) {
  const Pack<N> rounded = Fma(x, kLog2E, kExponentRounder);
  const Pack<N> n = rounded - kExponentRounder;
  return {PowerOfTwo(rounded),
          kSteps == 1 ? Fma(n, -kLn2, x) : Fma(n, -kLn2Low, Fma(n, -kLn2High, x))};
}

// e^x for x <= 88, within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Exp(const Pack<N>& x) {
  const auto [scale, r] = ReduceExp<2>(Maximum(kExpUnderflow, x));
  return Polynomial(r, 1.0f, 0.999999702f, 0.499991477f, 0.166676477f, 0.0418982469f,
                    0.00828981958f) *
         scale;
}

// e^x - 1 for x <= 0, within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Expm1(const Pack<N>& x) {
  const auto [scale, r] = ReduceExp<1>(Maximum(-20.0f, x));
  return Fma(
      Polynomial(r, 1.0f, 0.49999997f, 0.166665465f, 0.0416674353f, 0.00836627651f, 0.00138707075f),
      r * scale, scale - 1.0f);
}

// e^x = scale * (even + odd) / (even - odd), where odd is the rest r and even is r * coth(r / 2).
// A function that divides anyway gets its exponential from this form for half the multiplications
// of a polynomial.
template <int N>
struct ExpRatio {
  Pack<N> scale;
  Pack<N> even;
  Pack<N> odd;
};

template <int kSteps, int N>
DNNL_OPS_INLINE ExpRatio<N> SplitExp(const Pack<N>& x) {
  const auto [scale, r] = ReduceExp<kSteps>(x);
  return {scale, Polynomial(r * r, 2.0f, 0.166666254f, -0.0027667128f), r};
}

// 1 / (1 + e^-x), within 4 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Sigmoid(const Pack<N>& x) {
  const auto [scale, even, odd] = SplitExp<2>(Maximum(kExpUnderflow, NegativeAbs(x)));
  const Pack<N> above = scale * (even + odd);
  const Pack<N> below = even - odd;
  return IfSignSet(x, above, below) / (above + below);
}

// Within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Tanh(const Pack<N>& x) {
  const Pack<N> magnitude = Minimum(10.0f, Abs(x));
  const auto [scale, even, odd] = SplitExp<1>(magnitude + magnitude);
  // (e^2x - 1) / (e^2x + 1). Nothing cancels near 0, where scale is 1, and far from 0 the rounding
  // error of `above` drops out of the quotient.
  const Pack<N> above = Fma(scale - 1.0f, even, (scale + 1.0f) * odd);
  return WithSignOf(x, above / Fma(even - odd, 2.0f, above));
}

// ln((1 + z) / (1 - z)) + addend, for |z| <= 1/3.
template <int N>
DNNL_OPS_INLINE Pack<N> TwiceAtanhPlus(const Pack<N>& z, const Pack<N>& addend) {
  // The constant keeps the square of a tiny z from being subnormal.
  const Pack<N> square = Fma(z, z, 0x1p-60f);
  return Fma(z, Polynomial(square, 2.0f, 0.666664124f, 0.400217503f, 0.27998212f, 0.280294299f),
             addend);
}

// ln x for finite x >= 2^-126, within 4 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Log(const Pack<N>& x) {
  constexpr uint32_t kSqrtHalfBits = 0x3f3504f3;
  Pack<N> exponent, mantissa;  // The mantissa is in [sqrt(1/2), sqrt(2)).
  DNNL_OPS_UNROLL
  for (int i = 0; i < N; ++i) {
    const IntVec n = reinterpret_cast<IntVec>(ToBits(x[i]) - kSqrtHalfBits) >> 23;
    exponent.part[i] = __builtin_convertvector(n, Vec);
    mantissa.part[i] = FromBits(ToBits(x[i]) - (reinterpret_cast<BitsVec>(n) << 23));
  }
  // x - x brings back the NaN that the bit operations lost.
  return TwiceAtanhPlus((mantissa - 1.0f) / (mantissa + 1.0f), Fma(exponent, kLn2, x - x));
}

// ln(1 + e^x), within 4 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Softplus(const Pack<N>& x) {
  // With e = e^-|x| this is max(x, 0) + ln(1 + e), and 1 + e = (1 + z) / (1 - z) for z = e / (2 +
  // e).
  const auto [scale, even, odd] = SplitExp<2>(Maximum(kExpUnderflow, NegativeAbs(x)));
  const Pack<N> above = scale * (even + odd);
  return TwiceAtanhPlus(above / Fma(even - odd, 2.0f, above), Maximum(0.0f, x));
}

// x * tanh(ln(1 + e^x)), within 4 ULP. It is given as 0 from x = -87 down.
template <int N>
DNNL_OPS_INLINE Pack<N> Mish(const Pack<N>& x) {
  const Pack<N> bounded = Maximum(kExpUnderflow, x);
  const auto [scale, even, odd] = SplitExp<2>(Minimum(20.0f, bounded));
  // With e = e^x = above / below, the tanh is e (e + 2) / (e (e + 2) + 2).
  const Pack<N> above = scale * (even + odd);
  const Pack<N> below = even - odd;
  const Pack<N> twice_below = below + below;
  if constexpr (kIsa == Isa::kPortable) {
    // Without FMA it takes this second division to stay within the bound.
    return bounded * (above / Fma((above + below) / (above + twice_below), above, below));
  }
  const Pack<N> product = above * (above + twice_below);
  return bounded * (product / Fma(twice_below, below, product));
}

// The derivative of Mish, within 4 ULP of 1.
template <int N>
DNNL_OPS_INLINE Pack<N> MishSlope(const Pack<N>& x) {
  const Pack<N> bounded = Minimum(20.0f, Maximum(kExpUnderflow, x));
  const Pack<N> e = Exp2InRange(bounded * kLog2E);
  const Pack<N> product = e * (e + 2.0f);
  const Pack<N> divisor = product + 2.0f;
  // product - e is e (e + 1).
  const Pack<N> twice = bounded + bounded;
  return Fma(twice + twice, product - e, product * divisor) / (divisor * divisor);
}

// x * Phi(x), with Phi the normal distribution. Within 4 ULP for x >= 0, and within 2 ULP of x for
// x < 0, as x (1 + erf) / 2 would be.
template <int N>
DNNL_OPS_INLINE Pack<N> Gelu(const Pack<N>& x) {
  // The polynomial is log2 Phi(-a), fitted for the least absolute error in Phi. At the limit it
  // reaches -127, where the power is 0.
  const Pack<N> a = Minimum(9.9545f, Abs(x));
  const Pack<N> tail = Exp2InRange(Polynomial(a, -1.0f, -1.15110517f, -0.459208518f, -0.0524952523f,
                                              0.00706214178f, -0.000135999333f, -0.000186551653f,
                                              3.94524395e-05f, -2.84087309e-06f));
  return Fma(-a, tail, Maximum(0.0f, x));
}

// The derivative of Gelu, within 2 ULP of 1.
template <int N>
DNNL_OPS_INLINE Pack<N> GeluSlope(const Pack<N>& x) {
  // The slope at -a is e^(-a^2 / 2) times a smooth factor, fitted for the least absolute error in
  // the product. At the limit the power is 0.
  const Pack<N> a = Minimum(13.268f, Abs(x));
  const Pack<N> slope = Exp2InRange(a * a * (-0.5f * kLog2E)) *
                        Polynomial(a, 0.5f, -0.79788065f, 0.249931172f, -0.132563144f, 0.061245393f,
                                   -0.0244111978f, 0.0080033429f, -0.00200056657f, 0.000346045359f,
                                   -3.60475133e-05f, 1.67860389e-06f);
  return IfSignSet(x, slope, 1.0f - slope);
}

}  // namespace dnnl_ops::simd
