#include "graph/gradient/rules.h"

#include <stdexcept>

#include "base/element_type.h"
#include "base/error.h"
#include "dnnl_ops/ops/normalization.h"
#include "dnnl_ops/ops/rnn.h"
#include "dnnl_ops/registry.h"
#include "operator/lookup.h"
#include "operator/op.h"

namespace dnnl_ops::graph {
namespace {

std::optional<size_t> PositionOf(const std::string& name, const std::vector<std::string>& ports,
                                 const char* suffix = "") {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i] + suffix == name) return i;
  }
  return std::nullopt;
}

NodeAttrs With(const NodeAttrs& attrs, const char* flag) {
  auto dict = attrs.dict;
  dict[flag] = "True";
  NodeAttrs changed = MakeAttrs(attrs.op->name, dict);
  changed.name = attrs.name;
  return changed;
}

// Types are not known before a run, so this asks what the operator makes of floating inputs.
bool GivesIntegers(const NodeAttrs& forward, size_t output) try {
  std::vector<int> types(ListInputs(forward).size(), kFloat32);
  return !IsFloat(InferType(forward, &types)[output]);
} catch (const std::runtime_error&) {
  return false;  // It takes other types.
}

}  // namespace

std::optional<BackwardRule> FindBackwardRule(const NodeAttrs& forward) {
  using Kind = BackwardRule::Argument::Kind;
  const std::string name = StrCat("_backward_", forward.op->name);
  if (!HasOperator(name)) return std::nullopt;
  BackwardRule rule{MakeAttrs(name, forward.dict), {}, {}};
  rule.attrs.name = forward.name + "_backward";
  const std::vector<std::string> inputs = ListInputs(forward);
  const std::vector<std::string> outputs = ListOutputs(forward);
  for (const std::string& port : ListInputs(rule.attrs)) {
    if (const auto input = PositionOf(port, inputs)) {
      rule.arguments.push_back({Kind::kInput, *input});
    } else if (const auto output = PositionOf(port, outputs)) {
      rule.arguments.push_back({Kind::kOutput, *output});
    } else {
      const auto position = port == "out_grad" ? 0 : PositionOf(port, outputs, "_grad");
      Require(position.has_value(), name, " takes '", port, "', which is neither an array of ",
              forward.op->name, " nor the gradient of an output");
      rule.arguments.push_back({Kind::kOutputGradient, *position});
    }
  }
  for (const std::string& port : ListOutputs(rule.attrs)) {
    const auto position = PositionOf(port, inputs, "_grad");
    Require(position.has_value(), name, " gives '", port, "', which is the gradient of no input");
    rule.results.push_back(*position);
  }
  return rule;
}

std::optional<NodeAttrs> FormBeforeBackward(const NodeAttrs& forward) {
  // Without the workspace the backward operator would repeat the pass, with other dropout masks.
  const auto* rnn = std::any_cast<RNNParam>(&forward.parsed);
  if (rnn != nullptr && !forward.op->traits.is_backward && !rnn->output_workspace)
    return With(forward, "output_workspace");
  // A layer that needs no gradient has no backward node to update its statistics.
  const auto* norm = std::any_cast<BatchNormParam>(&forward.parsed);
  if (norm != nullptr && !norm->update_in_forward) return With(forward, "update_in_forward");
  return std::nullopt;
}

bool IsPiecewiseConstant(const NodeAttrs& forward, size_t output) {
  const Op& op = *forward.op;
  if (op.traits.gradient == Gradient::kZero) return true;
  // The names that a host chooses say nothing.
  if (op.host != nullptr) return GivesIntegers(forward, output);
  const std::string port = ListOutputs(forward)[output];
  if (output > 0 && (port == "mask" || port == "indices")) return true;
  return HasOperator(StrCat("_backward_", op.name)) && GivesIntegers(forward, output);
}

bool ReadsValuesOf(const NodeAttrs& forward, size_t input, const std::vector<bool>& wanted) {
  switch (forward.op->traits.gradient) {
    case Gradient::kLinear:
      return false;
    case Gradient::kSelection:
      return input > 0;
    case Gradient::kProduct:
      return input < 2 && wanted[1 - input];
    default:
      return true;
  }
}

}  // namespace dnnl_ops::graph
