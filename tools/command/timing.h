#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace dnnl_ops::command {

constexpr size_t kLeastRuns = 5;

// In seconds.
inline double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double Quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1))];
}

}  // namespace dnnl_ops::command
