#pragma once

#include <zlib.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace train {

// The bytes of a file, which may be compressed with gzip. It calls inflate itself, since what
// gzread reports for a file that is cut within its checksum depends on zlib's version.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { inflateEnd(&stream_); }

  // Gives fewer than `count` bytes only at the file's end.
  size_t Read(uint8_t* to, unsigned count);
  // After a short read: whether the end came before gzip's checksum was whole.
  bool IsCutShort() const { return within_member_; }

  [[noreturn]] void Fail(const std::string& fault) const;

 private:
  bool HasInput();

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  uint8_t input_[1 << 14];
  z_stream stream_{};
  bool compressed_ = false;
  bool within_member_ = false;
};

}  // namespace train
