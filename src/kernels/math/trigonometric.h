// The trigonometric and hyperbolic functions and their inverses, for any float, on packs. Errors
// and coefficients are as elementary.h describes them, and each function has a twin for double.
#pragma once

#include <utility>

#include "kernels/math/full_range.h"

namespace dnnl_ops::simd {

constexpr float kHalfPi = 1.57079637f;
constexpr float kPi = 2 * kHalfPi;

// One register of doubles, which holds half the lanes of a Vec.
using Doubles = double __attribute__((vector_size(sizeof(Vec))));

DNNL_OPS_INLINE Doubles Fma(Doubles a, Doubles b, Doubles c) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(DNNL_OPS_BUILD_AVX2)
  return _mm256_fmadd_pd(a, b, c);
#else
  return a * b + c;
#endif
}

// Takes whole half turns off the angle, and a minimax polynomial of the rest.
template <bool kCosine>
DNNL_OPS_INLINE Doubles SinusoidOfDoubles(Doubles angle) {
  using Bits = uint64_t __attribute__((vector_size(sizeof(Vec))));
  const auto all = [](double value) DNNL_OPS_ALWAYS { return value - Doubles{}; };
  constexpr double kRounder = 0x1.8p52, kInversePi = 0.3183098861837907;
  // The product of the first part with a count of half turns is exact.
  constexpr double kPiHigh = 0x1.921fb544p1, kPiLow = 0x1.0b4611a626331p-33;
  const Doubles rounded = kCosine ? Fma(angle, all(kInversePi), all(0.5)) + kRounder
                                  : Fma(angle, all(kInversePi), all(kRounder));
  const Doubles half_turns = rounded - kRounder - (kCosine ? 0.5 : 0);
  const Doubles r = Fma(half_turns, all(-kPiLow), Fma(half_turns, all(-kPiHigh), angle));
  const Doubles s = r * r;
  const Doubles higher =
      Fma(Fma(s, all(2.6057606437e-06), all(-0.000198095943579)), s, all(0.0083330661371));
  const Doubles sine = r * Fma(Fma(higher, s, all(-0.166666595465)), s, all(1));
  return reinterpret_cast<Doubles>(reinterpret_cast<Bits>(sine) ^ reinterpret_cast<Bits>(rounded)
                                                                      << 63);
}

template <bool kCosine, int... kLow>
DNNL_OPS_INLINE Vec SinusoidOfHalves(Vec x, std::integer_sequence<int, kLow...>) {
  using Half = float __attribute__((vector_size(sizeof(Vec) / 2)));
  // Compilers convert a whole vector better than they do a half.
  const auto wide = __builtin_convertvector(x, DoubleVec);
  const Half low = __builtin_convertvector(
      SinusoidOfDoubles<kCosine>(__builtin_shufflevector(wide, wide, kLow...)), Half);
  const Half high = __builtin_convertvector(
      SinusoidOfDoubles<kCosine>(__builtin_shufflevector(wide, wide, (kLow + kLanes / 2)...)),
      Half);
  return __builtin_shufflevector(low, high, kLow..., (kLow + kLanes / 2)...);
}

// The C library takes arguments from here up.
constexpr float kHugeAngle = 0x1p20f;

[[gnu::noinline, gnu::cold, maybe_unused]] static Vec WithHugeAngles(bool cosine, Vec x,
                                                                     Vec result) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (__builtin_fabsf(x[lane]) < kHugeAngle) continue;
    result[lane] = cosine ? __builtin_cosf(x[lane]) : __builtin_sinf(x[lane]);
  }
  return result;
}

// sin x or cos x, in doubles, within 1 ULP.
template <bool kCosine, int N>
DNNL_OPS_INLINE Pack<N> Sinusoid(const Pack<N>& x) {
  const Pack<N> result = Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS {
    return SinusoidOfHalves<kCosine>(x[i], std::make_integer_sequence<int, kLanes / 2>());
  });
  if (__builtin_expect(AllAbove(Pack<N>(kHugeAngle), Abs(x)), 1)) return result;
  return Pack<N>::Of([&](int i)
                         DNNL_OPS_ALWAYS { return WithHugeAngles(kCosine, x[i], result[i]); });
}
template <bool kCosine>
DNNL_OPS_INLINE double Sinusoid(double x) {
  return kCosine ? __builtin_cos(x) : __builtin_sin(x);
}

// Within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Tan(const Pack<N>& x) {
  return Sinusoid<false>(x) / Sinusoid<true>(x);
}
DNNL_OPS_INLINE double Tan(double x) { return __builtin_tan(x); }

