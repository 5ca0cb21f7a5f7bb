#include "kernels/channel/walk.h"
#include "kernels/math/elementary.h"
#include "kernels/math/exact.h"
#include "kernels/reduction/kernels.h"

namespace dnnl_ops {
namespace simd {
namespace {

// NaN where `a` is, and `b` elsewhere.
template <int N>
DNNL_OPS_INLINE Pack<N> KeepNan(const Pack<N>& a, const Pack<N>& b) {
  return Pack<N>::Of([&](int i) DNNL_OPS_ALWAYS {
    const Vec lanes = a[i];
    if constexpr (kIsa == Isa::kAvx512) return lanes != lanes ? lanes : b[i];
    return FromBits(ToBits(b[i]) | reinterpret_cast<BitsVec>(lanes != lanes));
  });
}
[[maybe_unused]] DNNL_OPS_INLINE double KeepNan(double a, double b) {
  return __builtin_isnan(a) ? a : b;
}

template <Fold kFold>
struct Folder {
  static constexpr int kInputs = 1, kTotals = 1;
  static constexpr int kTerms =
      kFold == Fold::kSumOfExponentials || kFold == Fold::kSumOfLesserExponentials ? 1 : 0;
  static constexpr float kIdentity = kFold == Fold::kMax       ? -__builtin_inff()
                                     : kFold == Fold::kMin     ? __builtin_inff()
                                     : kFold == Fold::kProduct ? 1
                                                               : 0;

  template <typename Value>
  DNNL_OPS_INLINE Value Combine(const Value& a, const Value& b) {
    if constexpr (kFold == Fold::kMax) return KeepNan(a, Maximum(a, b));
    if constexpr (kFold == Fold::kMin) return KeepNan(a, Minimum(a, b));
    return kFold == Fold::kProduct ? a * b : a + b;
  }

  template <typename Value>
  DNNL_OPS_INLINE void Step(const Value* x, const Value* terms, Value* total) {
    if constexpr (kFold == Fold::kSumOfSquares) {
      *total = Fma(*x, *x, *total);
    } else if constexpr (kFold == Fold::kSumOfExponentials) {
      *total = *total + Exp(*x - terms[0]);
    } else if constexpr (kFold == Fold::kSumOfLesserExponentials) {
      *total = *total + IfEqual(*x, terms[0], Value(0.0f), Exp(*x - terms[0]));
    } else if constexpr (kFold == Fold::kSumOfMagnitudes) {
      *total = *total + Abs(*x);
    } else {
      *total = Combine(*x, *total);  // So that the test for NaN does not wait for the total.
    }
  }
};

template <typename Real>
void RunFold(Fold fold, const ChannelBox& box) {
  switch (fold) {
    case Fold::kSum:
      return FoldChannels<Real, Folder<Fold::kSum>>(box);
    case Fold::kSumOfMagnitudes:
      return FoldChannels<Real, Folder<Fold::kSumOfMagnitudes>>(box);
    case Fold::kSumOfSquares:
      return FoldChannels<Real, Folder<Fold::kSumOfSquares>>(box);
    case Fold::kSumOfExponentials:
      return FoldChannels<Real, Folder<Fold::kSumOfExponentials>>(box);
    case Fold::kSumOfLesserExponentials:
      return FoldChannels<Real, Folder<Fold::kSumOfLesserExponentials>>(box);
    case Fold::kProduct:
      return FoldChannels<Real, Folder<Fold::kProduct>>(box);
    case Fold::kMax:
      return FoldChannels<Real, Folder<Fold::kMax>>(box);
    case Fold::kMin:
      return FoldChannels<Real, Folder<Fold::kMin>>(box);
  }
}

struct ConstantSlope {
  static constexpr int kInputs = 0, kTerms = 1;

  template <typename Value>
  DNNL_OPS_INLINE Value Map(const Value*, const Value* terms) {
    return terms[0];
  }
};

// One formula for all, since memory sets the pace and not these branches.
struct VaryingSlope {
  static constexpr int kInputs = 1, kTerms = 2;
  Slope slope;

  template <typename Value>
  DNNL_OPS_ALWAYS Value Map(const Value* inputs, const Value* terms) const {
    const Value &x = inputs[0], &a = terms[0], &b = terms[1];
    const Value zero = 0.0f;
    if (slope == Slope::kLinear) return a * x;
    if (slope == Slope::kMatch) return IfEqual(x, b, a, zero);
    if (slope == Slope::kExponential) return a * Exp(x - b);
    if (slope == Slope::kReciprocal) return IfEqual(x, zero, b, a / x);
    return a * IfAbove(x, zero, 1.0f, IfAbove(zero, x, -1.0f, x));
  }
};

template <typename Real>
void RunGradient(Slope slope, const ChannelBox& box) {
  if (slope == Slope::kConstant) return MapChannels<Real>(box, ConstantSlope{});
  MapChannels<Real>(box, VaryingSlope{slope});
}

template <typename Real>
constexpr ReduceKernels kKernels = {&RunFold<Real>, &RunGradient<Real>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(ReduceKernels)

}  // namespace dnnl_ops
