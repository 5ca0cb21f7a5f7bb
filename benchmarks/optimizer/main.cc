// Times a step of Adam in place, beside a plain loop of the same formula and beside a loop that
// only moves the same bytes: it reads four arrays and writes three of them back.
#include <dnnl_ops/ops/optimizer.h>
#include <dnnl_ops/registry.h>

#include <cmath>
#include <cstdio>
#include <exception>

#include "timing.h"

namespace dnnl_ops::bench {
namespace {

struct Arrays {
  explicit Arrays(int64_t size) : count(size) {
    for (float** pointer : {&weight, &grad, &mean, &var})
      *pointer = handles.emplace_back(TShape{count}).data().dptr<float>();
    for (int64_t i = 0; i < count; ++i) grad[i] = static_cast<float>(i % 7 - 3) / 100;
  }

  int64_t count;
  std::vector<NDArray> handles;
  float* weight = nullptr;
  float* grad = nullptr;
  float* mean = nullptr;
  float* var = nullptr;
};

void PlainAdam(const Arrays& a, int threads) {
#pragma omp parallel for simd num_threads(threads)
  for (int64_t i = 0; i < a.count; ++i) {
    a.mean[i] = 0.9F * a.mean[i] + 0.1F * a.grad[i];
    a.var[i] = 0.999F * a.var[i] + 0.001F * a.grad[i] * a.grad[i];
    a.weight[i] -= 0.001F * a.mean[i] / (std::sqrt(a.var[i]) + 1e-8F);
  }
}

void MoveBytes(const Arrays& a, int threads) {
#pragma omp parallel for simd num_threads(threads)
  for (int64_t i = 0; i < a.count; ++i) {
    const float grad = a.grad[i];
    a.weight[i] += grad;
    a.mean[i] += grad;
    a.var[i] += grad * grad;
  }
}

void Compare(int64_t count, int threads) {
  constexpr double kBytesPerWeight = 7 * sizeof(float);
  SetNumThreads(threads);
  const Arrays arrays(count);
  NodeAttrs adam = MakeAttrs("adam_update", {{"lr", "0.001"}});
  const std::vector<Work> works = {
      [&] {
        // As under a schedule, the rate is new at each step.
        std::any_cast<OptimizerParam&>(adam.parsed).lr *= 0.999999F;
        Invoke(adam, {}, arrays.handles, {kWriteInplace}, {arrays.handles[0]});
      },
      [&] { PlainAdam(arrays, threads); }, [&] { MoveBytes(arrays, threads); }};
  for (const Work& work : works) work();
  const std::vector<std::vector<double>> times = TimeInRounds(works, 1);
  std::printf("%10lld %7d", static_cast<long long>(count), threads);
  for (const std::vector<double>& rounds : times)
    std::printf(" %11.1f", 1e6 * Quantile(rounds, 0.5));
  std::printf(" %9.1f\n",
              kBytesPerWeight * static_cast<double>(count) / Quantile(times[0], 0.5) / 1e9);
}

}  // namespace
}  // namespace dnnl_ops::bench

int main() try {
  const int most_threads = dnnl_ops::GetNumThreads();
  std::printf("   weights threads    ours, us   plain, us   moving, us ours, GB/s\n");
  for (const int64_t count : {10'000, 250'000, 4'000'000, 25'000'000}) {
    dnnl_ops::bench::Compare(count, 1);
    if (most_threads > 1) dnnl_ops::bench::Compare(count, most_threads);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "dnnl_ops_bench_optimizer: %s\n", error.what());
  return 1;
}
