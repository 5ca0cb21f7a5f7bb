#include "io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace dnnl_ops::io {

MappedFile::MappedFile(const std::string& path) {
  Require(path.find('\0') == std::string::npos, "the path holds a null character");
  // Opening a pipe would otherwise wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) Fail("cannot be opened: ", std::generic_category().message(errno));
  struct stat status {};
  const bool is_regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* memory =
      is_regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int error = errno;
  close(descriptor);
  Require(is_regular, "is not a regular file");
  if (memory == MAP_FAILED) Fail("cannot be read: ", std::generic_category().message(error));
  bytes_ = {static_cast<const char*>(memory), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::Release(std::string_view part) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (part.size() < page) return;
  const auto first = static_cast<size_t>(part.data() - bytes_.data()) / page * page;
  madvise(const_cast<char*>(bytes_.data()) + first, part.size(), MADV_DONTNEED);
}

}  // namespace dnnl_ops::io
