// ONNX's TensorProto.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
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
  // For one that is mapped from a file in `folder`.
  explicit TensorReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  NDArray Read(std::string_view message, std::string* name);

  // Large external tensors are not copied, so that a model is not in memory both as it is and
  // packed.
  using Files = std::map<std::filesystem::path, std::shared_ptr<const MappedFile>>;
  const Files& files_in_use() const { return files_; }

 private:
  struct Fields;

  NDArray ArrayOf(const Fields& fields);
  NDArray FromBytes(std::string_view bytes, const TShape& shape, int dtype);
  NDArray FromExternalFile(const Fields& fields, const TShape& shape, int dtype);

  std::filesystem::path folder_;
  Files files_;
  // Many tensors could name the same external bytes.
  int64_t total_bytes_ = 0;
};

}  // namespace dnnl_ops::io::onnx
