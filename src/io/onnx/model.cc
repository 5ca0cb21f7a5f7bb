#include "io/onnx/model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "io/onnx/rules.h"
#include "io/onnx/wire.h"

namespace dnnl_ops::io::onnx {
namespace {

using Messages = std::vector<std::string_view>;

// Those of ONNX 1.24. A later version may give an operator or a field another meaning.
constexpr int64_t kNewestOpset = 29;
constexpr int64_t kNewestIrVersion = 14;
constexpr size_t kMostNodes = 1 << 18;
constexpr size_t kMostPorts = 1 << 14;
constexpr size_t kMostAttributes = 64;

// The messages or texts in the fields of one number.
Messages ListOf(std::string_view bytes, uint32_t number, size_t most, const char* what) {
  Messages list;
  for (Message message(bytes); message.Next();) {
    message.Read(number, &list);
    Require(list.size() <= most, "there are more than ", most, " ", what);
  }
  return list;
}

bool IsStandard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string OperatorName(std::string_view domain, std::string_view op, std::string_view overload) {
  std::string name = IsStandard(domain) ? std::string(op) : StrCat(domain, ".", op);
  return overload.empty() ? name : StrCat(name, ":", overload);
}

int64_t IntegerOf(std::string_view bytes, uint32_t number, int64_t if_absent) {
  for (Message message(bytes); message.Next();) message.Read(number, &if_absent);
  return if_absent;
}

// The version of the standard operators, among the imports in the fields of that number.
int64_t OpsetOf(std::string_view bytes, uint32_t number, int64_t if_absent) {
  int64_t version = if_absent;
  for (const std::string_view opset : ListOf(bytes, number, kMostPorts, "opsets")) {
    if (IsStandard(FieldOf(opset, 1))) version = IntegerOf(opset, 2, 0);
  }
  Require(version <= kNewestOpset, "it has opset ", version,
          ", and the newest that this release knows is ", kNewestOpset);
  return version;
}

// The TypeProto.Tensor of a ValueInfoProto, which may be optional. Its data() is null for any
// other.
std::string_view TensorTypeOf(std::string_view value) {
  const std::string_view type = FieldOf(value, 2);
  const std::string_view optional = FieldOf(type, 9);
  return FieldOf(optional.empty() ? type : FieldOf(optional, 1), 1);
}

// A type that we lack is left unknown.
InputInfo ReadValueInfo(std::string_view bytes) {
  InputInfo info{std::string(FieldOf(bytes, 1))};
  const std::string_view tensor = TensorTypeOf(bytes);
  info.dtype = FindTypeFlagOfOnnx(IntegerOf(tensor, 1, 0)).value_or(-1);
  const std::string_view shape = FieldOf(tensor, 2);
  if (shape.data() == nullptr) return info;
  info.shape = {};
  InContext(StrCat("'", info.name, "'"), [&] {
    for (const std::string_view size : ListOf(shape, 1, TShape::kMaxRank, "axes")) {
      info.shape.push_back(std::max<int64_t>(IntegerOf(size, 1, -1), -1));
      info.size_names.emplace_back(FieldOf(size, 2));
    }
  });
  return info;
}

class Reader {
 public:
  void ReadGraph(std::string_view bytes, int depth, OnnxGraph* graph) {
    Require(depth <= kMostNesting, "its subgraphs nest more than ", kMostNesting, " deep");
    Require(FieldOf(bytes, 15).data() == nullptr, "sparse initializers are not supported");
    graph->initializer_messages = ListOf(bytes, 5, kMostNodes, "initializers");
    for (const std::string_view input : ListOf(bytes, 11, kMostNodes, "inputs")) {
      const InputInfo& info = graph->inputs.emplace_back(ReadValueInfo(input));
      graph->input_types[info.name] = IntegerOf(TensorTypeOf(input), 1, 0);
    }
    for (const std::string_view output : ListOf(bytes, 12, kMostPorts, "outputs"))
      graph->outputs.push_back(ReadValueInfo(output));
    ReadNodes(bytes, 1, depth, graph);
  }

  Function ReadFunction(std::string_view bytes, int64_t opset) {
    Function function{OpsetOf(bytes, 9, opset), ReadAttributes(bytes, 11, 0), {}};
    for (const std::string_view name : ListOf(bytes, 4, kMostPorts, "inputs of a function"))
      function.body.inputs.push_back({std::string(name)});
    for (const std::string_view name : ListOf(bytes, 5, kMostPorts, "outputs of a function"))
      function.body.outputs.push_back({std::string(name)});
    ReadNodes(bytes, 7, 0, &function.body);
    return function;
  }

