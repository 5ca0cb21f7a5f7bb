#include <algorithm>

#include "base/element_type.h"
#include "kernels/reduction/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"
#include "primitive/reduction/reduce.h"
#include "primitive/slabs.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

Slope SlopeOf(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kMean:
      return Slope::kConstant;
    case Reduction::kProduct:
      return Slope::kReciprocal;
    case Reduction::kMax:
    case Reduction::kMin:
      return Slope::kMatch;
    case Reduction::kSumOfMagnitudes:
      return Slope::kSign;
    case Reduction::kLogSumExp:
      return Slope::kExponential;
    default:
      return Slope::kLinear;
  }
}

// A product's gradient at a factor of 0 is the product of the others, which y no longer tells.
template <typename Real>
const Real* GradientsAtZeros(const ReducedShape& shape, int dtype, const Real* dy, const void* x,
                             Scratch& scratch) {
  constexpr int kType = TypeFlagOf<Real>();
  const int64_t size = shape.results() * shape.terms();
  Real* gradients = scratch.Take<Real>(shape.results());
  Real* zeros = scratch.Take<Real>(shape.results());
  Real* values = scratch.Take<Real>(size);
  const auto reduce = [&](Reduction reduction, Real* results, const auto& map) {
    RunCast(dtype, x, kType, values, size);
    std::transform(values, values + size, values, map);
    RunReduce(reduction, shape, kType, values, kType, results);
  };
  reduce(Reduction::kSum, zeros, [](Real value) { return value == 0; });
  reduce(Reduction::kProduct, gradients, [](Real value) { return value == 0 ? 1 : value; });
  for (int64_t i = 0; i < shape.results(); ++i) gradients[i] *= zeros[i] == 1 ? dy[i] : 0;
  return gradients;
}

template <typename Real>
void Backward(Reduction reduction, const ReducedShape& shape, int dtype, const Real* dy,
              const void* x, const Real* y, void* dx) {
  const int64_t count = shape.results();
  Scratch scratch;
  // The terms of the Slope.
  const Real* a = dy;
  const Real* b = y;
  const auto set_a = [&](const auto& formula) {
    Real* values = scratch.Take<Real>(count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = formula(i);
    a = values;
  };
  if (reduction == Reduction::kMean) {
    set_a([&](int64_t i) { return dy[i] / static_cast<Real>(shape.terms()); });
  } else if (reduction == Reduction::kSumOfSquares) {
    set_a([&](int64_t i) { return 2 * dy[i]; });
  } else if (reduction == Reduction::kEuclideanNorm) {
    set_a([&](int64_t i) { return y[i] == 0 ? 0 : dy[i] / y[i]; });
  } else if (reduction == Reduction::kProduct) {
    set_a([&](int64_t i) { return dy[i] * y[i]; });
    if (std::count(y, y + count, 0) > 0) b = GradientsAtZeros(shape, dtype, dy, x, scratch);
  }

  const Slope slope = SlopeOf(reduction);
  const ReduceKernels& kernels = GetKernels<ReduceKernels>(ComputeType(dtype));
  ReducedShape samples = shape;
  const AxisShape sample = samples.PopSample();
  ForEachSlab({dtype, samples.results() * samples.terms(), sample, 1, 2, {x}, dx}, [&](Slab& slab) {
    const int64_t first = samples.ResultOf(slab.sample()) * sample.axis + slab.first_channel();
    slab.box.terms[0] = a + first;
    if (slope != Slope::kConstant) slab.box.terms[1] = b + first;
    slab.Run([&](const ChannelBox& box) { kernels.gradient(slope, box); });
  });
}

}  // namespace

void RunReduceBackward(Reduction reduction, const ReducedShape& shape, int dtype, const void* dy,
                       const void* x, const void* y, void* dx) {
  if (shape.results() == 0 || shape.terms() == 0) return;
  WithFloatType(ComputeType(dtype), [&](auto type) {
    using Real = decltype(type);
    Backward(reduction, shape, dtype, static_cast<const Real*>(dy), x, static_cast<const Real*>(y),
             dx);
  });
}

}  // namespace dnnl_ops
