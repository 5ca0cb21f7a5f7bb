// The activations and their gradients, on a Pack or a double.
#pragma once

#include "kernels/eltwise/kind.h"
#include "kernels/math/elementary.h"
#include "kernels/math/float64.h"

namespace dnnl_ops::simd {

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluNegativeScale = kSeluScale * 1.6732632423543772;

template <EltwiseKind kKind, typename V>
DNNL_OPS_INLINE V Activate(const V& x, [[maybe_unused]] const V& slope) {
  using Kind = EltwiseKind;
  if constexpr (kKind == Kind::kRelu) return Maximum(V(0), x);
  if constexpr (kKind == Kind::kSigmoid) return Sigmoid(x);
  if constexpr (kKind == Kind::kTanh) return Tanh(x);
  if constexpr (kKind == Kind::kSoftRelu) return Softplus(x);
  if constexpr (kKind == Kind::kLogSigmoid) return -Softplus(-x);
  if constexpr (kKind == Kind::kSoftSign) {
    const V bounded = Minimum(V(0x1p60f), Maximum(V(-0x1p60f), x));  // Infinity gives 1.
    return bounded / (Abs(bounded) + V(1));
  }
  if constexpr (kKind == Kind::kMish) return Mish(x);
  if constexpr (kKind == Kind::kLeaky) return IfAbove(x, V(0), x, slope * x);
  if constexpr (kKind == Kind::kElu) return IfSignSet(x, slope * Expm1(x), x);
  if constexpr (kKind == Kind::kSelu) {
    return IfSignSet(x, V(kSeluNegativeScale) * Expm1(x), V(kSeluScale) * x);
  }
  if constexpr (kKind == Kind::kGelu) return Gelu(x);
}

// `saved` is y or x, as GradientReadsOutput says.
template <EltwiseKind kKind, typename V>
DNNL_OPS_INLINE V Gradient(const V& dy, const V& saved, [[maybe_unused]] const V& slope) {
  using Kind = EltwiseKind;
  if constexpr (kKind == Kind::kRelu) return IfAbove(saved, V(0), dy, V(0));
  if constexpr (kKind == Kind::kSigmoid) return dy * (saved * (V(1) - saved));
  if constexpr (kKind == Kind::kTanh) return dy * ((V(1) - saved) * (V(1) + saved));
  if constexpr (kKind == Kind::kSoftRelu) return dy * -Expm1(-saved);
  if constexpr (kKind == Kind::kLogSigmoid) return dy * -Expm1(saved);
  if constexpr (kKind == Kind::kSoftSign) {
    const V divisor = Abs(saved) + V(1);
    return dy / (divisor * divisor);
  }
  if constexpr (kKind == Kind::kMish) return dy * MishSlope(saved);
  if constexpr (kKind == Kind::kLeaky) return IfAbove(saved, V(0), dy, slope * dy);
  if constexpr (kKind == Kind::kElu) return dy * IfAbove(saved, V(0), V(1), slope * Exp(saved));
  if constexpr (kKind == Kind::kSelu) {
    return dy * IfAbove(saved, V(0), V(kSeluScale), V(kSeluNegativeScale) * Exp(saved));
  }
  if constexpr (kKind == Kind::kGelu) return dy * GeluSlope(saved);
}

}  // namespace dnnl_ops::simd