 private:
  void ReadNodes(std::string_view bytes, uint32_t number, int depth, OnnxGraph* graph) {
    const Messages nodes = ListOf(bytes, number, kMostNodes, "nodes");
    node_count_ += nodes.size();
    Require(node_count_ <= kMostNodes, "there are more than ", kMostNodes, " nodes");
    for (const std::string_view message : nodes) {
      const Messages inputs = ListOf(message, 1, kMostPorts, "inputs of a node");
      const Messages outputs = ListOf(message, 2, kMostPorts, "outputs of a node");
      OnnxNode node{OperatorName(FieldOf(message, 7), FieldOf(message, 4), FieldOf(message, 8)),
                    std::string(FieldOf(message, 3)),
                    {inputs.begin(), inputs.end()},
                    {outputs.begin(), outputs.end()},
                    ReadAttributes(message, 5, depth)};
      if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
      graph->nodes.push_back(std::make_shared<OnnxNode>(std::move(node)));
    }
  }

  Attributes ReadAttributes(std::string_view bytes, uint32_t number, int depth) {
    Attributes attributes;
    for (const std::string_view message :
         ListOf(bytes, number, kMostAttributes, "attributes of a node")) {
      const std::string name(FieldOf(message, 1));
      Require(attributes.emplace(name, ReadAttribute(message, depth)).second, "node '",
              FieldOf(bytes, 3), "' has the attribute '", name, "' twice");
    }
    return attributes;
  }

  Attribute ReadAttribute(std::string_view bytes, int depth) {
    Attribute attribute;
    std::string_view part;
    for (Message message(bytes); message.Next();) {
      message.Read(2, &attribute.floats);
      message.Read(3, &attribute.integers);
      message.Read(5, &attribute.tensor_message);
      message.Read(7, &attribute.floats);
      message.Read(8, &attribute.integers);
      if (message.Read(4, &part) || message.Read(9, &part)) attribute.texts.emplace_back(part);
      if (message.Read(21, &part)) attribute.reference = part;
      Require(attribute.texts.size() <= kMostPorts, "an attribute has more than ", kMostPorts,
              " strings");
    }
    if (const std::string_view graph = FieldOf(bytes, 6); graph.data() != nullptr) {
      attribute.graph = std::make_shared<OnnxGraph>();
      ReadGraph(graph, depth + 1, attribute.graph.get());
    }
    // Writers that follow proto3 leave out a zero or an empty string.
    const int64_t type = IntegerOf(bytes, 20, 0);
    if (type == 1) attribute.floats.resize(1);
    if (type == 2) attribute.integers.resize(1);
    if (type == 3) attribute.texts.resize(1);
    attribute.is_list = type >= 6 && type <= 8;
    return attribute;
  }

