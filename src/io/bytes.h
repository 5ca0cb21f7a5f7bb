// Reading numbers, texts and arrays from bytes.
#pragma once

#include <string>
#include <string_view>

#include "dnnl_ops/ndarray.h"
#include "io/input.h"

namespace dnnl_ops::io {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are read as little-endian");

// Goes through a part of an input from the front. `what` names what is read, for the error if the
// bytes run out.
class ByteReader {
 public:
  // From `offset` to the end.
  explicit ByteReader(Input& input, size_t offset = 0);

  size_t offset() const { return offset_; }
  size_t left() const { return end_ - offset_; }
  bool StartsWith(std::string_view text) const;

  // Moves past the next bytes, and returns a reader of them.
  ByteReader Take(uint64_t count, size_t element_bytes, const char* what);
  std::string ReadText(uint64_t count, const char* what);
  // A new array in a dense layout. Any byte but 0 is true.
  NDArray ReadArray(const Layout& layout, int dtype, const char* what);
  template <typename T>
  T Read(const char* what) {
    T value;
    input_->Read(Take(1, sizeof(T), what).offset_, sizeof(T), &value);
    return value;
  }

 private:
  Input* input_;
  size_t offset_;
  size_t end_;
};

}  // namespace dnnl_ops::io
