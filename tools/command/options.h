#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/graph.h"

namespace dnnl_ops::command {

struct Options {
  std::string model;
  std::string params;
  // "NAME=FILE" or "FILE", and "NAME=1x3x224x224" or "1x3x224x224".
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  // "NAME=128", for a size that the model names.
  std::vector<std::string> sizes;
  int threads = 0;
  bool strict = false;
  bool literal = false;

  std::string output_folder;
  double seconds = 2;
  // "1,2,4" or "2-64".
  std::string thread_counts;
  bool predict = false;
  bool profile = false;
  bool json = false;
  std::string trace;
  bool dot = false;
};

// Loads the model, and applies the settings.
CompiledGraph Compile(const Options& options, const Threads& threads = {});
// If `invents`, an input without a file gets normal numbers, or ones if it is not floating.
std::vector<NDArray> GatherInputs(const std::vector<InputInfo>& infos, const Options& options,
                                  bool invents);

void Bench(const Options& options);
// `counts` rise from 1.
void Predict(const Options& options, const std::vector<int>& counts);

}  // namespace dnnl_ops::command
