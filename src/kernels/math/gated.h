// Activations of the form x * sigmoid(g(x)), on packs of floats and on a double. Errors are as
// elementary.h defines them. At the infinities they give their limits.
#pragma once

#include "kernels/math/elementary.h"
#include "kernels/math/exact.h"

namespace dnnl_ops::simd {

// Farther out, the sigmoid is exactly 0 or 1 even in a double.
constexpr float kGateLimit = 1000;
// 1 + tanh(u) is 2 sigmoid(2u), and for GELU 2u is x (kGeluLinear + kGeluCubic x^2).
constexpr double kGeluLinear = 1.5957691216057308;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

// The derivative of x * sigmoid(g), given x g'(x).
template <int N>
DNNL_OPS_INLINE Pack<N> GatedSlope(const Pack<N>& g, const Pack<N>& x_times_slope) {
  const auto [scale, even, odd] = SplitExp<2>(Maximum(kExpUnderflow, NegativeAbs(g)));
  const Pack<N> above = scale * (even + odd);
  const Pack<N> lesser = above / (above + (even - odd));
  return Fma(x_times_slope, Fma(-lesser, lesser, lesser), IfSignSet(g, lesser, 1.0f - lesser));
}
DNNL_OPS_INLINE double GatedSlope(double g, double x_times_slope) {
  return Sigmoid(g) * (1 + x_times_slope * Sigmoid(-g));
}

// x * sigmoid(x), within 5 ULP. It is given as 0 from x = -87 down.
template <typename V>
DNNL_OPS_INLINE V Silu(const V& x) {
  return Maximum(V(-kGateLimit), x) * Sigmoid(x);
}

// Within 2 ULP of 1.
template <typename V>
DNNL_OPS_INLINE V SiluSlope(const V& x) {
  return GatedSlope(x, Clip(x, V(-kGateLimit), V(kGateLimit)));
}

// x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2. Within 4 ULP for x >= 0, and within 2 ULP of x
// for x < 0.
template <typename V>
DNNL_OPS_INLINE V TanhGelu(const V& x) {
  return Maximum(V(-kGateLimit), x) * Sigmoid(x * Fma(x * x, V(kGeluCubic), V(kGeluLinear)));
}

// Within 2 ULP of 1.
template <typename V>
DNNL_OPS_INLINE V TanhGeluSlope(const V& unbounded) {
  const V x = Clip(unbounded, V(-kGateLimit), V(kGateLimit));
  return GatedSlope(x * Fma(x * x, V(kGeluCubic), V(kGeluLinear)),
                    x * Fma(x * x, V(3 * kGeluCubic), V(kGeluLinear)));
}

}  // namespace dnnl_ops::simd