// Within 3 ULP. Above 1 it is pi / 2 - atan(1 / x).
template <int N>
DNNL_OPS_INLINE Pack<N> Atan(const Pack<N>& x) {
  const Pack<N> a = Abs(x);
  const Pack<N> t = Minimum(1.0f, a) / Maximum(1.0f, a);
  const Pack<N> s = t * t;
  const Pack<N> angle =
      Fma(Polynomial(s, -0.333331525f, 0.199937686f, -0.142110243f, 0.106658928f, -0.0755199343f,
                     0.0432094261f, -0.0163665209f, 0.00292035984f) *
              s,
          t, t);
  return WithSignOf(x, IfAbove(a, 1.0f, kHalfPi - angle, angle));
}
DNNL_OPS_INLINE double Atan(double x) { return __builtin_atan(x); }

// asin(a) for a in [0, 1/2], and acos(a) above that, where it is 2 asin(sqrt((1 - a) / 2)).
template <int N>
DNNL_OPS_INLINE Pack<N> AsinOrAcos(const Pack<N>& a) {
  const Pack<N> s = IfAbove(a, 0.5f, Fma(a, -0.5f, 0.5f), a * a);
  const Pack<N> t = IfAbove(a, 0.5f, Sqrt(s) * 2.0f, a);
  return Fma(
      Polynomial(s, 0.166667521f, 0.0749530941f, 0.0454691537f, 0.0241847429f, 0.0421583876f) * s,
      t, t);
}

// Each within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Asin(const Pack<N>& x) {
  const Pack<N> angle = AsinOrAcos(Abs(x));
  return WithSignOf(x, IfAbove(Abs(x), 0.5f, kHalfPi - angle, angle));
}
template <int N>
DNNL_OPS_INLINE Pack<N> Acos(const Pack<N>& x) {
  const Pack<N> angle = AsinOrAcos(Abs(x));
  return IfAbove(Abs(x), 0.5f, IfSignSet(x, kPi - angle, angle), kHalfPi - WithSignOf(x, angle));
}
DNNL_OPS_INLINE double Asin(double x) { return __builtin_asin(x); }
DNNL_OPS_INLINE double Acos(double x) { return __builtin_acos(x); }

// sinh a or cosh a for a >= 0, within 4 ULP. e^a overflows before either does, so from 64 on both
// are e^(a - 16) times e^16 / 2.
template <bool kCosine, int N>
DNNL_OPS_INLINE Pack<N> Hyperbolic(const Pack<N>& a) {
  const Pack<N> m = AnyExpm1(IfAbove(a, 64.0f, a - 16.0f, a));
  const Pack<N> half = m * 0.5f;
  const Pack<N> ratio = m / (m + 1.0f);
  return IfAbove(a, 64.0f, m * 4443055.26f,
                 kCosine ? Fma(half, ratio, 1.0f) : Fma(ratio, 0.5f, half));
}
template <int N>
DNNL_OPS_INLINE Pack<N> Sinh(const Pack<N>& x) {
  return WithSignOf(x, Hyperbolic<false>(Abs(x)));
}
template <int N>
DNNL_OPS_INLINE Pack<N> Cosh(const Pack<N>& x) {
  return Hyperbolic<true>(Abs(x));
}
DNNL_OPS_INLINE double Sinh(double x) { return __builtin_sinh(x); }
DNNL_OPS_INLINE double Cosh(double x) { return __builtin_cosh(x); }

// From here on 1 is lost beside x, and asinh and acosh are both ln(2 x).
constexpr float kDwarfsOne = 0x1p26f;

// ln(1 + excess), or ln(2 a) for a large `a`, whose `excess` may have overflowed.
template <int N>
DNNL_OPS_INLINE Pack<N> AreaOf(const Pack<N>& a, const Pack<N>& excess) {
  return Log1p(IfAbove(a, kDwarfsOne, a, excess)) + IfAbove(a, kDwarfsOne, Pack<N>(kLn2), 0.0f);
}

// Each within 3 ULP.
template <int N>
DNNL_OPS_INLINE Pack<N> Asinh(const Pack<N>& x) {
  const Pack<N> a = Abs(x);
  return WithSignOf(x, AreaOf(a, Fma(a, a / (Sqrt(Fma(a, a, 1.0f)) + 1.0f), a)));
}
template <int N>
DNNL_OPS_INLINE Pack<N> Acosh(const Pack<N>& x) {
  const Pack<N> t = x - 1.0f;
  return IfAtLeast<N>(x, 1.0f, AreaOf(x, t + Sqrt(Fma(t, t, t + t))), kQuietNan);
}
template <int N>
DNNL_OPS_INLINE Pack<N> Atanh(const Pack<N>& x) {
  const Pack<N> a = Abs(x);
  return WithSignOf(x, Log1p((a + a) / (1.0f - a)) * 0.5f);
}
DNNL_OPS_INLINE double Asinh(double x) { return __builtin_asinh(x); }
DNNL_OPS_INLINE double Acosh(double x) { return __builtin_acosh(x); }
DNNL_OPS_INLINE double Atanh(double x) { return __builtin_atanh(x); }

}  // namespace dnnl_ops::simd
