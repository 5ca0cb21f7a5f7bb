// Either direction takes two passes over a slab: one for two sums a channel, and one for the
// output.
//
// The variance is avg(d^2) - avg(d)^2 for d = x - centre, which is accurate while the centre is
// near the mean. The first try takes 0. A slab for which that proves too far is summed again about
// the means just found, and then avg(d) makes up for their rounding.
#include "primitive/norm/channel_norm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/element_type.h"
#include "kernels/norm/channel_norm.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/reduction/reduce.h"
#include "primitive/slabs.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

using Kernel = void (*)(const ChannelBox&);

const ChannelNormKernels& KernelsOf(const ChannelNorm& norm) {
  return GetKernels<ChannelNormKernels>(ComputeType(norm.dtype));
}

// What one element counts for in the averages of its group.
double ShareOf(const ChannelNorm& norm) {
  return 1 / static_cast<double>(norm.shape.rows() * norm.group);
}

// The numbers of one slab's channels. Each channel of a group has a copy of the group's.
template <typename Real>
class SlabTerms {
 public:
  SlabTerms(const ChannelNorm& norm, Slab& slab)
      : count(slab.channels()),
        centres(scratch.Take<Real>(count)),
        slopes(scratch.Take<Real>(count)),
        shifts(scratch.Take<Real>(count)),
        sums{scratch.Take<double>(count), scratch.Take<double>(count)},
        slab_(slab),
        group_(norm.group),
        first_(slab.sample() * norm.shape.axis + slab.first_channel()) {
    slab.box.terms[0] = centres;
    slab.box.terms[1] = slopes;
    slab.box.terms[2] = shifts;
    for (void*& totals : slab.box.totals) totals = scratch.Take<Real>(slab.parts() * count);
  }

  Real* Take() { return scratch.Take<Real>(count); }
  const Real* Parameter(const void* array) const {
    return static_cast<const Real*>(array) + slab_.first_channel();
  }

  void LoadStatistic(const void* array, Real* values) const {
    const Real* from = static_cast<const Real*>(array) + first_ / group_;
    if (group_ == 1) return static_cast<void>(std::copy_n(from, count, values));
    for (int64_t i = 0; i < count; i += group_) std::fill_n(values + i, group_, *from++);
  }
  void StoreStatistic(const Real* values, void* array) const {
    if (array == nullptr) return;
    Real* to = static_cast<Real*>(array) + first_ / group_;
    if (group_ == 1) return static_cast<void>(std::copy_n(values, count, to));
    for (int64_t i = 0; i < count; i += group_) *to++ = values[i];
  }
  // Where the slab starts in a (samples, channels) array.
  int64_t first() const { return first_; }

  // Leaves each channel's two totals in `sums`.
  void Sum(Kernel kernel) {
    slab_.Run(kernel);
    for (int which = 0; which < 2; ++which) {
      double* merged = sums[which];
      const Real* totals = static_cast<const Real*>(slab_.box.totals[which]);
      ForEach([=](int64_t i) { merged[i] = totals[i]; });
      for (int64_t part = 1; part < slab_.parts(); ++part) {
        totals += count;
        ForEach([=](int64_t i) { merged[i] += totals[i]; });
      }
    }
  }
  // Gives each channel the sums of its whole group.
  void JoinGroups() {
    for (double* values : sums) {
      for (int64_t i = 0; group_ > 1 && i < count; i += group_) {
        std::fill_n(values + i, group_, std::accumulate(values + i, values + i + group_, 0.0));
      }
    }
  }

  template <typename Body>
  void ForEach(const Body& body) const {
    const int64_t end = count;
#pragma omp simd
    for (int64_t i = 0; i < end; ++i) body(i);
  }

  Scratch scratch;
  const int64_t count;
  Real* const centres;
  Real* const slopes;
  Real* const shifts;
  double* const sums[2];

 private:
  Slab& slab_;
  int64_t group_;
  int64_t first_;
};

