// The functions of one argument and their gradients, on a Pack or a double.
#pragma once

#include "kernels/elementwise/kind.h"
#include "kernels/math/full_range.h"
#include "kernels/math/gated.h"
#include "kernels/math/trigonometric.h"

namespace dnnl_ops::simd {

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluNegativeScale = kSeluScale * 1.6732632423543772;

template <EltwiseKind kKind, typename V>
DNNL_OPS_INLINE V Activate(const V& x, [[maybe_unused]] const V& p,
                           [[maybe_unused]] const V& q = V(0)) {
  using Kind = EltwiseKind;
  if constexpr (kKind == Kind::kRelu) return Maximum(V(0), x);
  if constexpr (kKind == Kind::kSigmoid) return Sigmoid(x);
  if constexpr (kKind == Kind::kTanh) return Tanh(x);
  if constexpr (kKind == Kind::kSoftRelu) return Softplus(x);
  if constexpr (kKind == Kind::kLogSigmoid) return -Softplus(-x);
  if constexpr (kKind == Kind::kSqrt) return Sqrt(x);
  if constexpr (kKind == Kind::kExp) return AnyExp(x);
  if constexpr (kKind == Kind::kSoftSign) {
    const V bounded = Clip(x, V(-0x1p60f), V(0x1p60f));  // Infinity gives 1.
    return bounded / (Abs(bounded) + V(1));
  }
  if constexpr (kKind == Kind::kMish) return Mish(x);
  if constexpr (kKind == Kind::kLeaky) return IfAbove(x, V(0), x, p * x);
  if constexpr (kKind == Kind::kElu) return IfSignSet(x, p * Expm1(x), x);
  if constexpr (kKind == Kind::kSelu) {
    return IfSignSet(x, V(kSeluNegativeScale) * Expm1(x), V(kSeluScale) * x);
  }
  if constexpr (kKind == Kind::kGelu) return Gelu(x);
  if constexpr (kKind == Kind::kTanhGelu) return TanhGelu(x);
  if constexpr (kKind == Kind::kSilu) return Silu(x);
  if constexpr (kKind == Kind::kHardSwish) {
    const V bounded = Maximum(V(-3), x);
    return bounded * Minimum(V(1), (bounded + V(3)) * V(1.0 / 6));
  }
  if constexpr (kKind == Kind::kHardSigmoid) return Clip(Fma(x, p, q), V(0), V(1));
  if constexpr (kKind == Kind::kClip || kKind == Kind::kOpenClip) return Clip(x, p, q);
  if constexpr (kKind == Kind::kThreshold) return IfAtLeast(p, x, q, x);
  if constexpr (kKind == Kind::kAbs) return Abs(x);
  if constexpr (kKind == Kind::kNegative) return -x;
  if constexpr (kKind == Kind::kSquare) return x * x;
  if constexpr (kKind == Kind::kRsqrt) return V(1) / Sqrt(x);
  if constexpr (kKind == Kind::kReciprocal) return V(1) / x;
  if constexpr (kKind == Kind::kExpm1) return AnyExpm1(x);
  if constexpr (kKind == Kind::kLog) return AnyLog(x);
  if constexpr (kKind == Kind::kLog1p) return Log1p(x);
  if constexpr (kKind == Kind::kLog2) return Log2(x);
  if constexpr (kKind == Kind::kLog10) return Log10(x);
  if constexpr (kKind == Kind::kErf) return Erf(x);
  if constexpr (kKind == Kind::kSin) return Sinusoid<false>(x);
  if constexpr (kKind == Kind::kCos) return Sinusoid<true>(x);
  if constexpr (kKind == Kind::kTan) return Tan(x);
  if constexpr (kKind == Kind::kAsin) return Asin(x);
  if constexpr (kKind == Kind::kAcos) return Acos(x);
  if constexpr (kKind == Kind::kAtan) return Atan(x);
  if constexpr (kKind == Kind::kSinh) return Sinh(x);
  if constexpr (kKind == Kind::kCosh) return Cosh(x);
  if constexpr (kKind == Kind::kAsinh) return Asinh(x);
  if constexpr (kKind == Kind::kAcosh) return Acosh(x);
  if constexpr (kKind == Kind::kAtanh) return Atanh(x);
  if constexpr (kKind == Kind::kSign) return IfAbove(x, V(0), V(1), IfAbove(V(0), x, V(-1), V(0)));
  if constexpr (kKind == Kind::kFloor) return Floor(x);
  if constexpr (kKind == Kind::kCeil) return Ceil(x);
  if constexpr (kKind == Kind::kTrunc) return Trunc(x);
  if constexpr (kKind == Kind::kRoundTiesAway) return RoundTiesAway(x);
  if constexpr (kKind == Kind::kRoundTiesDown) return RoundTiesDown(x);
  if constexpr (kKind == Kind::kRoundTiesEven) return RoundTiesEven(x);
  if constexpr (kKind == Kind::kInvert) return V(-1) - x;
  if constexpr (kKind == Kind::kIsZero) return IfEqual(x, V(0), V(1), V(0));
  if constexpr (kKind == Kind::kIsNan) return IfEqual(x, x, V(0), V(1));
  if constexpr (kKind == Kind::kIsInf) return IfEqual(Abs(x), V(kInf), V(1), V(0));
}

// `saved` is y or x, as GradientReadsOutput says. Where a function is flat the gradient is chosen
// to be zero, and not multiplied by it, so an infinite dy does not become NaN.
template <EltwiseKind kKind, typename V>
DNNL_OPS_INLINE V Gradient(const V& dy, const V& saved, [[maybe_unused]] const V& p,
                           [[maybe_unused]] const V& q = V(0)) {
  using Kind = EltwiseKind;
  if constexpr (kKind == Kind::kRelu) return IfAtLeast(V(0), saved, V(0), dy);
  if constexpr (kKind == Kind::kSigmoid) return dy * (saved * (V(1) - saved));
  if constexpr (kKind == Kind::kTanh) return dy * ((V(1) - saved) * (V(1) + saved));
  if constexpr (kKind == Kind::kSoftRelu) return dy * -Expm1(-saved);
  if constexpr (kKind == Kind::kLogSigmoid) return dy * -Expm1(saved);
  if constexpr (kKind == Kind::kSqrt) return dy / (saved + saved);
  if constexpr (kKind == Kind::kExp) return dy * saved;
  if constexpr (kKind == Kind::kSoftSign) {
    const V divisor = Abs(saved) + V(1);
    return dy / (divisor * divisor);
  }
  if constexpr (kKind == Kind::kMish) return dy * MishSlope(saved);
  if constexpr (kKind == Kind::kLeaky) return IfAbove(saved, V(0), dy, p * dy);
  if constexpr (kKind == Kind::kElu) return dy * IfAbove(saved, V(0), V(1), p * Exp(saved));
  if constexpr (kKind == Kind::kSelu) {
    return dy * IfAbove(saved, V(0), V(kSeluScale), V(kSeluNegativeScale) * Exp(saved));
  }
  if constexpr (kKind == Kind::kGelu) return dy * GeluSlope(saved);
  if constexpr (kKind == Kind::kTanhGelu) return dy * TanhGeluSlope(saved);
  if constexpr (kKind == Kind::kSilu) return dy * SiluSlope(saved);
  if constexpr (kKind == Kind::kHardSwish) {
    const V inside = dy * Fma(saved, V(1.0 / 3), V(0.5f));
    return IfAtLeast(V(-3), saved, V(0), IfAtLeast(saved, V(3), dy, inside));
  }
  if constexpr (kKind == Kind::kHardSigmoid) {
    const V line = Fma(saved, p, q);
    return IfAbove(line, V(0), IfAbove(V(1), line, dy * p, V(0)), V(0));
  }
  if constexpr (kKind == Kind::kClip) return IfAbove(p, saved, V(0), IfAbove(saved, q, V(0), dy));
  if constexpr (kKind == Kind::kOpenClip) {
    return IfAtLeast(p, saved, V(0), IfAtLeast(saved, q, V(0), dy));
  }
  if constexpr (kKind == Kind::kThreshold) return IfAtLeast(p, saved, V(0), dy);
  if constexpr (kKind == Kind::kAbs) {
    return IfAbove(saved, V(0), dy, IfAbove(V(0), saved, -dy, V(0)));
  }
  if constexpr (kKind == Kind::kNegative) return -dy;
  if constexpr (kKind == Kind::kSquare) return dy * (saved + saved);
  if constexpr (kKind == Kind::kRsqrt) return dy * V(-0.5f) / saved / Sqrt(saved);
  if constexpr (kKind == Kind::kReciprocal) return -dy / saved / saved;
  if constexpr (kKind == Kind::kExpm1) return dy * AnyExp(saved);
  if constexpr (kKind == Kind::kLog) return dy / saved;
  if constexpr (kKind == Kind::kLog1p) return dy / (saved + V(1));
  if constexpr (kKind == Kind::kLog2) return dy * V(1.4426950408889634) / saved;
  if constexpr (kKind == Kind::kLog10) return dy * V(0.4342944819032518) / saved;
  if constexpr (kKind == Kind::kErf) return dy * (V(1.1283791670955126) * Exp(-(saved * saved)));
  if constexpr (kKind == Kind::kSin) return dy * Sinusoid<true>(saved);
  if constexpr (kKind == Kind::kCos) return -dy * Sinusoid<false>(saved);
  if constexpr (kKind == Kind::kTan) return dy * Fma(saved, saved, V(1));
  if constexpr (kKind == Kind::kAsin) return dy / Sqrt((V(1) - saved) * (V(1) + saved));
  if constexpr (kKind == Kind::kAcos) return -dy / Sqrt((V(1) - saved) * (V(1) + saved));
  if constexpr (kKind == Kind::kAtan) return dy / Fma(saved, saved, V(1));
  if constexpr (kKind == Kind::kSinh) return dy * Cosh(saved);
  if constexpr (kKind == Kind::kCosh) return dy * Sinh(saved);
  if constexpr (kKind == Kind::kAsinh) {
    return dy / IfAbove(Abs(saved), V(kDwarfsOne), Abs(saved), Sqrt(Fma(saved, saved, V(1))));
  }
  if constexpr (kKind == Kind::kAcosh) return dy / (Sqrt(saved - V(1)) * Sqrt(saved + V(1)));
  if constexpr (kKind == Kind::kAtanh) return dy / ((V(1) - saved) * (V(1) + saved));
}

}  // namespace dnnl_ops::simd
