#include "operator.h"

#include <algorithm>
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

std::optional<size_t> PositionOf(const std::string& name, const std::vector<std::string>& ports,
                                 const char* suffix = "") {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i] + suffix == name) return i;
  }
  return std::nullopt;
}

Gradient::Argument FindArgument(const Operator& forward, const std::string& port) {
  using Kind = Gradient::Argument::Kind;
  if (const auto input = PositionOf(port, forward.inputs())) return {Kind::kInput, *input};
  if (const auto output = PositionOf(port, forward.outputs())) return {Kind::kOutput, *output};
  return {Kind::kOutputGradient,
          port == "out_grad" ? 0 : PositionOf(port, forward.outputs(), "_grad").value()};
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
  if (Takes(PortRole::kRunningStatistic)) {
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
  std::vector<int> positions;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (traits_.input_roles[i] == PortRole::kRunningStatistic)
      positions.push_back(static_cast<int>(i));
  }
  return positions;
}

Operator Operator::BeforeBackward() const {
  if (name_ != "RNN") return *this;
  Attributes attributes = attrs_.dict;
  attributes["output_workspace"] = "True";
  return {name_, attributes};
}

std::optional<Gradient> Operator::FindGradient() const {
  const std::string backward = "_backward_" + name_;
  if (MainNames().count(backward) == 0) return std::nullopt;
  Gradient gradient{MakeAttrs(backward, attrs_.dict), {}, {}};
  for (const std::string& port : ListInputs(gradient.attrs))
    gradient.arguments.push_back(FindArgument(*this, port));
  for (const std::string& port : ListOutputs(gradient.attrs))
    gradient.results.push_back(PositionOf(port, inputs_, "_grad").value());
  return gradient;
}

bool Operator::LacksHostsGradient() const {
  constexpr const char* kNames[] = {"BilinearSampler",   "ROIPooling",
                                    "_contrib_ROIAlign", "_contrib_ModulatedDeformableConvolution",
                                    "_linalg_det",       "col2im"};
  return std::count(std::begin(kNames), std::end(kNames), name_) > 0;
}

void Operator::RequireZeroGradient() const {
  const std::vector<std::string> aliases = DescribeOperator(name_).aliases;
  const bool is_hosts =
      HostHasOperator(name_) || std::any_of(aliases.begin(), aliases.end(), HostHasOperator);
  Require(is_hosts && !LacksHostsGradient(), "dnnl_", name_, " has no gradient");
}

}  // namespace dnnl_ops::plugin
