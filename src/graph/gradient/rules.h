// How one operator's gradient is had. Nearly all of it follows from the names of the arrays of its
// backward operator.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dnnl_ops/op_types.h"

namespace dnnl_ops::graph {

struct BackwardRule {
  struct Argument {
    enum class Kind { kInput, kOutput, kOutputGradient };
    Kind kind;
    // Among the forward operator's inputs or outputs.
    size_t index;
  };

  NodeAttrs attrs;
  std::vector<Argument> arguments;
  // For each result, the forward input whose gradient it is.
  std::vector<size_t> results;
};

// Nothing if there is no backward operator.
std::optional<BackwardRule> FindBackwardRule(const NodeAttrs& forward);

// The attributes with which an operator runs before a backward pass, if they are other ones. It
// then has the same outputs, and may add some.
std::optional<NodeAttrs> FormBeforeBackward(const NodeAttrs& forward);

// Whether small changes to the inputs leave this output as it is, so that its gradient is zero.
bool IsPiecewiseConstant(const NodeAttrs& forward, size_t output);

// Whether the backward operator reads more than the shape and type of this forward input, given
// the inputs whose gradients it computes.
bool ReadsValuesOf(const NodeAttrs& forward, size_t input, const std::vector<bool>& wanted);

}  // namespace dnnl_ops::graph
