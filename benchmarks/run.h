#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dnnl_ops::bench {

// main.cc describes each of these.
struct Options {
  std::string mode = "cases";
  std::string cases_path;
  std::optional<std::string> filter;
  std::vector<int> threads = {1, 2};
  std::string pass = "both";
  bool split = false;
  std::optional<int> train_batch;
  std::optional<double> seconds;
  int count = 200;
  uint64_t seed = 1;
  bool list = false;
  std::string json_path;
};

// Returns whether every case ran, with results that agree.
bool Run(const Options& options);

}  // namespace dnnl_ops::bench
