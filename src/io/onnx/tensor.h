// ONNX's TensorProto.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "dnnl_ops/ndarray.h"
#include "io/mapped_file.h"

namespace dnnl_ops::io::onnx {

// Throws for a type that the library lacks.
int TypeFlagOfOnnx(int64_t onnx_type);

class TensorReader {
 public:
  // For a model in memory.
  TensorReader() = default;
  TensorReader(const MappedFile& model, std::filesystem::path folder)
      : model_(&model), folder_(std::move(folder)) {}

  NDArray Read(std::string_view message, std::string* name);

 private:
  struct Fields;

  NDArray ArrayOf(const Fields& fields);
  NDArray FromBytes(std::string_view bytes, const TShape& shape, int dtype);
  NDArray FromExternalFile(const Fields& fields, const TShape& shape, int dtype);

  const MappedFile* model_ = nullptr;
  std::filesystem::path folder_;
  // Many tensors could name the same external bytes.
  int64_t total_bytes_ = 0;
};

}  // namespace dnnl_ops::io::onnx
