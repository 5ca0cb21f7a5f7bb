#include "io/onnx/model.h"

#include <set>

#include "io/onnx/lowering.h"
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

std::string OperatorOf(std::string_view node) {
  const std::string_view domain = FieldOf(node, 7);
  return IsStandard(domain) ? std::string(FieldOf(node, 4)) : StrCat(domain, ".", FieldOf(node, 4));
}

int64_t IntegerOf(std::string_view bytes, uint32_t number, int64_t if_absent) {
  for (Message message(bytes); message.Next();) message.Read(number, &if_absent);
  return if_absent;
}

void RequireKnownOperators(const Messages& nodes) {
  std::set<std::string> lacking;
  for (const std::string_view node : nodes) {
    const std::string op = OperatorOf(node);
    if (op != "Constant" && FindLowering(op) == nullptr) lacking.insert(op);
  }
  RefuseOperators(lacking);
}

Attribute ReadAttribute(std::string_view bytes, TensorReader& tensors) {
  Attribute attribute;
  std::string_view part;
  std::string tensor_name;
  for (Message message(bytes); message.Next();) {
    message.Read(2, &attribute.floats);
    message.Read(3, &attribute.integers);
    message.Read(7, &attribute.floats);
    message.Read(8, &attribute.integers);
    if (message.Read(4, &part) || message.Read(9, &part)) attribute.texts.emplace_back(part);
    if (message.Read(5, &part)) attribute.tensor = tensors.Read(part, &tensor_name);
    Require(attribute.texts.size() <= kMostPorts, "an attribute has more than ", kMostPorts,
            " strings");
  }
  // Writers that follow proto3 leave out a zero or an empty string.
  const int64_t type = IntegerOf(bytes, 20, 0);
  if (type == 1) attribute.floats.resize(1);
  if (type == 2) attribute.integers.resize(1);
  if (type == 3) attribute.texts.resize(1);
  return attribute;
}

OnnxNode ReadNode(std::string_view bytes, TensorReader& tensors) {
  const Messages inputs = ListOf(bytes, 1, kMostPorts, "inputs of a node");
  const Messages outputs = ListOf(bytes, 2, kMostPorts, "outputs of a node");
  OnnxNode node{OperatorOf(bytes),
                std::string(FieldOf(bytes, 3)),
                {inputs.begin(), inputs.end()},
                {outputs.begin(), outputs.end()},
                {}};
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  for (const std::string_view attribute :
       ListOf(bytes, 5, kMostAttributes, "attributes of a node")) {
    const std::string name(FieldOf(attribute, 1));
    Require(node.attributes.emplace(name, ReadAttribute(attribute, tensors)).second, "node '",
            node.name, "' has the attribute '", name, "' twice");
  }
  return node;
}

InputInfo ReadInput(std::string_view bytes) {
  InputInfo input{std::string(FieldOf(bytes, 1))};
  InContext(StrCat("input '", input.name, "'"), [&] {
    const std::string_view type = FieldOf(bytes, 2);
    const std::string_view tensor = FieldOf(type, 1);
    Require(type.empty() || tensor.data() != nullptr, "it is not a tensor");
    if (const int64_t element = IntegerOf(tensor, 1, 0); element != 0)
      input.dtype = TypeFlagOfOnnx(element);
    const std::string_view shape = FieldOf(tensor, 2);
    if (shape.data() == nullptr) return;
    input.shape = {};
    for (const std::string_view size : ListOf(shape, 1, TShape::kMaxRank, "axes"))
      input.shape.push_back(std::max<int64_t>(IntegerOf(size, 1, -1), -1));
  });
  return input;
}

Model ReadParts(std::string_view bytes, TensorReader& tensors) {
  Model model;
  const std::string_view graph = FieldOf(bytes, 7);
  Require(graph.data() != nullptr, "it is not an ONNX model: there is no graph");
  for (const std::string_view opset : ListOf(bytes, 8, kMostPorts, "opsets")) {
    if (IsStandard(FieldOf(opset, 1))) model.opset = IntegerOf(opset, 2, 0);
  }
  const int64_t ir_version = IntegerOf(bytes, 1, 0);
  Require(ir_version <= kNewestIrVersion, "it has IR version ", ir_version,
          ", and the newest that this release knows is ", kNewestIrVersion);
  Require(model.opset <= kNewestOpset, "it has opset ", model.opset,
          ", and the newest that this release knows is ", kNewestOpset);
  const Messages nodes = ListOf(graph, 1, kMostNodes, "nodes");
  RequireKnownOperators(nodes);
  Require(model.opset >= 1,
          "it names no version of ONNX's operators, as happens when it is cut short");
  Require(FieldOf(graph, 15).data() == nullptr, "sparse initializers are not supported");

  std::set<std::string_view> initialized;
  for (const std::string_view tensor : ListOf(graph, 5, kMostNodes, "initializers")) {
    std::string name;
    const NDArray array = tensors.Read(tensor, &name);
    model.initializers.emplace_back(name, array);
    initialized.insert(FieldOf(tensor, 8));
  }
  for (const std::string_view input : ListOf(graph, 11, kMostNodes, "inputs")) {
    if (initialized.count(FieldOf(input, 1)) == 0) model.inputs.push_back(ReadInput(input));
    Require(model.inputs.size() <= kMostPorts, "there are more than ", kMostPorts, " inputs");
  }
  for (const std::string_view output : ListOf(graph, 12, kMostPorts, "outputs"))
    model.outputs.emplace_back(FieldOf(output, 1));
  for (const std::string_view node : nodes) model.nodes.push_back(ReadNode(node, tensors));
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
