// The parts of ONNX's ModelProto that running it takes. Subgraphs are never entered, so nothing
// nests.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "io/onnx/tensor.h"

namespace dnnl_ops::io::onnx {

// A single value is a list of one.
struct Attribute {
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<std::string> texts;
  NDArray tensor;
};

struct OnnxNode {
  // With its domain in front, unless that is the standard one.
  std::string op;
  std::string name;
  // An empty name stands for one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

struct Model {
  int64_t opset = 0;
  std::vector<std::pair<std::string, NDArray>> initializers;
  // Without those that an initializer gives.
  std::vector<InputInfo> inputs;
  std::vector<std::string> outputs;
  std::vector<OnnxNode> nodes;
};

// Operators that we lack are all named before any tensor is read, since that may fail too.
Model ReadModel(std::string_view bytes, TensorReader& tensors);

}  // namespace dnnl_ops::io::onnx
