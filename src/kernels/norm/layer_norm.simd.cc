// Layer and RMS norm in two passes over a group of rows, of which only the first leaves the cache.
//
// The variance is avg(d^2) - avg(d)^2 for d = x - pivot, which is accurate so long as the pivot is
// within a standard deviation of the mean. The first try takes 0. A row for which that proves too
// far is summed again about the mean just found, and then avg(d) makes up for that mean's rounding.
#include "kernels/norm/layer_norm.h"
#include "kernels/rows/groups.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <typename Stat>
struct Moments {
  Stat offset;  // Of the mean from the pivot.
  Stat variance;
};

// `deviation(at)` is x - pivot.
template <typename Group, typename T, typename Deviation>
DNNL_OPS_INLINE Moments<typename Group::Stat> Measure(const Group& group, T share,
                                                      const Deviation& deviation) {
  const auto sums = group.Sums([&](auto at, auto& sum, auto& squares) DNNL_OPS_ALWAYS {
    const auto d = deviation(at);
    sum = sum + d;
    squares = Fma(d, d, squares);
  });
  const auto offset = sums.first * share;
  return {offset, Fma(-offset, offset, sums.second * share)};
}

// Saves the spread, and returns what scales the rows.
template <typename T, typename Group>
DNNL_OPS_INLINE typename Group::Stat Factor(const Group& group, const RowNorm& norm,
                                            const typename Group::Stat& variance, void* spread) {
  const auto root = Sqrt(variance + static_cast<T>(norm.eps));
  const auto factor = T{1} / root;
  if (spread != nullptr) group.StoreStat(static_cast<T*>(spread), norm.inverse ? factor : root);
  return factor;
}

template <typename T>
void ForwardUncentred(const RowBlock& block, const RowNorm& norm, void* spread) {
  // What is fetched for a longer row leaves the first-level cache again before its use.
  const bool prefetches = block.inner > 1 || block.axis <= 2048;
  const T share = T{1} / static_cast<T>(block.axis);
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    const auto sums = group.Sums([&](auto at, auto& squares, auto&) DNNL_OPS_ALWAYS {
      if (prefetches) at.PrefetchOutput();
      const auto x = at.Read(0);
      squares = Fma(x, x, squares);
    });
    const auto factors = group.Spread(Factor<T>(group, norm, sums.first * share, spread));
    if (group.output == nullptr) return;
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      if (prefetches) at.PrefetchInput(0);
      at.Write(at.Reread(0) * factors * at.Parameter(static_cast<const T*>(norm.gamma)));
    });
  });
}

template <typename T>
void Forward(const RowBlock& block, const RowNorm& norm, void* mean, void* spread) {
  if (!norm.centred) return ForwardUncentred<T>(block, norm, spread);
  const T share = T{1} / static_cast<T>(block.axis);
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    auto moments = Measure(group, share, [](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchOutput();
      return at.Read(0);
    });
    using Stat = decltype(moments.offset);
    Stat pivot = T{0};
    // Positive where the pivot was good, and NaN where the squares overflowed. The constant lets
    // rows of zeros pass.
    const Stat margin = Fma(-moments.offset, moments.offset, moments.variance) +
                        (moments.variance - moments.variance) + T{0x1p-120};
    if (!AllAbove(margin, T{0})) {
      const Stat finite_mean = IfAbove(T{kInfinity}, Abs(moments.offset), moments.offset, T{0});
      pivot = IfAbove(margin, T{0}, T{0}, finite_mean);
      const auto pivots = group.Spread(pivot);
      moments = Measure(group, share,
                        [&](auto at) DNNL_OPS_ALWAYS { return at.Keep(at.Reread(0) - pivots, 0); });
    }
    const Stat factor = Factor<T>(group, norm, Maximum(T{0}, moments.variance), spread);
    if (mean != nullptr) group.StoreStat(static_cast<T*>(mean), pivot + moments.offset);
    if (group.output == nullptr) return;

    const auto pivots = group.Spread(pivot);
    const auto offsets = group.Spread(moments.offset);
    const auto factors = group.Spread(factor);
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchInput(0);
      at.Write(Fma((at.Reread(0) - pivots - offsets) * factors,
                   at.Parameter(static_cast<const T*>(norm.gamma)),
                   at.Parameter(static_cast<const T*>(norm.beta))));
    });
  });
}

template <typename T>
void Backward(const RowBlock& block, const RowNorm& norm, const void* mean, const void* spread,
              void* dgamma, void* dbeta) {
  constexpr int kDy = 0, kX = 1;
  const T share = T{1} / static_cast<T>(block.axis);
  const T* scales = static_cast<const T*>(norm.gamma);
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    using Stat = decltype(group.LoadStat(scales));
    const Stat saved = group.LoadStat(static_cast<const T*>(spread));
    const Stat factor = norm.inverse ? saved : T{1} / saved;
    const auto means =
        group.Spread(norm.centred ? group.LoadStat(static_cast<const T*>(mean)) : Stat(T{0}));
    const auto factors = group.Spread(factor);
    const auto sums = group.Sums([&](auto at, auto& sum, auto& dot) DNNL_OPS_ALWAYS {
      at.PrefetchOutput();
      const auto dy = at.Read(kDy);
      const auto product = at.Keep((at.Read(kX) - means) * factors * dy, 0);
      const auto scale = at.Parameter(scales);
      at.AddTo(static_cast<T*>(dgamma), product);
      if (norm.centred) at.AddTo(static_cast<T*>(dbeta), dy);
      sum = Fma(dy, scale, sum);
      dot = Fma(product, scale, dot);
    });
    if (group.output == nullptr) return;

    const auto shifts = group.Spread(norm.centred ? sums.first * -share : Stat(T{0}));
    const auto slopes = group.Spread(sums.second * -share * factor);
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchInput(kDy);
      at.PrefetchInput(kX);
      const auto centred = Fma(at.Reread(kDy), at.Parameter(scales), shifts);
      at.Write(Fma(at.Reread(kX) - means, slopes, centred) * factors);
    });
  });
}

template <typename T>
constexpr LayerNormKernels kKernels = {&Forward<T>, &Backward<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(LayerNormKernels)

}  // namespace dnnl_ops
