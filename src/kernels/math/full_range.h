// The functions of the C library for any float, on packs. Errors are as elementary.h defines them,
// and each function has a twin for double.
#pragma once

#include "kernels/math/elementary.h"
#include "kernels/math/exact.h"

namespace dnnl_ops::simd {

// e^x = 2 * scale * e^rest. Half the scale is finite wherever the result is.
template <int N>
DNNL_OPS_INLINE ReducedExp<N> ReduceAnyExp(const Pack<N>& x) {
  constexpr float kRounder = kExponentRounder - 1;
  const Pack<N> bounded = Clip<Pack<N>>(x, -87.3f, 89.0f);
  const Pack<N> rounded = Fma(bounded, kLog2E, kRounder);
  const Pack<N> n = rounded - kRounder;
  return {PowerOfTwo(rounded), Fma(n, -kLn2Low, Fma(n, -kLn2High, bounded))};
}

// Within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> AnyExp(const Pack<N>& x) {
  const auto [scale, r] = ReduceAnyExp(x);
  return Polynomial(r, 2.0f, 1.9999994f, 0.999982953f, 0.333352953f, 0.0837964937f, 0.0165796392f) *
         scale;
}
DNNL_OPS_INLINE double AnyExp(double x) { return __builtin_exp(x); }

// Within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> AnyExpm1(const Pack<N>& x) {
  const auto [scale, r] = ReduceAnyExp(Maximum(-20.0f, x));
  const Pack<N> series =
      Fma(Polynomial(r, 0.5f, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040), r * r, r);
  return IfEqual<N>(x, 0.0f, x, Fma(series, scale, scale - 0.5f) * 2.0f);
}
DNNL_OPS_INLINE double AnyExpm1(double x) { return __builtin_expm1(x); }

// `logarithm` where x is positive and finite, and the logarithm's limits elsewhere.
template <int N>
DNNL_OPS_INLINE Pack<N> WithLogLimits(const Pack<N>& x, const Pack<N>& logarithm) {
  return IfAbove(x, 0.0f, IfEqual<N>(x, kInf, x, logarithm), IfEqual<N>(x, 0.0f, -kInf, kQuietNan));
}

// Within 4 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> AnyLog(const Pack<N>& x) {
  constexpr float kLeastNormal = 0x1p-126f;
  return WithLogLimits(x, Log(IfAbove(kLeastNormal, x, x * 0x1p23f, x)) -
                              IfAbove(kLeastNormal, x, Pack<N>(23 * kLn2), 0.0f));
}
DNNL_OPS_INLINE double AnyLog(double x) { return __builtin_log(x); }

// Twice as wide as a register, so it is neither passed to a function nor compared.
using DoubleVec = double __attribute__((vector_size(2 * sizeof(Vec))));
using DoubleBitsVec = uint64_t __attribute__((vector_size(sizeof(DoubleVec))));

// factor * ln(x + addend), in doubles, so that a whole result such as log10(1000) is exact.
template <int N>
DNNL_OPS_INLINE Pack<N> ScaledLog(const Pack<N>& x, float addend, double factor) {
  constexpr uint64_t kOneBits = 0x3ff0000000000000;
  constexpr uint64_t kSqrtHalfBits = 0x3fe6a09e667f3bcd;
  constexpr uint64_t kTwoToThe52Bits = 0x4330000000000000;
  return WithLogLimits(
      x + addend, Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS {
        const auto bits = reinterpret_cast<DoubleBitsVec>(__builtin_convertvector(x[i], DoubleVec) +
                                                          double{addend});
        const DoubleBitsVec biased = (bits + (kOneBits - kSqrtHalfBits)) >> 52;
        const auto mantissa = reinterpret_cast<DoubleVec>(bits - (biased << 52) + kOneBits);
        const DoubleVec exponent =
            reinterpret_cast<DoubleVec>(biased | kTwoToThe52Bits) - (0x1p52 + 1023);
        const DoubleVec z = (mantissa - 1) / (mantissa + 1);
        const DoubleVec s = z * z;
        const DoubleVec series = 2 + s * (2.0 / 3 + s * (2.0 / 5 + s * (2.0 / 7 + s * (2.0 / 9))));
        return __builtin_convertvector((exponent * 0.6931471805599453 + z * series) * factor, Vec);
      }));
}

// Each within 1 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Log2(const Pack<N>& x) {
  return ScaledLog(x, 0, 1.4426950408889634);
}
template <int N>
DNNL_OPS_INLINE Pack<N> Log10(const Pack<N>& x) {
  return ScaledLog(x, 0, 0.4342944819032518);
}
template <int N>
DNNL_OPS_INLINE Pack<N> Log1p(const Pack<N>& x) {
  return IfAbove(0x1p-26f, Abs(x), x, ScaledLog(x, 1, 1));
}
DNNL_OPS_INLINE double Log2(double x) { return __builtin_log2(x); }
DNNL_OPS_INLINE double Log10(double x) { return __builtin_log10(x); }
DNNL_OPS_INLINE double Log1p(double x) { return __builtin_log1p(x); }

// Within 2 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Erf(const Pack<N>& x) {
  const Pack<N> a = Minimum(4.0f, Abs(x));
  const Pack<N> near =
      Fma(Polynomial(a * a, 0.128379166f, -0.37612626f, 0.112835787f, -0.0268533472f, 0.0051871622f,
                     -0.00079978531f, 7.80690316e-05f),
          a, a);
  // The polynomial is log2(1 - erf).
  const Pack<N> tail = Exp2InRange(Polynomial(a - 1.0f, -2.66841674f, -3.80721498f, -1.2165029f,
                                              -0.0592265651f, 0.0130583439f, -0.00167138688f));
  return WithSignOf(x, IfAbove(a, 1.0f, 1.0f - tail, near));
}
DNNL_OPS_INLINE double Erf(double x) { return __builtin_erf(x); }

// Within 2 ULP. The exponents 1, 2 and 3 are multiplied out, and the C library takes the others.
DNNL_OPS_INLINE Pack<1> Power(const Pack<1>& base, const Pack<1>& exponent) {
  using V = Pack<1>;
  const V square = base * base;
  V result = IfAbove(exponent, 2.0f, square * base, IfAbove(exponent, 1.0f, square, base));
  const V other = Abs((exponent - 1.0f) * (exponent - 2.0f) * (exponent - 3.0f));
  if (AllAbove(V(0x1p-126f), other)) return result;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (other[0][lane] != 0)
      result.part[0][lane] = __builtin_powf(base[0][lane], exponent[0][lane]);
  }
  return result;
}
DNNL_OPS_INLINE double Power(double base, double exponent) { return __builtin_pow(base, exponent); }

// The exact remainder with the sign of `a`, from the C library.
DNNL_OPS_INLINE Pack<1> Remainder(const Pack<1>& a, const Pack<1>& b) {
  Vec result{};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = __builtin_fmodf(a[0][lane], b[0][lane]);
  return result;
}
DNNL_OPS_INLINE double Remainder(double a, double b) { return __builtin_fmod(a, b); }

}  // namespace dnnl_ops::simd
