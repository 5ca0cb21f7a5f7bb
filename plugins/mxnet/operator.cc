#include "operator.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace dnnl_ops::plugin {
namespace {

// From every name and alias to the main name. Never destroyed, since MXNet works during exit.
const Attributes& MainNames() {
  static const Attributes& table = *[] {
    auto* names = new Attributes();
    for (const std::string& name : ListOperators()) {
      (*names)[name] = name;
      for (const std::string& alias : DescribeOperator(name).aliases) (*names)[alias] = name;
    }
    return names;
  }();
  return table;
}

}  // namespace

Operator::Operator(const std::string& host_op, Attributes attributes) : name_(host_op) {
  std::optional<size_t> input_count;
  if (host_op == kHostOperator) {
    Require(attributes.count("operator") > 0 && attributes.count("num_inputs") > 0, kHostOperator,
            " needs the attributes 'operator' and 'num_inputs'");
    name_ = attributes.extract("operator").mapped();
    input_count = std::stoul(attributes.extract("num_inputs").mapped());
  }
  if (const auto found = MainNames().find(name_); found != MainNames().end()) name_ = found->second;
  attrs_ = MakeAttrs(name_, attributes);
  traits_ = DescribeTraits(attrs_);
  // MXNet's engine takes a backward call for a mere reader of the running statistics.
  if (Takes(PortRole::kRunningStatistic) && !traits_.modifies_in_inference) {
    attributes["update_in_forward"] = "True";
    attrs_ = MakeAttrs(name_, attributes);
    traits_ = DescribeTraits(attrs_);
  }
  inputs_ = ListInputs(attrs_);
  outputs_ = ListOutputs(attrs_);
  if (!input_count || *input_count == inputs_.size()) return;
  Require(*input_count == CountRequiredInputs(attrs_), name_, " takes ", inputs_.size(),
          " inputs, but got ", *input_count);
  inputs_.resize(*input_count);
}

bool Operator::Has(const std::string& flag) const {
  const auto found = attrs_.dict.find(flag);
  return found != attrs_.dict.end() && found->second.find_first_of("Tt1") != std::string::npos;
}

bool Operator::Takes(PortRole role) const {
  return std::count(traits_.input_roles.begin(), traits_.input_roles.end(), role) > 0;
}

size_t Operator::CountVisibleOutputs() const {
  if (Has("output_mean_var")) return outputs_.size();
  const std::vector<PortRole>& roles = traits_.output_roles;
  return roles.size() - std::count(roles.begin(), roles.end(), PortRole::kHidden);
}

std::vector<int> Operator::ModifiedInputs() const {
  const std::vector<size_t>& changed = traits_.modified_inputs;
  std::vector<int> positions;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (std::count(changed.begin(), changed.end(), i) > 0 ||
        traits_.input_roles[i] == PortRole::kRunningStatistic)
      positions.push_back(static_cast<int>(i));
  }
  return positions;
}

bool Operator::HasBackwardOperator() const { return MainNames().count("_backward_" + name_) > 0; }

bool Operator::LacksHostsGradient() const {
  constexpr const char* kNames[] = {"BilinearSampler",   "ROIPooling",
                                    "_contrib_ROIAlign", "_contrib_ModulatedDeformableConvolution",
                                    "_linalg_det",       "col2im"};
  return std::count(std::begin(kNames), std::end(kNames), name_) > 0;
}

std::vector<Graph::Value> Operator::AddTo(Graph& graph, const std::string& name,
                                          const std::vector<Graph::Value>& inputs) const {
  NodeAttrs named = attrs_;
  named.name = name;
  std::vector<Graph::Value> outputs = graph.AddNode(named, inputs);
  // MXNet gives its quantized operators a gradient of zero.
  const bool has_zero_gradient =
      name_.rfind("_contrib_", 0) == 0 && name_.find("quantize") != std::string::npos;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (has_zero_gradient || traits_.output_roles[i] == PortRole::kHidden)
      outputs[i] = graph.AddNode(MakeAttrs("BlockGrad"), {outputs[i]})[0];
  }
  return outputs;
}

}  // namespace dnnl_ops::plugin
