#include "io/bytes.h"

#include <algorithm>

#include "ndarray/array.h"

namespace dnnl_ops::io {

ByteReader::ByteReader(Input& input, size_t offset)
    : input_(&input), offset_(std::min(offset, input.size())), end_(input.size()) {}

bool ByteReader::StartsWith(std::string_view text) const {
  return input_->Text(offset_, std::min(text.size(), left())) == text;
}

ByteReader ByteReader::Take(uint64_t count, size_t element_bytes, const char* what) {
  Require(count <= left() / element_bytes, "it is truncated: ", what, " would take ", count, " x ",
          element_bytes, " bytes, and ", left(), " are left");
  ByteReader part = *this;
  part.end_ = offset_ += count * element_bytes;
  return part;
}

std::string ByteReader::ReadText(uint64_t count, const char* what) {
  return input_->Text(Take(count, 1, what).offset_, count);
}

NDArray ByteReader::ReadArray(const Layout& layout, int dtype, const char* what) {
  const ByteReader part = Take(layout.Size(), TypeSize(dtype), what);
  NDArray array = detail::ArrayBridge::Swappable(layout, dtype);
  char* data = detail::ArrayBridge::Find(array)->data();
  input_->Read(part.offset_, part.left(), data);
  if (dtype == kBool)
    std::replace_if(
        data, data + part.left(), [](char byte) { return byte != 0; }, 1);
  return array;
}

}  // namespace dnnl_ops::io
