// Each pass folds the innermost axes, of which up to two are reduced ones. Few shapes need another.
#include "primitive/reduction/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/axes.h"
#include "base/element_type.h"
#include "kernels/reduction/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"
#include "primitive/slabs.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

Fold FoldOf(Reduction reduction) {
  switch (reduction) {
    case Reduction::kProduct:
      return Fold::kProduct;
    case Reduction::kMax:
      return Fold::kMax;
    case Reduction::kMin:
      return Fold::kMin;
    case Reduction::kSumOfMagnitudes:
      return Fold::kSumOfMagnitudes;
    case Reduction::kSumOfSquares:
    case Reduction::kEuclideanNorm:
      return Fold::kSumOfSquares;
    case Reduction::kLogSumExp:
      return Fold::kSumOfExponentials;
    default:
      return Fold::kSum;
  }
}

// What joins a fold's partial totals.
Fold MergerOf(Fold fold) {
  return fold == Fold::kProduct || fold == Fold::kMax || fold == Fold::kMin ? fold : Fold::kSum;
}

using FoldKernel = void (*)(Fold, const ChannelBox&);

void FoldSlab(FoldKernel kernel, Fold fold, Slab& slab, void* totals) {
  const auto run = [&](void* to) {
    slab.box.totals[0] = to;
    slab.Run([&](const ChannelBox& box) { kernel(fold, box); });
  };
  if (slab.parts() == 1) return run(totals);
  const int type = TotalType(slab.box.dtype);
  Scratch scratch;
  void* partial = scratch.TakeBytes(slab.parts() * slab.channels() * ElementBytes(type));
  run(partial);
  const SlabJob merge{type, 1, {slab.parts(), slab.channels(), 1}, 1, 0, {partial}, nullptr};
  Slab parts(merge, 0, {0, slab.channels()});
  FoldSlab(kernel, MergerOf(fold), parts, totals);
}

template <typename Real>
void LogSumExpOfSlab(FoldKernel kernel, Slab& slab, Real* totals) {
  Scratch scratch;
  Real* maxima = scratch.Take<Real>(slab.channels());
  FoldSlab(kernel, Fold::kMax, slab, maxima);
  slab.box.terms[0] = maxima;
  FoldSlab(kernel, Fold::kSumOfExponentials, slab, totals);
  // A result near 0 consists of the digits that its total lost when the maximum's 1 was added, so
  // the other terms are then summed again without it.
  constexpr Real kNear = 0.0625;
  Real* lesser = nullptr;
  for (int64_t i = 0; i < slab.channels(); ++i) {
    if (!std::isfinite(maxima[i])) {
      totals[i] = maxima[i];
    } else if (std::abs(maxima[i]) >= kNear || totals[i] >= 1 + kNear) {
      totals[i] = maxima[i] + std::log(totals[i]);
    } else {
      if (lesser == nullptr) {
        lesser = scratch.Take<Real>(slab.channels());
        FoldSlab(kernel, Fold::kSumOfLesserExponentials, slab, lesser);
      }
      totals[i] = maxima[i] + std::log1p(lesser[i]);
    }
  }
}

// Turns totals into results, in the worker whose cache holds them.
using Finish = FunctionRef<void(void* totals, int64_t count)>;
constexpr auto kLeaveTotals = [](void* /*totals*/, int64_t /*count*/) {};

// Gives (samples, channels) totals.
void RunPass(Fold fold, int64_t samples, const AxisShape& shape, int dtype, const void* src,
             void* totals, Finish finish) {
  const int type = TotalType(dtype);
  const FoldKernel kernel = type == kInt64 ? FoldIntegers : GetKernels<ReduceKernels>(type).fold;
  const bool exponential = fold == Fold::kSumOfExponentials;
  ForEachSlab({dtype, samples, shape, 1, exponential ? 8 : 1, {src}, nullptr}, [&](Slab& slab) {
    void* to =
        Advance(totals, (slab.sample() * shape.axis + slab.first_channel()) * ElementBytes(type));
    if (!exponential) {
      FoldSlab(kernel, fold, slab, to);
    } else if (type == kFloat32) {
      LogSumExpOfSlab(kernel, slab, static_cast<float*>(to));
    } else {
      LogSumExpOfSlab(kernel, slab, static_cast<double*>(to));
    }
    finish(to, slab.channels());
  });
}

void RunPasses(Fold fold, ReducedShape shape, int dtype, const void* src, void* totals,
               Finish finish) {
  const AxisShape sample = shape.PopSample();
  const int64_t samples = shape.results() * shape.terms();
  if (shape.terms() == 1) return RunPass(fold, samples, sample, dtype, src, totals, finish);
  Scratch scratch;
  void* partial = scratch.TakeBytes(samples * sample.axis * ElementBytes(TotalType(dtype)));
  RunPass(fold, samples, sample, dtype, src, partial, kLeaveTotals);
  shape.Append(sample.axis, false);
  RunPasses(fold == Fold::kSumOfExponentials ? fold : MergerOf(fold), shape, TotalType(dtype),
            partial, totals, finish);
}

