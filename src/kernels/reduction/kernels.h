// Reductions of each channel of a ChannelBox. Floats give totals in float32 or float64, and
// integers in int64.
#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/channel/box.h"

namespace dnnl_ops {

enum class Fold {
  kSum,
  kSumOfMagnitudes,
  kSumOfSquares,
  kSumOfExponentials,        // Of x - terms[0], for floats.
  kSumOfLesserExponentials,  // The same, of the x that are below terms[0].
  kProduct,
  kMax,  // NaN wins, here and in kMin.
  kMin,
};

// dx, from x and the terms a and b.
enum class Slope {
  kConstant,     // a, without x
  kSign,         // a * sign(x)
  kLinear,       // a * x
  kExponential,  // a * exp(x - b)
  kReciprocal,   // x == 0 ? b : a / x
  kMatch,        // x == b ? a : 0
};

struct ReduceKernels {
  static constexpr const char* kName = "reduce";
  template <Isa>
  static const ReduceKernels& For();
  static const ReduceKernels& Float64();

  void (*fold)(Fold fold, const ChannelBox& box);
  void (*gradient)(Slope slope, const ChannelBox& box);
};

// Sums and products wrap.
void FoldIntegers(Fold fold, const ChannelBox& box);

}  // namespace dnnl_ops
