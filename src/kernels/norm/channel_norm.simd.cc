// x loses its centre before it is scaled. Folding the centre into the shift would save a
// subtraction, and cancel digits wherever the mean is far from 0.
#include "kernels/norm/channel_norm.h"
#include "kernels/channel/walk.h"

namespace dnnl_ops {
namespace simd {
namespace {

enum Input { kX, kDy };
enum Term { kCentre, kSlope, kShift, kGain };

template <bool kBackward>
struct Sums : Summation {
  static constexpr int kInputs = kBackward ? 2 : 1, kTerms = 1, kTotals = 2;

  template <typename Value>
  DNNL_OPS_INLINE void Step(const Value* inputs, const Value* terms, Value* totals) {
    const Value d = inputs[kX] - terms[kCentre];
    const Value weight = kBackward ? inputs[kInputs - 1] : d;
    totals[0] = totals[0] + weight;
    totals[1] = Fma(weight, d, totals[1]);
  }
};

template <bool kBackward>
struct Affine {
  static constexpr int kInputs = kBackward ? 2 : 1, kTerms = kBackward ? 4 : 3;

  template <typename Value>
  DNNL_OPS_INLINE Value Map(const Value* inputs, const Value* terms) {
    const Value line = Fma(inputs[kX] - terms[kCentre], terms[kSlope], terms[kShift]);
    if constexpr (kBackward) return Fma(inputs[kDy], terms[kGain], line);
    return line;
  }
};

template <typename Real, typename Formula>
void Map(const ChannelBox& box) {
  MapChannels<Real>(box, Formula{});
}

template <typename Real>
void Slopes(int64_t count, double eps, const void* variances, const void* gamma, void* inverses,
            void* slopes) {
  ForEachSpan<Real>(kFloat32, count, [&](auto span, int64_t at) DNNL_OPS_ALWAYS {
    const auto variance = span.Read(static_cast<const Real*>(variances) + at);
    const auto inverse = Real{1} / Sqrt(variance + static_cast<Real>(eps));
    span.Write(static_cast<Real*>(inverses) + at, inverse);
    span.Write(static_cast<Real*>(slopes) + at,
               inverse * span.Read(static_cast<const Real*>(gamma) + at));
  });
}

template <typename Real>
constexpr ChannelNormKernels kKernels = {&FoldChannels<Real, Sums<false>>,
                                         &FoldChannels<Real, Sums<true>>, &Map<Real, Affine<false>>,
                                         &Map<Real, Affine<true>>, &Slopes<Real>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(ChannelNormKernels)

}  // namespace dnnl_ops
