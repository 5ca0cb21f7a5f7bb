// From an ONNX model to a graph whose nodes are lowered when their shapes are known.
#include <memory>
#include <queue>
#include <unordered_map>

#include "dnnl_ops/io.h"
#include "graph/source/source.h"
#include "io/input.h"
#include "io/onnx/external_data.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops {
namespace io::onnx {
namespace {

std::string Title(const OnnxNode& node) { return StrCat(node.op, " node '", node.name, "'"); }

template <typename T>
NDArray ArrayOf(const std::vector<T>& values, bool is_scalar) {
  NDArray array(is_scalar ? TShape() : TShape{static_cast<dim_t>(values.size())}, TypeFlagOf<T>());
  array.SyncCopyFromCPU(values.data(), values.size());
  return array;
}

NDArray ValueOfConstant(const OnnxNode& node) {
  Require(node.attributes.size() == 1 && node.outputs.size() == 1,
          "it must have one attribute and one output");
  const auto& [name, attribute] = *node.attributes.begin();
  if (name == "value_float" || name == "value_floats")
    return ArrayOf(attribute.floats, name.back() != 's');
  if (name == "value_int" || name == "value_ints")
    return ArrayOf(attribute.integers, name.back() != 's');
  Require(name == "value" && !attribute.tensor.is_none(), "its attribute '", name,
          "' is not supported");
  return attribute.tensor;
}

class Importer {
 public:
  explicit Importer(Model model) : model_(std::move(model)) {}

  Graph Run() && {
    for (const auto& [name, array] : model_.initializers)
      Define(name, source_.AddConstant(name, array));
    for (const InputInfo& input : model_.inputs) Define(input.name, source_.AddInput(input));
    for (const size_t index : RunningOrder()) {
      InContext(Title(model_.nodes[index]), [&] { AddNode(std::move(model_.nodes[index])); });
    }
    Require(!model_.outputs.empty(), "the graph has no output");
    for (const std::string& output : model_.outputs) source_.AddOutput(output, Find(output));
    return graph_;
  }

 private:
  void Define(const std::string& name, size_t value) {
    Require(name.empty() || values_.emplace(name, value).second, "'", name, "' is defined twice");
  }

  size_t Find(const std::string& name) const {
    const auto found = values_.find(name);
    Require(found != values_.end(), "nothing defines '", name, "'");
    return found->second;
  }

  // The file's own order, except that a node waits for its inputs.
  std::vector<size_t> RunningOrder() const {
    const std::vector<OnnxNode>& nodes = model_.nodes;
    std::unordered_map<std::string_view, size_t> producers;
    for (size_t index = 0; index < nodes.size(); ++index) {
      for (const std::string& output : nodes[index].outputs) {
        Require(output.empty() ||
                    (values_.count(output) == 0 && producers.emplace(output, index).second),
                "'", output, "' is defined twice");
      }
    }
    std::vector<std::vector<size_t>> readers(nodes.size());
    std::vector<size_t> awaited(nodes.size(), 0);
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (size_t index = 0; index < nodes.size(); ++index) {
      for (const std::string& input : nodes[index].inputs) {
        const auto producer = producers.find(input);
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
      if (awaited[index] > 0) Fail(Title(nodes[index]), " depends on a cycle of nodes");
    }
    return order;
  }

  void AddNode(OnnxNode given) {
    if (given.op == "Constant") {
      const NDArray array = ValueOfConstant(given);
      return Define(given.outputs[0], source_.AddConstant(given.outputs[0], array));
    }
    const LoweringRule& rule = *FindLowering(given.op);
    rule.Check(given);
    while (!given.outputs.empty() && given.outputs.back().empty()) given.outputs.pop_back();
    std::vector<size_t> arguments;
    arguments.reserve(given.inputs.size());
    for (const std::string& input : given.inputs)
      arguments.push_back(input.empty() ? graph::Source::kAbsent : Find(input));
    const auto node = std::make_shared<const OnnxNode>(std::move(given));
    const auto expand = [node, &rule, opset = model_.opset](graph::Program& program,
                                                            const Values& inputs) {
      return InContext(Title(*node),
                       [&] { return rule.lower(Lowering(program, *node, opset, inputs)); });
    };
    size_t value = source_.AddNode(node->name, arguments, node->outputs.size(), expand);
    for (const std::string& output : node->outputs) Define(output, value++);
  }

  Model model_;
  Graph graph_;
  graph::Source& source_ = graph::SourceBridge::ToChange(graph_);
  std::unordered_map<std::string, size_t> values_;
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
