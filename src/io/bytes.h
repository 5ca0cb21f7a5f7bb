// Reading and writing the bytes of files.
#pragma once

#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::io {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are read as little-endian");

// Goes through bytes from the front. `what` names a part, for the error if they run out.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  size_t left() const { return rest_.size(); }
  std::string_view Take(uint64_t count, size_t element_bytes, const char* what);
  template <typename T>
  T Read(const char* what) {
    T value;
    std::memcpy(&value, Take(1, sizeof(T), what).data(), sizeof(T));
    return value;
  }

 private:
  std::string_view rest_;
};

// A new array of exactly these bytes, in a dense layout. Any byte but 0 is true.
NDArray ArrayFromBytes(std::string_view bytes, const Layout& layout, int dtype);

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

// An earlier file stays as it is unless all goes well.
void ReplaceFile(const std::string& path, const std::function<void(const ByteWriter&)>& write);

}  // namespace dnnl_ops::io
