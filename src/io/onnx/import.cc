// From an ONNX model to a source, whose nodes are lowered when it is compiled. Functions are
// written out here, and subgraphs become blocks.
#include <memory>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "dnnl_ops/io.h"
#include "graph/source/source.h"
#include "io/input.h"
#include "io/onnx/external_data.h"
#include "io/onnx/four_bits.h"
#include "io/onnx/host_node.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops {
namespace io::onnx {
namespace {

constexpr size_t kMostInputs = 1 << 14;
constexpr size_t kMostEntries = 1 << 22;

std::string Title(const OnnxNode& node) { return node.op + " node '" + node.name + "'"; }

template <typename T>
Tensor TensorOf(const std::vector<T>& values, bool is_scalar) {
  NDArray array(is_scalar ? TShape() : TShape{static_cast<dim_t>(values.size())}, TypeFlagOf<T>());
  array.SyncCopyFromCPU(values.data(), values.size());
  return {array, 0, array.shape()};
}

Tensor ValueOfConstant(const OnnxNode& node) {
  Require(node.attributes.size() == 1 && node.outputs.size() == 1,
          "it must have one attribute and one output");
  const auto& [name, attribute] = *node.attributes.begin();
  if (name == "value_float" || name == "value_floats")
    return TensorOf(attribute.floats, name.back() != 's');
  if (name == "value_int" || name == "value_ints")
    return TensorOf(attribute.integers, name.back() != 's');
  Require(name == "value" && !attribute.tensor.array.is_none(), "its attribute '", name,
          "' is not supported");
  return attribute.tensor;
}

// Adds the names that a node reads, with those that its subgraphs take from outside.
void AppendReads(const OnnxNode& node, std::vector<std::string_view>* reads) {
  reads->insert(reads->end(), node.inputs.begin(), node.inputs.end());
  for (const auto& [key, attribute] : node.attributes) {
    if (!attribute.graph) continue;
    std::vector<std::string_view> inner;
    std::unordered_set<std::string_view> own;
    for (const auto& [name, array] : attribute.graph->initializers) own.insert(name);
    for (const InputInfo& input : attribute.graph->inputs) own.insert(input.name);
    for (const OutputInfo& output : attribute.graph->outputs) inner.emplace_back(output.name);
    for (const std::shared_ptr<OnnxNode>& each : attribute.graph->nodes) {
      own.insert(each->outputs.begin(), each->outputs.end());
      AppendReads(*each, &inner);
    }
    std::copy_if(inner.begin(), inner.end(), std::back_inserter(*reads),
                 [&](std::string_view name) { return own.count(name) == 0; });
  }
}

// The file's own order, except that a node waits for its inputs.
std::vector<size_t> RunningOrder(const std::vector<std::shared_ptr<OnnxNode>>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index]->outputs) {
      Require(output.empty() || producers.emplace(output, index).second, "'", output,
              "' is defined twice");
    }
  }
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> awaited(nodes.size(), 0);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    std::vector<std::string_view> reads;
    AppendReads(*nodes[index], &reads);
    for (const std::string_view name : reads) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      readers[producer->second].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.push(index);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t reader : readers[order.back()]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (awaited[index] > 0) Fail(Title(*nodes[index]), " depends on a cycle of nodes");
  }
  return order;
}

// What each call of a function copies or reads again, in entries of about 64 bytes.
size_t EntriesIn(const std::string& text) { return 1 + text.size() / 64; }

size_t EntriesIn(const std::vector<std::string>& texts) {
  size_t entries = 0;
  for (const std::string& text : texts) entries += EntriesIn(text);
  return entries;
}

size_t EntriesIn(const Attributes& attributes) {
  size_t entries = 0;
  for (const auto& [name, attribute] : attributes) {
    entries += EntriesIn(name) + EntriesIn(attribute.reference) + EntriesIn(attribute.texts) +
               (attribute.integers.size() + attribute.floats.size()) / 8;
  }
  return entries;
}

// Without its subgraphs.
size_t EntriesIn(const OnnxGraph& graph) {
  size_t entries = 0;
  for (const auto& [name, array] : graph.initializers) entries += EntriesIn(name);
  for (const std::vector<InputInfo>* ports : {&graph.inputs, &graph.outputs}) {
    for (const InputInfo& port : *ports)
      entries += EntriesIn(port.name) + EntriesIn(port.size_names);
  }
  for (const std::shared_ptr<OnnxNode>& node : graph.nodes) {
    entries += EntriesIn(node->op) + EntriesIn(node->name) + EntriesIn(node->inputs) +
               EntriesIn(node->outputs) + EntriesIn(node->attributes);
  }
  return entries;
}

