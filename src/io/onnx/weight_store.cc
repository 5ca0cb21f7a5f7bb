#include "io/onnx/weight_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "ndarray/array.h"

namespace dnnl_ops::io::onnx {
namespace {

// Each array is a mapping, of which a process may have about 65,000.
constexpr size_t kLeastStoredBytes = size_t{64} << 10;

// Negative if there can be none. The default is not /tmp, which is often in memory itself.
int NewUnnamedFile() {
  const char* folder = std::getenv("TMPDIR");
  std::string path =
      StrCat(folder != nullptr && *folder != '\0' ? folder : "/var/tmp", "/dnnl_ops-XXXXXX");
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

}  // namespace

WeightStore::~WeightStore() {
  if (descriptor_ >= 0) close(descriptor_);
}

NDArray WeightStore::Copy(const Input& file, size_t offset, const TShape& shape, int dtype) {
  const size_t bytes = shape.Size() * TypeSize(dtype);
  // The bytes of bools have to be made 0 or 1.
  if (bytes < kLeastStoredBytes || dtype == kBool) return {};
  if (descriptor_ < 0) descriptor_ = NewUnnamedFile();
  if (descriptor_ < 0 || !HasRoomFor(bytes) || !Append(file, offset, bytes)) return {};
  void* data = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor_, static_cast<off_t>(end_));
  if (data == MAP_FAILED) return {};
  const std::shared_ptr<void> mapping(data, [bytes](void* start) { munmap(start, bytes); });
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  end_ += (bytes + page - 1) / page * page;

  NDArray array = NDArray::Wrap(data, shape, dtype, mapping);
  array.MarkConstant();
  detail::ArrayBridge::Find(array)->storage().MarkInFile();
  return array;
}

// Other programs keep at least half of the room that there was. A write past the limit on a file's
// size would end the process.
bool WeightStore::HasRoomFor(size_t bytes) const {
  struct statvfs disk {};
  rlimit limit{};
  return fstatvfs(descriptor_, &disk) == 0 && disk.f_bavail * disk.f_frsize >= end_ + 2 * bytes &&
         getrlimit(RLIMIT_FSIZE, &limit) == 0 && end_ + bytes <= limit.rlim_cur;
}

bool WeightStore::Append(const Input& file, size_t offset, size_t bytes) const {
  if (lseek(descriptor_, static_cast<off_t>(end_), SEEK_SET) < 0) return false;
  const auto last = static_cast<off_t>(offset + bytes);
  for (auto next = static_cast<off_t>(offset); next < last;) {
    if (sendfile(descriptor_, file.descriptor(), &next, static_cast<size_t>(last - next)) <= 0)
      return false;
  }
  return true;
}

}  // namespace dnnl_ops::io::onnx
