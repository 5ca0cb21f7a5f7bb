#include "input_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <stdexcept>
#include <utility>

namespace train {
namespace {

constexpr uint8_t kGzipFirstByte = 0x1f;
constexpr int kGzipWindowBits = 16 + MAX_WBITS;

}  // namespace

InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rb"), std::fclose) {
  if (!file_) Fail(std::strerror(errno));
  compressed_ = HasInput() && *stream_.next_in == kGzipFirstByte;
  if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
}

void InputFile::Fail(const std::string& fault) const {
  throw std::runtime_error(path_ + ": " + fault);
}

bool InputFile::HasInput() {
  if (stream_.avail_in > 0) return true;
  stream_.next_in = input_;
  stream_.avail_in = std::fread(input_, 1, sizeof(input_), file_.get());
  if (std::ferror(file_.get()) != 0) Fail(std::strerror(errno));
  return stream_.avail_in > 0;
}

size_t InputFile::Read(uint8_t* to, unsigned count) {
  stream_.next_out = to;
  stream_.avail_out = count;
  while (stream_.avail_out > 0 && HasInput()) {
    if (!compressed_) {
      const unsigned size = std::min(stream_.avail_in, stream_.avail_out);
      stream_.next_out = std::copy_n(stream_.next_in, size, stream_.next_out);
      stream_.next_in += size;
      stream_.avail_in -= size;
      stream_.avail_out -= size;
      continue;
    }
    // Another member may follow the first. Anything else there is padding, as gzip takes it.
    if (!within_member_ && *stream_.next_in != kGzipFirstByte) break;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) Fail("has corrupt gzip data");
    within_member_ = status == Z_OK;
    if (!within_member_) inflateReset(&stream_);
  }
  return count - stream_.avail_out;
}

}  // namespace train
