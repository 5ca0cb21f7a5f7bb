// Joins fully connected layers that read the same data, such as the projections to queries, keys
// and values, into one product. Each layer's result is then a view of some of its columns.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/element_type.h"
#include "dnnl_ops/ops/movement.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/passes/quantized.h"
#include "operator/matmul/joined_weights.h"

namespace dnnl_ops::graph {
namespace {

using Nodes = std::vector<const Node*>;
using Readers = std::unordered_map<const Value*, Nodes>;

// Whether a value that lies at `place` reaches all its readers without a reorder.
bool IsReadWhereItLies(const Readers& readers, const Value* value, const StridedView& place,
                       int depth = 0) {
  constexpr int kMostDepth = 8;
  const auto found = readers.find(value);
  if (found == readers.end()) return value->uses == 0;
  // Its other uses are as outputs of the graph, which are dense.
  if (depth == kMostDepth || static_cast<int>(found->second.size()) < value->uses) return false;
  return std::all_of(found->second.begin(), found->second.end(), [&](const Node* reader) {
    if (reader->traits().view == nullptr || reader->inputs[0] != value) {
      const LayoutRule rule = reader->traits().layout(reader->example_attrs());
      return rule != LayoutRule::kPlain && rule != LayoutRule::kChannelsLast;
    }
    const StridedViews views = ViewsOf(*reader, place);
    for (size_t i = 0; i < views.size(); ++i) {
      if (!IsReadWhereItLies(readers, reader->outputs[i], views[i], depth + 1)) return false;
    }
    return !views.empty();
  });
}

// For a layer that can be joined with others on the same data: what those must also have in common.
std::optional<std::string> SiblingKey(Program& program, const Node& node) {
  const std::optional<Layer> layer = Layer::Of(node);
  if (!layer) return QuantizedSiblingKey(program, node);
  const auto is_constant = [](const Value* value) { return value->is_constant; };
  if (!IsProjection(layer) || layer->data->is_constant || layer->data->dtype == kFloat64 ||
      !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant))
    return std::nullopt;
  return JoiningKey(*layer);
}

// How far apart they lie does not matter to a view.
bool CanSpreadRows(const Readers& readers, const Node& node) {
  const TShape shape = node.outputs[0]->shape.Example();
  TShape wider = shape;
  ++wider[shape.ndim() - 1];
  return IsReadWhereItLies(readers, node.outputs[0], {0, shape, Layout::Plain(wider).strides()});
}

// By the first of each group, in running order.
std::unordered_map<const Node*, Nodes> FindSiblings(Program& program) {
  Readers readers;
  for (const Node* node : program.nodes()) {
    for (const Value* input : node->inputs) readers[input].push_back(node);
  }
  std::unordered_map<const Node*, Nodes> groups;
  // Exporters reshape the data anew for each layer.
  std::map<std::pair<const Value*, std::string>, const Node*> firsts;
  for (const Node* node : program.nodes()) {
    std::optional<std::string> key = SiblingKey(program, *node);
    if (!key || !CanSpreadRows(readers, *node)) continue;
    Value* data = node->inputs[0];
    SizeTable::AppendKey(data->shape, &*key);
    groups[firsts.try_emplace({Unreshaped(data), *key}, node).first->second].push_back(node);
  }
  return groups;
}

Value* JoinFloatLayers(Program& program, const std::vector<Layer>& layers) {
  Value* data = layers[0].data;
  const int bias_type = ComputeType(data->dtype);
  const auto count = static_cast<int>(layers.size());
  Values biases;
  bool no_bias = true;
  for (const Layer& layer : layers) {
    const dim_t size = layer.weight->shape[0].Pin();
    biases.push_back(layer.bias != nullptr
                         ? program.Reshape(program.Cast(layer.bias, bias_type), {size})
                         : program.Numbers({size}, {0}, bias_type));
    no_bias = no_bias && layer.bias == nullptr;
  }
  Values inputs{data};
  if (!no_bias) inputs.push_back(program.Add(Ops().concat, biases, ConcatParam{count, 0}));
  for (const Layer& layer : layers) inputs.push_back(layer.weight);
  return program.Add(&kJoinedFullyConnectedOp, inputs, JoinedFullyConnectedParam{count, no_bias});
}

// Returns each layer's result.
Values Join(Program& program, const Nodes& siblings) {
  std::vector<Layer> layers;
  SplitParam split;
  split.axis = siblings[0]->inputs[0]->rank() - 1;
  for (const Node* node : siblings) {
    if (std::optional<Layer> layer = Layer::Of(*node)) layers.push_back(std::move(*layer));
    split.sizes.push_back(node->outputs[0]->shape.back().Pin());
  }
  Value* joined = layers.empty()          ? JoinQuantizedSiblings(program, siblings)
                  : layers[0].HasBlocks() ? JoinBlockLayers(program, layers)
                                          : JoinFloatLayers(program, layers);
  return program.Add(TypedAttrs(Ops().split, split), {joined});
}

}  // namespace

void JoinSiblingProducts(Program& program) {
  // Training keeps no packs, and only a pack holds the weights side by side.
  if (program.options().is_train) return;
  const std::unordered_map<const Node*, Nodes> groups = FindSiblings(program);
  std::unordered_map<const Node*, Value*> results;
  program.Rewrite([&](const Node& node) -> Value* {
    if (const auto group = groups.find(&node); group != groups.end() && group->second.size() > 1) {
      const Values parts = Join(program, group->second);
      for (size_t i = 0; i < parts.size(); ++i) results[group->second[i]] = parts[i];
    }
    const auto result = results.find(&node);
    return result != results.end() ? result->second : nullptr;
  });
}

}  // namespace dnnl_ops::graph
