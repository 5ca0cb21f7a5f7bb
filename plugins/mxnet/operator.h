// An operator of the registry as MXNet must see it. Nearly all follows from its traits and ports.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dnnl_ops/registry.h"
#include "host.h"

namespace dnnl_ops::plugin {

// MXNet's callbacks are not told which operator they serve, so all of ours are one to it. The
// attribute `operator` names ours, and `num_inputs` counts the arrays.
inline constexpr char kHostOperator[] = "_dnnl_operator";

// A backward operator, wired to its forward one.
struct Gradient {
  struct Argument {
    enum class Kind { kInput, kOutput, kOutputGradient };
    Kind kind;
    size_t index;
  };

  NodeAttrs attrs;
  std::vector<Argument> arguments;
  // For each output, the forward input whose gradient it is.
  std::vector<size_t> results;
};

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
  // The running statistics, which are auxiliary states to MXNet whether or not they change.
  std::vector<int> ModifiedInputs() const;
  bool MayDrawRandomNumbers() const { return traits_.is_random_in_training; }
  bool AlwaysDrawsRandomNumbers() const { return traits_.is_random_in_inference; }

  // The form to run before a backward pass. It has the same outputs, and may add some.
  Operator BeforeBackward() const;
  // Nothing if there is no backward operator.
  std::optional<Gradient> FindGradient() const;
  // Whether MXNet has a gradient for this operator that we do not have.
  bool LacksHostsGradient() const;
  // Without a backward operator the gradient is zero, as for comparisons, or else this throws.
  void RequireZeroGradient() const;

 private:
  std::string name_;
  NodeAttrs attrs_;
  OperatorTraits traits_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace dnnl_ops::plugin
