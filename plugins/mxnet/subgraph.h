// A subgraph of MXNet's, and the graphs of ours that run it.
#pragma once

#include <optional>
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

  // Inputs -> outputs. Those that `constants` holds an array for are no inputs of the result.
  Graph Inference(const std::vector<NDArray>& constants = {}) const;
  // Inputs -> saved arrays: the outputs, and what else the backward pass reads.
  Graph Forward() const;
  size_t PositionAmongSaved(size_t output) const;
  // Inputs, saved arrays, the outputs' gradients -> the inputs' gradients.
  Graph Backward() const;

 private:
  // Arrays are numbered: each variable, and each output of `before_backward`.
  struct Step {
    std::string name;
    Operator op;
    Operator before_backward;
    std::optional<Gradient> gradient;
    std::vector<size_t> inputs;
    size_t first_output;

    size_t ArrayOf(const Gradient::Argument& argument) const;
  };
  using Values = std::vector<Graph::Value>;

  void FindWeights();
  void FindSaved();
  Values AddInputs(Graph& graph, const std::vector<NDArray>& constants = {}) const;
  Graph Chain(const std::vector<NDArray>& constants, Operator Step::*form,
              const std::vector<size_t>& outputs) const;

  std::vector<Step> steps_;
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
  std::vector<size_t> saved_;
  // By array.
  std::vector<bool> is_weight_;
};

}  // namespace dnnl_ops::plugin