// The names of one graph, or of one call of a function.
struct Scope {
  // Where its nodes go.
  size_t block;
  int64_t opset;
  int depth = 0;
  // Null for a function, which sees nothing outside it.
  const Scope* outer = nullptr;
  // The attributes of the call that it is part of.
  const Attributes* call = nullptr;
  std::unordered_map<std::string, size_t> values = {};

  void Define(const std::string& name, size_t value) {
    Require(name.empty() || values.emplace(name, value).second, "'", name, "' is defined twice");
  }
  size_t Find(const std::string& name) const {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    Require(outer != nullptr, "nothing defines '", name, "'");
    return outer->Find(name);
  }
  size_t FindResult(const std::string& name) const {
    Require(Find(name) != graph::kAbsent, "output '", name, "' is an input that was left out");
    return Find(name);
  }
};

class Importer {
 public:
  explicit Importer(Model model) : model_(std::move(model)) {}

  Graph Run() && {
    const OnnxGraph& graph = model_.graph;
    Scope scope{0, model_.opset};
    AddInitializers(graph, scope);
    for (const InputInfo& input : graph.inputs) {
      const auto given = scope.values.find(input.name);
      // One of 4 bits is packed, so a run cannot give another.
      if (given != scope.values.end() && IsUnpacked(given->second)) continue;
      if (given == scope.values.end() || !IsConstant(given->second)) {
        Require(source_.interface.inputs.size() < kMostInputs, "there are more than ", kMostInputs,
                " inputs");
        scope.Define(input.name, source_.AddInput(input));
        four_bits_.Note(source_.interface.input_values.back(), graph.input_types.at(input.name));
        continue;
      }
      source_.interface.overridable.push_back(input);
      source_.interface.overridable_values.push_back(given->second);
    }
    AddNodes(graph, scope);
    Require(!graph.outputs.empty(), "the graph has no output");
    for (const OutputInfo& output : graph.outputs)
      source_.AddOutput(output, scope.FindResult(output.name));
    source_.metadata = std::move(model_.metadata);
    return graph_;
  }

 private:
  bool IsConstant(size_t value) const {
    return !source_.definitions[source_.definition_of[value]].constant.is_none();
  }

  bool IsUnpacked(size_t value) const {
    return source_.definitions[source_.definition_of[value]].expand != nullptr;
  }

  // Functions that call each other could multiply a small file.
  void Charge(size_t entries) {
    entries_ += entries;
    Require(entries_ <= kMostEntries, "with its functions written out, it has more than ",
            kMostEntries, " names and attribute values");
  }

  void AddInitializers(const OnnxGraph& graph, Scope& scope) {
    for (const auto& [name, tensor] : graph.initializers)
      scope.Define(name, four_bits_.AddConstant(source_, scope.block, name, tensor));
  }

  void AddNodes(const OnnxGraph& graph, Scope& scope) {
    Require(scope.depth <= kMostNesting, "its subgraphs and functions nest more than ",
            kMostNesting, " deep");
    if (scope.call != nullptr) Charge(EntriesIn(graph));
    for (const size_t index : RunningOrder(graph.nodes)) {
      InContext(Title(*graph.nodes[index]),
                [&] { AddNode(Resolved(graph.nodes[index], scope), scope); });
    }
  }

  // With the attributes of the call in place of references to them.
  std::shared_ptr<const OnnxNode> Resolved(const std::shared_ptr<OnnxNode>& given,
                                           const Scope& scope) {
    const auto refers = [](const auto& entry) { return !entry.second.reference.empty(); };
    if (std::none_of(given->attributes.begin(), given->attributes.end(), refers)) return given;
    Require(scope.call != nullptr, "it refers to a function's attribute, but is in no function");
    auto node = std::make_shared<OnnxNode>(*given);
    node->attributes.clear();
    for (const auto& [name, own] : given->attributes) {
      if (own.reference.empty()) {
        node->attributes.emplace(name, own);
      } else if (const auto passed = scope.call->find(own.reference); passed != scope.call->end()) {
        // Its names would be those of the caller.
        Require(passed->second.graph == nullptr, "the function's attribute '", own.reference,
                "' is a subgraph, which is not supported");
        node->attributes.emplace(name, passed->second);
      }
    }
    Charge(EntriesIn(node->attributes));
    Lacks lacks;
    if (model_.functions.count(node->op) == 0) NoteLacks(*node, &lacks);
    Refuse(lacks);
    return node;
  }