template <typename T>
T Identity(Fold fold) {
  using Limits = std::numeric_limits<T>;
  if (fold == Fold::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (fold != Fold::kMax && fold != Fold::kSumOfExponentials) return fold == Fold::kProduct;
  if constexpr (Limits::has_infinity) return -Limits::infinity();
  return Limits::min();
}

// Turns sums of int64 terms, which may have wrapped, into their true means. A mean in float64 comes
// close, and what it misses is small enough to be read from the wrapped sum.
void DivideWrappedSums(const ReducedShape& shape, const void* src, int64_t* sums) {
  const int64_t terms = shape.terms();
  Scratch scratch;
  auto* rounded = scratch.Take<double>(shape.results() * terms);
  auto* estimates = scratch.Take<double>(shape.results());
  RunCast(kInt64, src, kFloat64, rounded, shape.results() * terms);
  RunPasses(Fold::kSum, shape, kFloat64, rounded, estimates, kLeaveTotals);
  for (int64_t i = 0; i < shape.results(); ++i) {
    const auto near = Saturate<int64_t>(estimates[i] / static_cast<double>(terms));
    const auto missed =
        static_cast<int64_t>(static_cast<uint64_t>(sums[i]) - static_cast<uint64_t>(near) * terms);
    const int64_t mean = near + missed / terms;
    const int64_t rest = missed % terms;
    // The fraction is dropped toward zero.
    sums[i] = mean + (mean < 0 && rest > 0 ? 1 : 0) - (mean > 0 && rest < 0 ? 1 : 0);
  }
}

// Reduces in Total, and then gives the results the type Result.
template <typename Total, typename Result>
void Reduce(Reduction reduction, const ReducedShape& shape, int dtype, const void* src,
            int dst_dtype, void* dst) {
  const int64_t count = shape.results();
  const Fold fold = FoldOf(reduction);
  Scratch scratch;
  Total* totals =
      dst_dtype == TotalType(dtype) ? static_cast<Total*>(dst) : scratch.Take<Total>(count);
  const bool averages = reduction == Reduction::kMean && (shape.terms() > 0 || IsFloat(dtype));
  constexpr bool kMayWrap = std::is_same_v<Result, int64_t>;
  const auto divide = [&](void* some, int64_t size) {
    if (!averages || kMayWrap) return;
    const auto terms = static_cast<Total>(shape.terms());
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) static_cast<Total*>(some)[i] /= terms;
  };
  if (shape.terms() == 0) {
    std::fill_n(totals, count, Identity<Result>(fold));
    divide(totals, count);
  } else {
    RunPasses(fold, shape, dtype, src, totals, divide);
  }
  if constexpr (kMayWrap) {
    if (averages) DivideWrappedSums(shape, src, totals);
  }
  if constexpr (std::is_integral_v<Total>) {
    if (totals != dst) std::copy_n(totals, count, static_cast<Result*>(dst));
  } else {
    if (reduction == Reduction::kEuclideanNorm) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) totals[i] = std::sqrt(totals[i]);
    }
    if (totals != dst) RunCast(TotalType(dtype), totals, dst_dtype, dst, count);
  }
}

}  // namespace

void ReducedShape::Append(int64_t size, bool reduced) {
  (reduced ? terms_ : results_) *= size;
  if (size == 1) return;
  if (rank_ > 0 && reduced_[rank_ - 1] == reduced) {
    sizes_[rank_ - 1] *= size;
  } else {
    sizes_[rank_] = size;
    reduced_[rank_++] = reduced;
  }
}

int64_t ReducedShape::PopIf(bool reduced) {
  if (rank_ == 0 || reduced_[rank_ - 1] != reduced) return 1;
  const int64_t size = sizes_[--rank_];
  (reduced ? terms_ : results_) /= size;
  return size;
}

AxisShape ReducedShape::PopSample() {
  const int64_t inner = PopIf(true);
  const int64_t channels = PopIf(false);
  return {PopIf(true), channels, inner};
}

int64_t ReducedShape::ResultOf(int64_t position) const {
  if (terms_ == 1) return position;
  int64_t result = 0;
  for (int64_t axis = rank_ - 1, stride = 1; axis >= 0; position /= sizes_[axis--]) {
    if (reduced_[axis]) continue;
    result += position % sizes_[axis] * stride;
    stride *= sizes_[axis];
  }
  return result;
}

void RunReduce(Reduction reduction, const ReducedShape& shape, int dtype, const void* src,
               int dst_dtype, void* dst) {
  if (shape.results() == 0) return;
  WithElementType(ComputeType(dtype), [&](auto type) {
    using T = decltype(type);
    if constexpr (std::is_arithmetic_v<T>) {
      using Total = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
      Reduce<Total, T>(reduction, shape, dtype, src, dst_dtype, dst);
    }
  });
}

void RunReduceSum(int dtype, const void* src, const Layout& src_layout, int dst_dtype, void* dst,
                  const TShape& dst_shape) {
  const TShape& sizes = src_layout.shape();
  const int missing = sizes.ndim() - dst_shape.ndim();
  ReducedShape shape;
  for (const dim_t entry : StorageOrder(src_layout)) {
    const auto axis = static_cast<int>(entry);
    shape.Append(sizes[axis], axis < missing || dst_shape[axis - missing] == 1);
  }
  RunReduce(Reduction::kSum, shape, dtype, src, dst_dtype, dst);
}

}  // namespace dnnl_ops
