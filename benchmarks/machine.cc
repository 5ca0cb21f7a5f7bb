#include "machine.h"

#include <omp.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "problem.h"
#include "timing.h"

namespace dnnl_ops::bench {
namespace {

// Enough independent sums to hide the latency of two FMA units, few enough for 16 registers.
constexpr int kChains = 12;
constexpr int kFmaSteps = 100000;

using Vec4 = float __attribute__((vector_size(16)));
using Vec8 = float __attribute__((vector_size(32)));
using Vec16 = float __attribute__((vector_size(64)));

// The loops are written once, and inlined into a function for each ISA.
template <typename Vec>
struct Loops {
  static constexpr int kLanes = sizeof(Vec) / sizeof(float);

  [[gnu::always_inline]] static inline float Fma(float factor) {
    Vec sums[kChains];
#pragma GCC unroll 12
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = Vec{} + static_cast<float>(chain);
    for (int step = 0; step < kFmaSteps; ++step) {
#pragma GCC unroll 12
      for (int chain = 0; chain < kChains; ++chain) sums[chain] = sums[chain] * factor + factor;
    }
    Vec total{};
#pragma GCC unroll 12
    for (int chain = 0; chain < kChains; ++chain) total += sums[chain];
    float result = 0;
    for (int lane = 0; lane < kLanes; ++lane) result += total[lane];
    return result;
  }

  // The addition keeps the compiler from calling memcpy, which is measured apart.
  [[gnu::always_inline]] static inline void Copy(const float* from, float* to, size_t count) {
#pragma GCC unroll 4
    for (size_t index = 0; index < count; index += kLanes) {
      *reinterpret_cast<Vec*>(to + index) = *reinterpret_cast<const Vec*>(from + index) + 1.0f;
    }
  }
};

using CopyFunction = void (*)(const float* from, float* to, size_t count);
struct Probes {
  int lanes;
  float (*fma)(float factor);
  CopyFunction copy;
};

float FmaPortable(float factor) { return Loops<Vec4>::Fma(factor); }
void CopyPortable(const float* from, float* to, size_t count) {
  Loops<Vec4>::Copy(from, to, count);
}
void CopyWithMemcpy(const float* from, float* to, size_t count) {
  std::memcpy(to, from, count * sizeof(float));
}

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] float FmaAvx2(float factor) { return Loops<Vec8>::Fma(factor); }
[[gnu::target("avx2")]] void CopyAvx2(const float* from, float* to, size_t count) {
  Loops<Vec8>::Copy(from, to, count);
}
[[gnu::target("avx512f")]] float FmaAvx512(float factor) { return Loops<Vec16>::Fma(factor); }
[[gnu::target("avx512f")]] void CopyAvx512(const float* from, float* to, size_t count) {
  Loops<Vec16>::Copy(from, to, count);
}
#endif

Probes ProbesInUse() {
#if defined(__x86_64__)
  if (GetIsa() == Isa::kAvx512) return {16, FmaAvx512, CopyAvx512};
  if (GetIsa() == Isa::kAvx2) return {8, FmaAvx2, CopyAvx2};
#endif
  return {4, FmaPortable, CopyPortable};
}

}  // namespace

std::string CpuName() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.rfind("model name", 0) == 0 && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "unknown CPU";
}

void UseThreads(int count) {
  SetNumThreads(count);
  omp_set_num_threads(count);
}

double MeasureFmaPeak() {
  const Probes probes = ProbesInUse();
  const Work work = [&] {
#pragma omp parallel
    {
      volatile float opaque = 0.5f;
      opaque = probes.fma(opaque);
    }
  };
  work();
  const double seconds = Quantile(TimeInRounds({work}, 0.1)[0], 0);
  return 2.0 * kChains * kFmaSteps * probes.lanes * GetNumThreads() / seconds;
}

double MeasureCopySeconds(size_t bytes) {
  constexpr size_t kLineFloats = 16;
  const int threads = GetNumThreads();
  const size_t share = (bytes / 2 / sizeof(float) / threads / kLineFloats + 1) * kLineFloats;
  const Layout layout = Layout::Plain({static_cast<dim_t>(share) * threads});
  const ReadAccess source = Zeros(layout).Read();
  const WriteAccess target = Zeros(layout).Write();
  const float* from = source.data<float>();
  float* to = target.data<float>();

  std::vector<Work> copies;
  for (const CopyFunction copy : {ProbesInUse().copy, &CopyWithMemcpy}) {
    copies.emplace_back([=] { copy(from, to, share * threads); });
    if (threads == 1) continue;
    copies.emplace_back([=] {
#pragma omp parallel for schedule(static)
      for (int thread = 0; thread < threads; ++thread) {
        copy(from + thread * share, to + thread * share, share);
      }
    });
  }
  return BestTime(copies[Fastest(copies)]);
}

}  // namespace dnnl_ops::bench
