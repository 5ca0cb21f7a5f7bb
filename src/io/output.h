// Writing files so that a failure loses nothing.
#pragma once

#include <cstdio>
#include <functional>
#include <string>
#include <string_view>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::io {

class ByteWriter {
 public:
  explicit ByteWriter(std::FILE* file) : file_(file) {}

  void Write(std::string_view bytes) const;
  template <typename T>
  void WriteNumber(T value) const {
    Write({reinterpret_cast<const char*>(&value), sizeof(T)});
  }
  // In plain order.
  void WriteElements(const NDArray& array) const;

 private:
  std::FILE* file_;
};

// An earlier file stays as it is unless all goes well. A link stays too, and the file that it names
// is replaced or made.
void ReplaceFile(const std::string& path, const std::function<void(const ByteWriter&)>& write);

}  // namespace dnnl_ops::io
