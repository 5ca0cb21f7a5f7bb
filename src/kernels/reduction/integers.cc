#include <limits>

#include "base/element_type.h"
#include "base/integer.h"
#include "kernels/load_element.h"
#include "kernels/reduction/kernels.h"

namespace dnnl_ops {
namespace {

template <typename T, typename Step>
void FoldWith(const ChannelBox& box, int64_t identity, const Step& step) {
  auto* totals = static_cast<int64_t*>(box.totals[0]);
  for (int64_t row = 0; row < box.outer; ++row) {
    for (int64_t channel = 0; channel < box.channels; ++channel) {
      const T* run = static_cast<const T*>(box.inputs[0]) + row * box.outer_stride +
                     channel * box.channel_stride;
      int64_t total = row == 0 ? identity : totals[channel];
      for (int64_t at = 0; at < box.inner; ++at) {
        total = static_cast<int64_t>(step(total, int64_t{LoadElement(run + at)}));
      }
      totals[channel] = total;
    }
  }
}

template <typename T>
void FoldAs(Fold fold, const ChannelBox& box) {
  using Limits = std::numeric_limits<int64_t>;
  if (fold == Fold::kMax) {
    return FoldWith<T>(box, Limits::min(), [](int64_t total, int64_t x) { return Max(total, x); });
  }
  if (fold == Fold::kMin) {
    return FoldWith<T>(box, Limits::max(), [](int64_t total, int64_t x) { return Min(total, x); });
  }
  if (fold == Fold::kProduct) {
    return FoldWith<T>(box, 1, [](uint64_t total, uint64_t x) { return total * x; });
  }
  FoldWith<T>(box, 0, [fold](uint64_t total, int64_t x) {
    const auto bits = static_cast<uint64_t>(x);
    if (fold == Fold::kSumOfSquares) return total + bits * bits;
    return fold == Fold::kSumOfMagnitudes && x < 0 ? total - bits : total + bits;
  });
}

}  // namespace

void FoldIntegers(Fold fold, const ChannelBox& box) {
  WithElementType(box.dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (std::is_integral_v<T>) FoldAs<T>(fold, box);
  });
}

}  // namespace dnnl_ops
