// Writes small ONNX models, field by field, with no code of the reader's.
#pragma once

#include <string>
#include <vector>

#include "harness/tensor.h"

namespace dnnl_ops::test::onnx {

using Names = std::vector<std::string>;
using Integers = std::vector<int64_t>;

inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
inline std::string Field(int number, int64_t value) { return Varint(number << 3) + Varint(value); }
inline std::string Field(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
}
template <typename T>
std::string Fields(int number, const std::vector<T>& values) {
  std::string bytes;
  for (const T& value : values) bytes += Field(number, value);
  return bytes;
}

inline std::string FloatBytes(const Values& values) {
  const std::vector<float> floats(values.begin(), values.end());
  return {reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float)};
}

// Parts of a graph.
inline std::string Initializer(const std::string& name, const Integers& shape, int type,
                               const std::string& data) {
  return Field(5, Fields(1, shape) + Field(2, type) + Field(8, name) + data);
}
inline std::string Floats(const std::string& name, const Tensor& tensor) {
  return Initializer(name, {tensor.shape.begin(), tensor.shape.end()}, 1,
                     Field(9, FloatBytes(tensor.values)));
}
inline std::string Int64s(const std::string& name, const Integers& values) {
  return Initializer(name, {static_cast<int64_t>(values.size())}, 7, Fields(7, values));
}
// A size of -1 is named instead.
inline std::string Input(const std::string& name, const Integers& shape, int type = 1) {
  std::string sizes;
  for (const int64_t size : shape) sizes += Field(1, size < 0 ? Field(2, "any") : Field(1, size));
  return Field(11, Field(1, name) + Field(2, Field(1, Field(1, type) + Field(2, sizes))));
}
inline std::string UntypedInput(const std::string& name) { return Field(11, Field(1, name)); }
inline std::string Output(const std::string& name) { return Field(12, Field(1, name)); }
inline std::string Node(const std::string& op, const Names& inputs, const Names& outputs,
                        const std::string& more = "") {
  return Field(1, Fields(1, inputs) + Fields(2, outputs) + Field(4, op) + more);
}

// Parts of a node.
inline std::string Int(const std::string& name, int64_t value) {
  return Field(5, Field(1, name) + Field(3, value));
}
inline std::string Ints(const std::string& name, const Integers& values) {
  return Field(5, Field(1, name) + Fields(8, values));
}
inline std::string Float(const std::string& name, double value) {
  return Field(5, Field(1, name) + Varint(2 << 3 | 5) + FloatBytes({value}));
}
inline std::string String(const std::string& name, const std::string& text) {
  return Field(5, Field(1, name) + Field(4, text));
}
inline std::string Subgraph(const std::string& name, const std::string& graph) {
  return Field(5, Field(1, name) + Field(6, graph));
}

inline std::string Model(const std::string& graph, int opset = 17) {
  return Field(1, 8) + Field(7, graph) + Field(8, Field(2, opset));
}

}  // namespace dnnl_ops::test::onnx
