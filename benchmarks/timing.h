#pragma once

#include <chrono>
#include <functional>
#include <vector>

namespace dnnl_ops::bench {

using Work = std::function<void()>;

template <typename Function>
double Seconds(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// `fraction` 0.5 gives the median.
double Quantile(std::vector<double> values, double fraction);

// Seconds per call, for each piece of work and each round. They take turns in short rounds, so
// that a change in the machine's speed hits all alike. Each must have run before.
std::vector<std::vector<double>> TimeInRounds(const std::vector<Work>& works, double seconds);

// The index of the fastest. None need have run before.
size_t Fastest(const std::vector<Work>& works);
// Seconds per call, at best.
double BestTime(const Work& work);

}  // namespace dnnl_ops::bench