  size_t node_count_ = 0;
};

// Calls visit(graph) for it and for each graph inside it.
template <typename Visit>
void ForEachGraph(OnnxGraph& graph, const Visit& visit) {
  visit(graph);
  for (const std::shared_ptr<OnnxNode>& node : graph.nodes) {
    for (auto& [name, attribute] : node->attributes) {
      if (attribute.graph) ForEachGraph(*attribute.graph, visit);
    }
  }
}

// The functions that the graph calls, at any depth, and in `lacks` what it or they need and we
// lack.
std::set<Function*> Survey(Model& model, Lacks* lacks) {
  std::set<Function*> called;
  std::vector<OnnxGraph*> pending{&model.graph};
  const auto survey = [&](const OnnxGraph& graph) {
    for (const std::shared_ptr<OnnxNode>& node : graph.nodes) {
      const auto function = model.functions.find(node->op);
      if (function == model.functions.end()) {
        NoteLacks(*node, lacks);
      } else if (called.insert(&function->second).second) {
        pending.push_back(&function->second.body);
      }
    }
  };
  while (!pending.empty()) {
    OnnxGraph* graph = pending.back();
    pending.pop_back();
    ForEachGraph(*graph, survey);
  }
  return called;
}

void NoteLackingTypes(std::string_view graph, Lacks* lacks) {
  for (const auto& [number, side] : {std::pair(11, "input"), std::pair(12, "output")}) {
    for (const std::string_view value : ListOf(graph, number, kMostNodes, side)) {
      const std::string title = StrCat(side, " '", FieldOf(value, 1), "'");
      const std::string_view tensor = TensorTypeOf(value);
      if (!FieldOf(value, 2).empty() && tensor.data() == nullptr)
        lacks->others.insert(title + " is not a tensor");
      if (const int64_t type = IntegerOf(tensor, 1, 0); type != 0 && !FindTypeFlagOfOnnx(type))
        lacks->others.insert(title + ": " + LackOfType(type));
    }
  }
}

void ReadTensors(Attributes& attributes, TensorReader& tensors) {
  std::string name;
  for (auto& [key, attribute] : attributes) {
    if (attribute.tensor_message.data() != nullptr)
      attribute.tensor = tensors.Read(std::exchange(attribute.tensor_message, {}), &name);
  }
}

// Before IR version 4, even a subgraph had to list its initializers among its inputs.
void DropInitializedInputs(OnnxGraph& graph) {
  std::set<std::string_view> names;
  for (const auto& [name, array] : graph.initializers) names.insert(name);
  const auto is_given = [&](const InputInfo& input) { return names.count(input.name) > 0; };
  graph.inputs.erase(std::remove_if(graph.inputs.begin(), graph.inputs.end(), is_given),
                     graph.inputs.end());
}

void ReadTensors(OnnxGraph& outermost, TensorReader& tensors) {
  ForEachGraph(outermost, [&](OnnxGraph& graph) {
    for (const std::string_view message : std::exchange(graph.initializer_messages, {})) {
      std::string name;
      const Tensor tensor = tensors.Read(message, &name);
      graph.initializers.emplace_back(name, tensor);
    }
    if (&graph != &outermost) DropInitializedInputs(graph);
    for (const std::shared_ptr<OnnxNode>& node : graph.nodes)
      ReadTensors(node->attributes, tensors);
  });
}

ModelMetadata ReadMetadata(std::string_view model, std::string_view graph) {
  const auto text = [](std::string_view bytes, uint32_t number) {
    return std::string(FieldOf(bytes, number));
  };
  ModelMetadata metadata{text(model, 2), text(model, 3), text(model, 4),  IntegerOf(model, 5, 0),
                         text(model, 6), text(graph, 2), text(graph, 10), {}};
  for (const std::string_view entry : ListOf(model, 14, kMostNodes, "metadata entries"))
    metadata.properties[text(entry, 1)] = text(entry, 2);
  return metadata;
}

Model ReadParts(std::string_view bytes, TensorReader& tensors) {
  Model model;
  const std::string_view graph = FieldOf(bytes, 7);
  Require(graph.data() != nullptr, "it is not an ONNX model: there is no graph");
  const int64_t ir_version = IntegerOf(bytes, 1, 0);
  Require(ir_version <= kNewestIrVersion, "it has IR version ", ir_version,
          ", and the newest that this release knows is ", kNewestIrVersion);
  model.opset = OpsetOf(bytes, 8, 0);
  model.metadata = ReadMetadata(bytes, graph);
  Reader reader;
  reader.ReadGraph(graph, 0, &model.graph);
  for (const std::string_view function : ListOf(bytes, 25, kMostNodes, "functions")) {
    const std::string name =
        OperatorName(FieldOf(function, 10), FieldOf(function, 1), FieldOf(function, 13));
    Require(model.functions.emplace(name, reader.ReadFunction(function, model.opset)).second,
            "the function ", name, " is defined twice");
  }

  Lacks lacks;
  const std::set<Function*> called = Survey(model, &lacks);
  NoteLackingTypes(graph, &lacks);
  Refuse(lacks);
  Require(!ListOf(bytes, 8, kMostPorts, "opsets").empty(),
          "it names no version of ONNX's operators, as happens when it is cut short");
  ReadTensors(model.graph, tensors);
  for (Function* function : called) {
    ReadTensors(function->body, tensors);
    ReadTensors(function->defaults, tensors);
  }
  return model;
}

}  // namespace

Model ReadModel(std::string_view bytes, TensorReader& tensors) {
  Require(bytes.size() <= INT32_MAX, "it has ", bytes.size(),
          " bytes, and an ONNX file has less than 2 GiB");
  try {
    return ReadParts(bytes, tensors);
  } catch (const protozero::end_of_buffer_exception&) {
    Fail("it is truncated, or not an ONNX model: a field runs past the end of its message");
  } catch (const protozero::exception& error) {
    Fail("it is damaged, or not an ONNX model: ", error.what());
  }
}

}  // namespace dnnl_ops::io::onnx