  void AddNode(const std::shared_ptr<const OnnxNode>& node, Scope& scope) {
    std::vector<size_t> arguments;
    for (const std::string& input : node->inputs)
      arguments.push_back(input.empty() ? graph::kAbsent : scope.Find(input));
    if (const auto function = model_.functions.find(node->op); function != model_.functions.end())
      return AddCall(*node, function->second, arguments, scope);
    Require(scope.opset >= 1 || node->op.find('.') != std::string::npos,
            "the model names no version of ONNX's operators, as happens when it is cut short");
    if (node->op == "Constant") {
      const Tensor tensor = ValueOfConstant(*node);
      const std::string& name = node->outputs[0];
      return scope.Define(name, four_bits_.AddConstant(source_, scope.block, name, tensor));
    }
    // It may be given a sequence, so it is no more than another name.
    if (node->op == "Identity") {
      Require(arguments.size() == 1 && node->outputs.size() == 1,
              "it must have one input and one output");
      return scope.Define(node->outputs[0], arguments[0]);
    }
    if (IsHostNode(*node)) return AddHostNode(*node, std::move(arguments), scope);
    const FourBitValues::Lowered lowered = four_bits_.Prepare(node, arguments);
    const LoweringRule& rule = *lowered.rule;
    arguments.resize(std::min(arguments.size(), rule.most_inputs));
    NoteGrowth({*node, scope.opset}, arguments);
    graph::Definition definition{node->name, node->outputs.size(), 0, {}, std::move(arguments)};
    while (definition.count > 0 && node->outputs[definition.count - 1].empty()) --definition.count;
    const size_t count = definition.count;
    size_t value = 0;
    if (rule.lower != nullptr) {
      value = node->op == kFlexAttention
                  ? AddFlexAttention(*node, rule, std::move(definition), scope)
                  : AddLowered(lowered.node, rule, std::move(definition), scope);
    } else {
      value = AddActor({*node, scope.opset}, rule, std::move(definition), scope);
    }
    if (count > 0) four_bits_.Note(value, lowered.result_type);
    for (size_t i = 0; i < count; ++i) scope.Define(node->outputs[i], value++);
  }

