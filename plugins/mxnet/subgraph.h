// A subgraph of MXNet's, and the graph of ours that runs it.
#pragma once

#include <string>
#include <vector>

#include "cache.h"
#include "dnnl_ops/graph.h"
#include "operator.h"

namespace dnnl_ops::plugin {

class Subgraph : public Cached {
 public:
  explicit Subgraph(const std::string& json);

  // Whether layers read this input as a parameter, so that folding and packing it pays.
  bool IsWeight(size_t input) const { return is_weight_[inputs_[input]]; }
  bool MayDrawRandomNumbers() const;

  // Those inputs that `constants` holds an array for are no inputs of the result.
  Graph ToGraph(const std::vector<NDArray>& constants = {}) const;

 private:
  // Arrays are numbered: each variable, and each output of a step.
  struct Step {
    std::string name;
    Operator op;
    std::vector<size_t> inputs;
    size_t first_output;
  };

  void FindWeights();

  std::vector<Step> steps_;
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
  // By array.
  std::vector<bool> is_weight_;
};

}  // namespace dnnl_ops::plugin
