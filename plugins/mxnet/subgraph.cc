#include "subgraph.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

namespace dnnl_ops::plugin {
namespace {

using Kind = Gradient::Argument::Kind;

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

NodeAttrs Named(NodeAttrs attrs, const std::string& name) {
  attrs.name = name;
  return attrs;
}

// Collects the terms of each array's gradient.
class GradientSums {
 public:
  GradientSums(Graph& graph, size_t arrays) : graph_(graph), terms_(arrays) {}

  void Add(size_t array, Graph::Value term) { terms_[array].push_back(term); }
  bool AnyAmong(size_t first, size_t count) const {
    return std::any_of(&terms_[first], &terms_[first] + count,
                       [](const auto& terms) { return !terms.empty(); });
  }

  // `value` is the array itself, and is needed only if it has no term.
  Graph::Value Total(size_t array, Graph::Value value) {
    std::vector<Graph::Value>& terms = terms_[array];
    if (terms.empty()) terms = graph_.AddNode(MakeAttrs("zeros_like"), {value});
    if (terms.size() > 1)
      terms =
          graph_.AddNode(MakeAttrs("add_n", {{"num_args", std::to_string(terms.size())}}), terms);
    return terms[0];
  }

 private:
  Graph& graph_;
  std::vector<std::vector<Graph::Value>> terms_;
};

}  // namespace

size_t Subgraph::Step::ArrayOf(const Gradient::Argument& argument) const {
  return argument.kind == Kind::kInput ? inputs[argument.index] : first_output + argument.index;
}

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
    const Operator op(node.op, node.attrs);
    Step step{node.name, op, op.BeforeBackward(), std::nullopt, {}, first};
    step.gradient = step.before_backward.FindGradient();
    for (const ext::NodeEntry& entry : node.inputs) step.inputs.push_back(array_of(entry));
    is_weight_.resize(first + step.before_backward.outputs().size());
    steps_.push_back(std::move(step));
  }
  for (const ext::NodeEntry& entry : graph->outputs) outputs_.push_back(array_of(entry));
  FindWeights();
  FindSaved();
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

void Subgraph::FindSaved() {
  std::set<size_t> read;
  for (const Step& step : steps_) {
    if (!step.gradient) continue;
    for (const Gradient::Argument& argument : step.gradient->arguments) {
      // One of several outputs may go unused, and then gives the shape of its zero gradient.
      if (argument.kind != Kind::kOutputGradient || step.op.outputs().size() > 1)
        read.insert(step.ArrayOf(argument));
    }
  }
  for (const size_t input : inputs_) read.erase(input);
  read.insert(outputs_.begin(), outputs_.end());
  saved_.assign(read.begin(), read.end());
}

size_t Subgraph::PositionAmongSaved(size_t output) const {
  return std::lower_bound(saved_.begin(), saved_.end(), outputs_[output]) - saved_.begin();
}

bool Subgraph::MayDrawRandomNumbers() const {
  return std::any_of(steps_.begin(), steps_.end(),
                     [](const Step& step) { return step.op.MayDrawRandomNumbers(); });
}

Subgraph::Values Subgraph::AddInputs(Graph& graph, const std::vector<NDArray>& constants) const {
  Values values(is_weight_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::string name = "input" + std::to_string(i);
    values[inputs_[i]] = i < constants.size() && !constants[i].is_none()
                             ? graph.AddConstant(constants[i], name)
                             : graph.AddInput(name);
  }
  return values;
}

Graph Subgraph::Chain(const std::vector<NDArray>& constants, Operator Step::*form,
                      const std::vector<size_t>& outputs) const {
  Graph graph;
  Values values = AddInputs(graph, constants);
  for (const Step& step : steps_) {
    Values arguments;
    for (const size_t input : step.inputs) arguments.push_back(values[input]);
    const Values results = graph.AddNode(Named((step.*form).attrs(), step.name), arguments);
    std::copy(results.begin(), results.end(), &values[step.first_output]);
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    graph.AddOutput("output" + std::to_string(i), values[outputs[i]]);
  return graph;
}

Graph Subgraph::Inference(const std::vector<NDArray>& constants) const {
  return Chain(constants, &Step::op, outputs_);
}

Graph Subgraph::Forward() const { return Chain({}, &Step::before_backward, saved_); }

Graph Subgraph::Backward() const {
  Graph graph;
  Values values = AddInputs(graph);
  for (const size_t array : saved_) values[array] = graph.AddInput("saved" + std::to_string(array));
  GradientSums sums(graph, values.size());
  for (size_t i = 0; i < outputs_.size(); ++i)
    sums.Add(outputs_[i], graph.AddInput("out_grad" + std::to_string(i)));

  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (!sums.AnyAmong(step->first_output, step->op.outputs().size())) continue;
    if (!step->gradient) {
      step->op.RequireZeroGradient();
      continue;
    }
    Values arguments;
    for (const Gradient::Argument& argument : step->gradient->arguments) {
      const size_t array = step->ArrayOf(argument);
      arguments.push_back(argument.kind == Kind::kOutputGradient ? sums.Total(array, values[array])
                                                                 : values[array]);
    }
    const Values terms = graph.AddNode(Named(step->gradient->attrs, step->name), arguments);
    for (size_t i = 0; i < terms.size(); ++i)
      sums.Add(step->inputs[step->gradient->results[i]], terms[i]);
  }
  for (const size_t input : inputs_)
    graph.AddOutput("grad" + std::to_string(input), sums.Total(input, values[input]));
  return graph;
}

}  // namespace dnnl_ops::plugin
