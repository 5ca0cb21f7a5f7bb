#include "primitive/elementwise/random.h"

#include "kernels/elementwise/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

// Output `index` of the SplitMix64 generator.
uint64_t SplitMix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

enum class Distribution { kUniform, kNormal };

// Stores transform(u) for draws u from `distribution`, as floats or doubles.
template <typename Transform>
void Draw(Distribution distribution, int dtype, uint64_t seed, void* dst, int64_t count,
          const Transform& transform) {
  constexpr int64_t kPerKey = 4096;
  static_assert(kPerKey % RandomKernels::kNormalGroup == 0);
  const RandomKernels& random = GetKernels<RandomKernels>();
  const auto draw = distribution == Distribution::kNormal ? random.normal : random.uniform;
  const CastKernels& cast = GetKernels<CastKernels>();
  ParallelFor(CeilDiv(count, kPerKey), count, [&](int64_t begin, int64_t end) {
    float draws[kPerKey];
    for (int64_t part = begin; part < end; ++part) {
      const int64_t size = Min(kPerKey, count - part * kPerKey);
      void* target = Advance(dst, part * kPerKey * ElementBytes(dtype));
      draw(SplitMix(seed, part), draws, size);
      const auto transform_to = [&](auto* values) {
        using Real = std::remove_pointer_t<decltype(values)>;
#pragma omp simd
        for (int64_t i = 0; i < size; ++i) values[i] = transform(Real{draws[i]});
      };
      if (dtype == kFloat64) {
        transform_to(static_cast<double*>(target));
      } else {
        transform_to(draws);
        CastPart(cast, kFloat32, draws, dtype, target, size);
      }
    }
  });
}

}  // namespace

void RunUniform(int dtype, uint64_t seed, double low, double high, void* dst, int64_t count) {
  Draw(Distribution::kUniform, dtype, seed, dst, count, [=](auto unit) {
    using Real = decltype(unit);
    return unit * static_cast<Real>(high - low) + static_cast<Real>(low);
  });
}

void RunNormal(int dtype, uint64_t seed, double mean, double deviation, void* dst, int64_t count) {
  Draw(Distribution::kNormal, dtype, seed, dst, count, [=](auto standard) {
    using Real = decltype(standard);
    return standard * static_cast<Real>(deviation) + static_cast<Real>(mean);
  });
}

void RunBernoulli(int dtype, uint64_t seed, double zero_chance, double value, void* dst,
                  int64_t count) {
  const auto threshold = static_cast<float>(zero_chance);
  Draw(Distribution::kUniform, dtype, seed, dst, count, [threshold, value](auto unit) {
    const auto kept = static_cast<decltype(unit)>(value);
    return unit >= threshold ? kept : 0;
  });
}

}  // namespace dnnl_ops
