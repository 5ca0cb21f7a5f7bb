#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "io/errors.h"

namespace dnnl_ops::io {

// The bytes of a regular file, read only as they are touched.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  // Whether the file's size or time of change differs from when it was opened. Renaming another
  // file to its name changes nothing.
  bool HasChanged() const;

 private:
  int descriptor_;
  struct stat status_ {};
  std::string_view bytes_;
};

}  // namespace dnnl_ops::io
