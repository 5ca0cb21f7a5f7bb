#include "subgraph.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

namespace dnnl_ops::plugin {
namespace {

bool IsParameter(PortRole role) {
  return role == PortRole::kWeight || role == PortRole::kParameter ||
         role == PortRole::kRunningStatistic;
}

// Checking a dense layer's weights costs what packing them saves, and up to 16 rows it costs more
// (Zen 3). An embedding's table is never packed.
bool GainsFromFolding(const Operator& op) {
  const OperatorTraits& traits = op.traits();
  const bool is_dense = traits.layout == LayoutRule::kStridedInputs;
  const bool is_table = traits.layout == LayoutRule::kPlain && traits.fused_form.empty();
  return !op.Takes(PortRole::kWeight) || !(is_dense || is_table);
}

}  // namespace

Subgraph::Subgraph(const std::string& json) {
  const std::unique_ptr<ext::Graph> graph(ext::Graph::fromString(json));
  std::map<const ext::Node*, size_t> first_output;
  const auto array_of = [&](const ext::NodeEntry& entry) {
    return first_output.at(entry.node) + entry.entry;
  };
  for (size_t index = 0; index < graph->size(); ++index) {
    ext::Node& node = *graph->getNode(index);
    const size_t first = first_output[&node] = is_weight_.size();
    if (node.op == "null") {
      inputs_.push_back(first);
      is_weight_.push_back(node.attrs["isArg"] == "True");
      continue;
    }
    Step step{node.name, Operator(node.op, node.attrs), {}, first};
    for (const ext::NodeEntry& entry : node.inputs) step.inputs.push_back(array_of(entry));
    is_weight_.resize(first + step.op.outputs().size());
    steps_.push_back(std::move(step));
  }
  for (const ext::NodeEntry& entry : graph->outputs) outputs_.push_back(array_of(entry));
  FindWeights();
  bytes = steps_.size() * 4096;
}

// MXNet marks the network's arguments, but its data is one too. A weight is an argument that
// reaches a layer's parameter through no other layer. A wrong guess costs only time.
void Subgraph::FindWeights() {
  std::vector<bool> from_arguments =
      std::exchange(is_weight_, std::vector<bool>(is_weight_.size()));
  for (const Step& step : steps_) {
    bool passes_on = true;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const bool is_parameter = IsParameter(step.op.traits().input_roles[i]);
      if (is_parameter && from_arguments[step.inputs[i]] && GainsFromFolding(step.op))
        is_weight_[step.inputs[i]] = true;
      passes_on &= !is_parameter && from_arguments[step.inputs[i]];
    }
    from_arguments[step.first_output] = passes_on;
  }
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (!is_weight_[step->first_output]) continue;
    for (const size_t input : step->inputs) is_weight_[input] = true;
  }
}

bool Subgraph::MayDrawRandomNumbers() const {
  return std::any_of(steps_.begin(), steps_.end(),
                     [](const Step& step) { return step.op.MayDrawRandomNumbers(); });
}

Graph Subgraph::ToGraph(const std::vector<NDArray>& constants) const {
  Graph graph;
  std::vector<Graph::Value> values(is_weight_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::string name = "input" + std::to_string(i);
    values[inputs_[i]] = i < constants.size() && !constants[i].is_none()
                             ? graph.AddConstant(constants[i], name)
                             : graph.AddInput(name);
  }
  for (const Step& step : steps_) {
    std::vector<Graph::Value> arguments;
    arguments.reserve(step.inputs.size());
    for (const size_t input : step.inputs) arguments.push_back(values[input]);
    const std::vector<Graph::Value> results = step.op.AddTo(graph, step.name, arguments);
    std::copy(results.begin(), results.end(), &values[step.first_output]);
  }
  for (size_t i = 0; i < outputs_.size(); ++i)
    graph.AddOutput("output" + std::to_string(i), values[outputs_[i]]);
  return graph;
}

}  // namespace dnnl_ops::plugin
