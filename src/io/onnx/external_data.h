// Tensors that lie in files beside a model's own. They are copied, so that the loaded model does
// not depend on those files.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::io::onnx {

class ExternalData {
 public:
  // A tensor's "location", "offset" and "length".
  using Entries = std::map<std::string_view, std::string_view>;

  explicit ExternalData(const std::string& model_path);

  NDArray Read(const Entries& entries, const TShape& shape, int dtype);

 private:
  std::filesystem::path Find(const std::string& location) const;

  std::filesystem::path model_path_;
  // Each file as its first tensor found it. A model may have more files than can stay open.
  std::map<std::string, struct stat> first_statuses_;
};

}  // namespace dnnl_ops::io::onnx