template <typename Real>
void Forward(const ChannelNorm& norm, const void* x, void* y, void* mean, void* variance,
             void* inverse) {
  const ChannelNormKernels& kernels = KernelsOf(norm);
  const double share = ShareOf(norm);
  // The variance's rounding error grows with offset^2 / variance. Many terms can bear more of that,
  // since the errors of their partial sums average out.
  const auto tolerated = static_cast<Real>(std::clamp(1 / (8 * std::sqrt(share)), 1.0, 16.0));
  ForEachSlab({norm.dtype, norm.samples, norm.shape, norm.group, 4, {x}, y}, [&](Slab& slab) {
    SlabTerms<Real> terms(norm, slab);
    Real* centres = terms.centres;
    Real* offsets = terms.Take();  // Of the means from the centres.
    Real* variances = terms.Take();
    const auto measure = [&] {
      terms.Sum(kernels.sum_moments);
      terms.JoinGroups();
      terms.ForEach([=, first = terms.sums[0], second = terms.sums[1]](int64_t i) {
        const double offset = first[i] * share;
        offsets[i] = static_cast<Real>(offset);
        variances[i] = static_cast<Real>(second[i] * share - offset * offset);
      });
    };
    std::fill_n(centres, terms.count, 0);
    measure();
    bool accurate = true;
    for (int64_t i = 0; i < terms.count; ++i) {
      const bool near = offsets[i] * offsets[i] <= tolerated * variances[i];
      if ((near && std::isfinite(variances[i])) || !std::isfinite(offsets[i])) continue;
      centres[i] = offsets[i];
      accurate = false;
    }
    if (!accurate) {
      measure();
      terms.ForEach([=](int64_t i) { variances[i] = std::max<Real>(variances[i], 0); });
    }

    Real* inverses = terms.Take();
    Real* means = terms.Take();
    kernels.slopes(terms.count, norm.eps, variances, terms.Parameter(norm.gamma), inverses,
                   terms.slopes);
    terms.ForEach([=, beta = terms.Parameter(norm.beta), slopes = terms.slopes,
                   shifts = terms.shifts](int64_t i) {
      means[i] = centres[i] + offsets[i];
      shifts[i] = beta[i] - offsets[i] * slopes[i];
    });
    terms.StoreStatistic(means, mean);
    terms.StoreStatistic(variances, variance);
    terms.StoreStatistic(inverses, inverse);
    if (y != nullptr) slab.Rerun(kernels.normalise);
  });
}

// dgamma and dbeta are (samples, channels) here.
template <typename Real>
void Backward(const ChannelNorm& norm, bool fixed, const void* dy, const void* x, const void* mean,
              const void* inverse, void* dx, void* dgamma, void* dbeta) {
  const ChannelNormKernels& kernels = KernelsOf(norm);
  ForEachSlab({norm.dtype, norm.samples, norm.shape, norm.group, 6, {x, dy}, dx}, [&](Slab& slab) {
    SlabTerms<Real> terms(norm, slab);
    const Real* gamma = terms.Parameter(norm.gamma);
    Real* inverses = terms.Take();
    Real* gains = terms.Take();
    double* sums = terms.sums[0];
    double* dots = terms.sums[1];
    terms.LoadStatistic(mean, terms.centres);
    terms.LoadStatistic(inverse, inverses);
    terms.ForEach([=](int64_t i) { gains[i] = gamma[i] * inverses[i]; });
    if (!fixed || dgamma != nullptr || dbeta != nullptr) terms.Sum(kernels.sum_gradients);
    if (dgamma != nullptr) {
      terms.ForEach([=, to = static_cast<Real*>(dgamma) + terms.first()](int64_t i) {
        to[i] = static_cast<Real>(dots[i] * inverses[i]);
      });
    }
    if (dbeta != nullptr) {
      terms.ForEach([=, to = static_cast<Real*>(dbeta) + terms.first()](int64_t i) {
        to[i] = static_cast<Real>(sums[i]);
      });
    }
    if (dx == nullptr) return;

    if (fixed) {
      std::fill_n(terms.shifts, terms.count, 0);
      slab.box.inputs[0] = slab.box.inputs[1];
      slab.box.terms[0] = terms.shifts;
      slab.box.terms[1] = gains;
      return slab.Rerun(kernels.normalise);
    }
    terms.ForEach([=, share = ShareOf(norm)](int64_t i) {
      const double weight = gains[i] * -share;
      sums[i] *= weight;
      dots[i] *= weight;
    });
    terms.JoinGroups();
    terms.ForEach([=, slopes = terms.slopes, shifts = terms.shifts](int64_t i) {
      shifts[i] = static_cast<Real>(sums[i]);
      slopes[i] = static_cast<Real>(dots[i] * inverses[i] * inverses[i]);
    });
    slab.box.terms[3] = gains;
    slab.Rerun(kernels.gradient);
  });
}

}  // namespace

