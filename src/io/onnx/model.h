// The parts of ONNX's ModelProto that running it takes.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "io/onnx/tensor.h"

namespace dnnl_ops::io::onnx {

// Of subgraphs and calls of functions, one inside another.
constexpr int kMostNesting = 32;

struct OnnxGraph;

// A single value is a list of one.
struct Attribute {
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<std::string> texts;
  bool is_list = false;
  // The message is read only once the whole model is known to be supported.
  std::string_view tensor_message;
  Tensor tensor;
  std::shared_ptr<OnnxGraph> graph;
  // In a function's body: the name of the function's attribute that this stands for.
  std::string reference;
};
using Attributes = std::map<std::string, Attribute>;

struct OnnxNode {
  // With its domain in front, unless that is the standard one, and a function's overload behind.
  std::string op;
  std::string name;
  // An empty name stands for one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

// Also the body of a function, whose inputs and outputs have only names.
struct OnnxGraph {
  std::vector<std::string_view> initializer_messages;
  std::vector<std::pair<std::string, Tensor>> initializers;
  // With those that an initializer gives.
  std::vector<InputInfo> inputs;
  // ONNX's element type for each of their names.
  std::map<std::string, int64_t> input_types;
  std::vector<OutputInfo> outputs;
  std::vector<std::shared_ptr<OnnxNode>> nodes;
};

struct Function {
  int64_t opset;
  Attributes defaults;
  OnnxGraph body;
};

struct Model {
  int64_t opset = 0;
  OnnxGraph graph;
  // By the `op` of the nodes that call them.
  std::map<std::string, Function> functions;
  ModelMetadata metadata;
};

// All that we lack is named before any tensor is read, since that may fail too.
Model ReadModel(std::string_view bytes, TensorReader& tensors);

}  // namespace dnnl_ops::io::onnx
