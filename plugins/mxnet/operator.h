// An operator of the registry as MXNet must see it. Nearly all follows from its traits and ports.
#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "dnnl_ops/registry.h"
#include "host.h"

namespace dnnl_ops::plugin {

// MXNet's callbacks are not told which operator they serve, so all of ours are one to it. The
// attribute `operator` names ours, and `num_inputs` counts the arrays.
inline constexpr char kHostOperator[] = "_dnnl_operator";

class Operator {
 public:
  // Takes a node of MXNet's, native or kHostOperator. Throws if we have no such operator.
  Operator(const std::string& host_op, Attributes attributes);

  // The main name.
  const std::string& name() const { return name_; }
  const NodeAttrs& attrs() const { return attrs_; }
  const OperatorTraits& traits() const { return traits_; }
  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

  // Whether a boolean attribute is given as true.
  bool Has(const std::string& flag) const;
  // Whether some input has this role.
  bool Takes(PortRole role) const;
  // The rest are for the backward operator alone.
  size_t CountVisibleOutputs() const;
  // MXNet's auxiliary states: what it changes, and running statistics even where they stay.
  std::vector<int> ModifiedInputs() const;
  bool MayDrawRandomNumbers() const { return traits_.is_random_in_training; }
  bool AlwaysDrawsRandomNumbers() const { return traits_.is_random_in_inference; }

  bool HasBackwardOperator() const;
  // Whether MXNet has a gradient for this operator that we do not have.
  bool LacksHostsGradient() const;

  // Returns all outputs. Gradients stop at those where MXNet's would.
  std::vector<Graph::Value> AddTo(Graph& graph, const std::string& name,
                                  const std::vector<Graph::Value>& inputs) const;

 private:
  std::string name_;
  NodeAttrs attrs_;
  OperatorTraits traits_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace dnnl_ops::plugin
