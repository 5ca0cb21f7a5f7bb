// ONNX's TensorProto.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "dnnl_ops/ndarray.h"
#include "io/errors.h"

namespace dnnl_ops::io::onnx {

class ExternalData;

// For a type that the library lacks, the first is empty, and the last throws what the second says.
std::optional<int> FindTypeFlagOfOnnx(int64_t onnx_type);
std::string LackOfType(int64_t onnx_type);
int TypeFlagOfOnnx(int64_t onnx_type);

class TensorReader {
 public:
  // For a model in the caller's memory.
  TensorReader() = default;
  // For one that was read from a file into memory of our own. Each tensor's part of that is given
  // back once it has been copied, and so can be read only once.
  explicit TensorReader(ExternalData& external) : external_(&external) {}

  NDArray Read(std::string_view message, std::string* name);

 private:
  struct Fields;

  NDArray ArrayOf(const Fields& fields);
  NDArray FromBytes(std::string_view bytes, const TShape& shape, int dtype);
  void CountBytes(int64_t bytes);

  ExternalData* external_ = nullptr;
  // Many tensors could name the same external bytes.
  int64_t total_bytes_ = 0;
};

}  // namespace dnnl_ops::io::onnx
