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
// int4 and uint4, whose flags are those of int8 and uint8 (four_bits.h).
constexpr bool HasFourBits(int64_t onnx_type) { return onnx_type == 21 || onnx_type == 22; }

struct Tensor {
  // For a type of 4 bits this is a uint8 vector, with two elements in each byte.
  NDArray array;
  int64_t onnx_type = 0;
  TShape shape;
};

class TensorReader {
 public:
  // For a model in the caller's memory.
  TensorReader() = default;
  // For one that was read from a file into memory of our own. Each tensor's part of that is given
  // back once it has been copied, and so can be read only once.
  explicit TensorReader(ExternalData& external) : external_(&external) {}

  Tensor Read(std::string_view message, std::string* name);

 private:
  struct Fields;

  Tensor TensorOf(const Fields& fields);
  NDArray ArrayOf(const Fields& fields, const TShape& shape, int dtype);
  NDArray FromBytes(std::string_view bytes, const TShape& shape, int dtype);
  void CountBytes(int64_t bytes);

  ExternalData* external_ = nullptr;
  // Many tensors could name the same external bytes.
  int64_t total_bytes_ = 0;
};

}  // namespace dnnl_ops::io::onnx