  void AddHostNode(const OnnxNode& node, std::vector<size_t> arguments, Scope& scope) {
    graph::Definition definition = DefineHostNode(node, std::move(arguments));
    const size_t count = definition.count;
    const size_t first = source_.AddNode(std::move(definition), scope.block);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Require(i < count || node.outputs[i].empty(), "it lists ", node.outputs.size(),
              " outputs, but the host's operator has ", count);
      scope.Define(node.outputs[i], first + i);
    }
  }

  void NoteGrowth(const NodeReader& reader, const std::vector<size_t>& arguments) {
    if (reader.node.op == "Concat" && !arguments.empty())
      source_.growing_axes.emplace(arguments[0], reader.Int("axis", 1));
    if (reader.node.op == "com.microsoft.GroupQueryAttention" && arguments.size() > 4)
      source_.growing_axes.insert({{arguments[3], 2}, {arguments[4], 2}});
  }

  size_t AddLowered(const std::shared_ptr<const OnnxNode>& node, const LoweringRule& rule,
                    graph::Definition definition, const Scope& scope) {
    definition.draws = rule.draws;
    definition.expand = [node, &rule, opset = scope.opset](graph::Program& program,
                                                           const Values& inputs) {
      return InContext(Title(*node), [&] {
        return rule.lower(Lowering(program, {*node, opset}, inputs));
      });
    };
    return source_.AddNode(std::move(definition), scope.block);
  }

  // Its subgraphs are written out between its steps, so that the passes see them.
  size_t AddFlexAttention(const OnnxNode& node, const LoweringRule& rule,
                          graph::Definition definition, const Scope& scope) {
    Require(definition.count == 1, "it must have one output");
    definition.inputs.resize(4, graph::kAbsent);
    for (const std::string step : {"score_mod", "prob_mod", "output"}) {
      auto part = std::make_shared<OnnxNode>(node);
      part->attributes["step"].texts = {step};
      size_t& value = definition.inputs[3];
      value = AddLowered(part, rule, definition, scope);
      if (node.attributes.count(step) == 0) continue;
      const OnnxGraph& graph = NodeReader(node, scope.opset).Subgraph(step.c_str());
      Require(graph.inputs.size() == 1 && graph.outputs.size() == 1, "its ", step,
              " must have one input and one output");
      Scope inner{scope.block, scope.opset, scope.depth + 1, &scope, scope.call};
      inner.Define(graph.inputs[0].name, value);
      AddInitializers(graph, inner);
      AddNodes(graph, inner);
      value = inner.FindResult(graph.outputs[0].name);
    }
    return definition.inputs[3];
  }

  size_t AddActor(const NodeReader& reader, const LoweringRule& rule, graph::Definition definition,
                  const Scope& scope) {
    const graph::Action act = rule.act(reader);
    for (const std::string_view name : Split(rule.attributes, ' ')) {
      const auto attribute = reader.node.attributes.find(std::string(name));
      if (attribute != reader.node.attributes.end() && attribute->second.graph)
        definition.blocks.push_back(AddBlock(*attribute->second.graph, scope));
    }
    if (!act) return source_.AddChoice(std::move(definition), scope.block);
    definition.act = [act, title = Title(reader.node), count = definition.count](
                         graph::Data inputs, graph::BlockCall run) {
      graph::Data results = InContext(title, [&] { return act(std::move(inputs), run); });
      Require(results.size() >= count, title, " lists ", count, " outputs, but has ",
              results.size());
      return results;
    };
    return source_.AddNode(std::move(definition), scope.block);
  }

  size_t AddBlock(const OnnxGraph& graph, const Scope& outer) {
    Scope scope{source_.blocks.size(), outer.opset, outer.depth + 1, &outer, outer.call};
    source_.blocks.emplace_back();
    for (const InputInfo& input : graph.inputs)
      scope.Define(input.name, source_.AddParameter(input.name, scope.block));
    AddInitializers(graph, scope);
    AddNodes(graph, scope);
    for (const OutputInfo& output : graph.outputs) {
      const size_t result = scope.FindResult(output.name);
      Require(four_bits_.TypeOf(result) == 0, "its subgraph's output '", output.name,
              "' is int4 or uint4, which is not supported");
      source_.blocks[scope.block].results.push_back(result);
    }
    return scope.block;
  }

  void AddCall(const OnnxNode& node, const Function& function, const std::vector<size_t>& arguments,
               Scope& caller) {
    const OnnxGraph& body = function.body;
    Require(arguments.size() <= body.inputs.size() && node.outputs.size() <= body.outputs.size(),
            "its function has only ", body.inputs.size(), " inputs and ", body.outputs.size(),
            " outputs");
    Charge(EntriesIn(function.defaults));
    Attributes call = node.attributes;
    call.insert(function.defaults.begin(), function.defaults.end());
    Scope scope{caller.block, function.opset, caller.depth + 1, nullptr, &call};
    for (size_t i = 0; i < body.inputs.size(); ++i)
      scope.Define(body.inputs[i].name, i < arguments.size() ? arguments[i] : graph::kAbsent);
    AddNodes(body, scope);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty())
        caller.Define(node.outputs[i], scope.FindResult(body.outputs[i].name));
    }
  }

  Model model_;
  FourBitValues four_bits_;
  Graph graph_;
  graph::Source& source_ = graph::SourceBridge::ToChange(graph_);
  size_t entries_ = 0;
};

}  // namespace
}  // namespace io::onnx

Graph LoadOnnx(const std::string& path) {
  return io::ReadFile(path, [&](io::Input& file) {
    const Buffer contents = file.ReadAll();
    io::onnx::ExternalData external(path);
    io::onnx::TensorReader tensors(external);
    return io::onnx::Importer(ReadModel(io::BytesOf(contents), tensors)).Run();
  });
}

Graph ParseOnnx(std::string_view bytes) {
  return io::InContext("the ONNX model", [&] {
    io::RefuseLfsPointer(bytes);
    io::onnx::TensorReader tensors;
    return io::onnx::Importer(ReadModel(bytes, tensors)).Run();
  });
}

}  // namespace dnnl_ops