void RunChannelNorm(const ChannelNorm& norm, const void* x, void* y, void* mean, void* variance,
                    void* inverse) {
  (norm.dtype == kFloat64 ? Forward<double> : Forward<float>)(norm, x, y, mean, variance, inverse);
}

void RunFixedChannelNorm(const ChannelNorm& norm, const void* x, const void* mean,
                         const void* variance, void* y, void* inverse) {
  const ChannelNormKernels& kernels = KernelsOf(norm);
  const int64_t channels = norm.shape.axis;
  const int64_t bytes = channels * ElementBytes(ComputeType(norm.dtype));
  // Few rows would be split by channel, where each core prefetches the lines that another writes.
  const bool by_rows = y != nullptr && norm.shape.inner == 1 && norm.shape.outer <= 256;
  const int64_t cycles = by_rows ? KernelCycles(TotalType(norm.dtype), norm.shape.size(), 2) : 0;
  // An empty batch still has inverses.
  ParallelFor(Max(1, norm.shape.outer), cycles, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    void* slopes = scratch.TakeBytes(bytes);
    kernels.slopes(channels, norm.eps, variance, norm.gamma,
                   inverse != nullptr && begin == 0 ? inverse : scratch.TakeBytes(bytes), slopes);
    if (y == nullptr) return;
    // Nothing is read twice, so one slab serves.
    const AxisShape shape = {end - begin, channels, norm.shape.inner};
    const int64_t offset = begin * channels * shape.inner * ElementBytes(norm.dtype);
    Slab slab({norm.dtype, 1, shape, 1, 2, {Advance(x, offset)}, Advance(y, offset)}, 0,
              {0, channels});
    slab.box.terms[0] = mean;
    slab.box.terms[1] = slopes;
    slab.box.terms[2] = norm.beta;
    slab.Run(kernels.normalise);
  });
}

void RunChannelNormBackward(const ChannelNorm& norm, bool fixed, const void* dy, const void* x,
                            const void* mean, const void* inverse, void* dx, void* dgamma,
                            void* dbeta) {
  const auto backward = norm.dtype == kFloat64 ? Backward<double> : Backward<float>;
  if (norm.samples == 1) return backward(norm, fixed, dy, x, mean, inverse, dx, dgamma, dbeta);

  const int type = ComputeType(norm.dtype);
  Scratch scratch;
  const auto by_sample = [&](void* gradient) {
    const int64_t bytes = norm.samples * norm.shape.axis * ElementBytes(type);
    return gradient != nullptr ? scratch.TakeBytes(bytes) : nullptr;
  };
  void* dgammas = by_sample(dgamma);
  void* dbetas = by_sample(dbeta);
  backward(norm, fixed, dy, x, mean, inverse, dx, dgammas, dbetas);
  ReducedShape shape;
  shape.Append(norm.samples, true);
  shape.Append(norm.shape.axis, false);
  if (dgamma != nullptr) RunReduce(Reduction::kSum, shape, type, dgammas, type, dgamma);
  if (dbeta != nullptr) RunReduce(Reduction::kSum, shape, type, dbetas, type, dbeta);
}

}  // namespace dnnl_ops
