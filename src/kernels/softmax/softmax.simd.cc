// Softmax in three passes over a group of rows, of which only the first leaves the cache: maximum,
// exponentials and their sum, output. Each exponential is computed once, and the pass that computes
// them, which leaves the memory system idle, fetches the next group.
#include <limits>

#include "kernels/math/elementary.h"
#include "kernels/rows/groups.h"
#include "kernels/softmax/kernels.h"

namespace dnnl_ops {
namespace simd {
namespace {

constexpr double kLog2OfE = 1.4426950408889634;

// ln(total), where `lesser` is the total without the 1 of each largest element. A total below 2 has
// one such element, whose 1 swallows terms below epsilon. They are all that the logarithm of a
// confident prediction consists of, so the quotient puts them back.
template <typename Stat>
DNNL_OPS_INLINE Stat LogOfTotal(const Stat& total, const Stat& lesser) {
  const Stat lost = (lesser - (total - Stat(1))) / total;
  return Log(total) + IfAbove(Stat(0.5f), Abs(total - Stat(1)), lost, Stat(0));
}

template <bool kLog, typename T>
void ForwardAs(const RowBlock& block, bool zero_masked_rows, T scale, T binary_scale) {
  // A row of -inf gets exponentials of 0 if its top is finite, and NaN otherwise.
  constexpr T kLowest = std::numeric_limits<T>::lowest();
  const T least_top = zero_masked_rows ? kLowest : -kInfinity;
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    const auto top = group.Spread(
        Maximum(least_top, group.Largest([](auto at) DNNL_OPS_ALWAYS { return at.Read(0); })));
    const auto sums =
        group.Sums([&](auto at, auto& sum, [[maybe_unused]] auto& lesser) DNNL_OPS_ALWAYS {
          at.PrefetchInput(0);
          at.PrefetchOutput();
          const auto distance = at.Reread(0) - top;
          const auto power = Exp2(distance * binary_scale);
          if (!kLog) at.Park(power);
          const auto kept = at.Keep(power, 0);
          sum = sum + kept;
          if constexpr (kLog)
            lesser = lesser + IfAbove(decltype(kept)(0), distance, kept, decltype(kept)(0));
        });
    if constexpr (kLog) {
      const auto shift = group.Spread(-LogOfTotal(sums.first, sums.second));
      group.ForEach([&](auto at)
                        DNNL_OPS_ALWAYS { at.Write(Fma(at.Reread(0) - top, scale, shift)); });
    } else {
      // Any other row has a sum of at least 1.
      const auto factor = group.Spread(T{1} / Maximum(T{0.5}, sums.first));
      group.ForEach([&](auto at) DNNL_OPS_ALWAYS { at.Write(at.Parked() * factor); });
    }
  });
}

template <typename T>
void Forward(const RowBlock& block, bool log, bool zero_masked_rows, double scale) {
  (log ? ForwardAs<true, T> : ForwardAs<false, T>)(block, zero_masked_rows, scale,
                                                   scale * kLog2OfE);
}

constexpr int kDy = 0, kY = 1;

template <typename T>
void SoftmaxBackward(const RowBlock& block, T scale) {
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    const auto sums = group.Sums([](auto at, auto& sum, auto&) DNNL_OPS_ALWAYS {
      at.PrefetchOutput();
      sum = Fma(at.Read(kDy), at.Read(kY), sum);
    });
    const auto dot = group.Spread(sums.first);
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchInput(kDy);
      at.PrefetchInput(kY);
      at.Write((at.Reread(kDy) - dot) * at.Reread(kY) * scale);
    });
  });
}

template <typename T>
void LogSoftmaxBackward(const RowBlock& block, T scale) {
  ForEachGroup<T>(block, [=](const auto& group) DNNL_OPS_ALWAYS {
    const auto sums =
        group.Sums([](auto at, auto& sum, auto&) DNNL_OPS_ALWAYS { sum = sum + at.Read(kDy); });
    const auto minus_total = group.Spread(-sums.first);
    group.ForEach([&](auto at) DNNL_OPS_ALWAYS {
      at.PrefetchInput(kDy);
      at.PrefetchInput(kY);
      at.Write(Fma(Exp(at.Read(kY)), minus_total, at.Reread(kDy)) * scale);
    });
  });
}

template <typename T>
void Backward(const RowBlock& block, bool log, double scale) {
  (log ? LogSoftmaxBackward<T> : SoftmaxBackward<T>)(block, scale);
}

// These loops are simple enough to leave to the compiler's vectoriser.
template <typename T>
void Mask(int64_t axis, int64_t inner, const int64_t* lengths, const void* src, double factor,
          double fill, void* dst) {
  const T* from = static_cast<const T*>(src);
  T* to = static_cast<T*>(dst);
  const int64_t end = inner == 1 && lengths != nullptr ? Clamp(lengths[0], 0, axis) : axis * inner;
  for (int64_t i = 0; i < end; ++i) to[i] = from[i] * static_cast<T>(factor);
  for (int64_t i = end; i < axis * inner; ++i) to[i] = static_cast<T>(fill);
  if (inner == 1 || lengths == nullptr) return;
  for (int64_t position = 0; position < axis; ++position, to += inner) {
    for (int64_t row = 0; row < inner; ++row) {
      const T kept = to[row];
      to[row] = position < lengths[row] ? kept : static_cast<T>(fill);
    }
  }
}

template <typename T>
constexpr SoftmaxKernels kKernels = {&Forward<T>, &Backward<T>, &Mask<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(SoftmaxKernels)

}  // namespace dnnl_ops
