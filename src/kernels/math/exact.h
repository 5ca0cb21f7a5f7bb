// Choices and roundings, which make no error, on packs of floats and on a double. A comparison with
// NaN is false.
#pragma once

#include "kernels/math/float64.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::simd {

constexpr float kInf = __builtin_inff();
constexpr float kQuietNan = __builtin_nanf("");

// a >= b ? then : otherwise
template <int N>
DNNL_OPS_INLINE Pack<N> IfAtLeast(const Pack<N>& a, const Pack<N>& b, const Pack<N>& then,
                                  const Pack<N>& otherwise) {
  return Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS { return a[i] >= b[i] ? then[i] : otherwise[i]; });
}
DNNL_OPS_INLINE double IfAtLeast(double a, double b, double then, double otherwise) {
  return a >= b ? then : otherwise;
}

template <int N>
DNNL_OPS_INLINE Pack<N> IfEqual(const Pack<N>& a, const Pack<N>& b, const Pack<N>& then,
                                const Pack<N>& otherwise) {
  return Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS { return a[i] == b[i] ? then[i] : otherwise[i]; });
}
DNNL_OPS_INLINE double IfEqual(double a, double b, double then, double otherwise) {
  return a == b ? then : otherwise;
}

// NaN stays. A bound that is NaN is no bound, and `high` wins if the two cross.
template <typename V>
DNNL_OPS_INLINE V Clip(const V& x, const V& low, const V& high) {
  return Minimum(high, Maximum(low, x));
}

// The roundings keep the sign of a zero, and do not depend on the rounding mode.
template <int N>
DNNL_OPS_INLINE Pack<N> Trunc(const Pack<N>& x) {
  constexpr float kAllWhole = 0x1p23f;
  const Pack<N> magnitude = Minimum(Abs(x), kAllWhole);
  const Pack<N> whole = Pack<N>::Of(
      [&](int i) DNNL_OPS_ALWAYS { return __builtin_convertvector(Truncate(magnitude[i]), Vec); });
  return IfAbove(kAllWhole, magnitude, WithSignOf(x, whole), x);
}
DNNL_OPS_INLINE double Trunc(double x) { return __builtin_trunc(x); }

template <typename V>
DNNL_OPS_INLINE V Floor(const V& x) {
  const V whole = Trunc(x);
  return IfAbove(whole, x, whole - V(1), whole);
}

template <typename V>
DNNL_OPS_INLINE V Ceil(const V& x) {
  return -Floor(-x);
}

template <typename V>
DNNL_OPS_INLINE V RoundTiesAway(const V& x) {
  const V whole = Trunc(x);
  return IfAtLeast(Abs(x - whole), V(0.5f), whole + IfSignSet(x, V(-1), V(1)), whole);
}

template <typename V>
DNNL_OPS_INLINE V RoundTiesDown(const V& x) {
  const V whole = Trunc(x);
  return IfEqual(x - whole, V(0.5f), whole, RoundTiesAway(x));
}

template <typename V>
DNNL_OPS_INLINE V RoundTiesEven(const V& x) {
  const V away = RoundTiesAway(x);
  return IfEqual(Abs(x - away), V(0.5f), V(2) * Trunc(V(0.5f) * away), away);
}

}  // namespace dnnl_ops::simd
