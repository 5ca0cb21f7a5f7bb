// Only a buffer with pages of its own can move (memory.cc): from 64 KiB on if it was read from a
// model or computed from one, and otherwise from 1 MiB on. The system caches the files while it has
// memory to spare.
#include "runtime/swap.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace dnnl_ops {
namespace {

// Other programs keep at least this much of the disk.
constexpr uint64_t kLeastFreeBytes = uint64_t{1} << 30;

// A folder that is itself in memory would save nothing.
bool IsDiskWithRoom(const char* folder, size_t bytes) {
  struct statfs disk {};
  if (statfs(folder, &disk) != 0) return false;
  const auto type = static_cast<uint32_t>(disk.f_type);
  return type != TMPFS_MAGIC && type != RAMFS_MAGIC &&
         uint64_t{disk.f_bavail} * disk.f_frsize >= bytes + kLeastFreeBytes;
}

// Negative if there can be none.
int NewFileIn(const char* folder, size_t bytes) {
  char path[PATH_MAX];
  if (!IsDiskWithRoom(folder, bytes) ||
      std::snprintf(path, sizeof(path), "%s/dnnl_ops-XXXXXX", folder) >= PATH_MAX)
    return -1;
  const int file = mkostemp(path, O_CLOEXEC);
  if (file >= 0) unlink(path);
  return file;
}

int NewFile(size_t bytes) {
  // A write past the limit on a file's size would end the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes > limit.rlim_cur) return -1;
  for (const char* variable : {"DNNL_OPS_SWAP_DIR", "TMPDIR"}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return NewFileIn(folder, bytes);
  }
  const int file = NewFileIn("/var/tmp", bytes);
  return file >= 0 ? file : NewFileIn("/tmp", bytes);
}

bool WriteAll(int file, const char* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t more = write(file, data + done, bytes - done);
    if (more < 0 && errno == EINTR) continue;
    if (more <= 0) return false;
    done += static_cast<size_t>(more);
  }
  return true;
}

}  // namespace

bool MoveToFile(const Buffer& buffer) {
  const size_t bytes = buffer.bytes();
  const int file = buffer.has_own_pages() ? NewFile(bytes) : -1;
  if (file < 0) return false;
  // The file is mapped elsewhere first, since a MAP_FIXED that fails may leave nothing behind.
  void* copy = WriteAll(file, static_cast<const char*>(buffer.data()), bytes)
                   ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0)
                   : MAP_FAILED;
  // A network's file system may report a failed write only here.
  const bool is_whole = close(file) == 0;
  if (copy == MAP_FAILED) return false;
  if (is_whole &&
      mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, buffer.data()) != MAP_FAILED)
    return true;
  munmap(copy, bytes);
  return false;
}

void DropFilePages(const Buffer& buffer) { madvise(buffer.data(), buffer.bytes(), MADV_DONTNEED); }

}  // namespace dnnl_ops
