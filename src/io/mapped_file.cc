#include "io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace dnnl_ops::io {

MappedFile::MappedFile(const std::string& path) {
  Require(path.find('\0') == std::string::npos, "the path holds a null character");
  // Opening a pipe would otherwise wait for a writer.
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) Fail("cannot be opened: ", std::generic_category().message(errno));

  const bool is_regular = fstat(descriptor_, &status_) == 0 && S_ISREG(status_.st_mode);
  const auto size = static_cast<size_t>(status_.st_size);
  void* memory = is_regular && size > 0
                     ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0)
                     : nullptr;
  const int error = errno;
  if (!is_regular || memory == MAP_FAILED) close(descriptor_);
  Require(is_regular, "is not a regular file");
  if (memory == MAP_FAILED) Fail("cannot be read: ", std::generic_category().message(error));
  bytes_ = {static_cast<const char*>(memory), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

bool MappedFile::HasChanged() const {
  struct stat now {};
  return fstat(descriptor_, &now) != 0 || now.st_size != status_.st_size ||
         now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec;
}

}  // namespace dnnl_ops::io
