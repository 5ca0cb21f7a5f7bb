#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <new>
#include <utility>

#include "runtime/poison.h"

namespace dnnl_ops {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
// A last huge page must be this full. A model has hundreds of weights, and each would waste the
// rest.
constexpr size_t kLeastHugeBytes = kHugePageBytes / 4 * 3;
constexpr size_t kLeastMappedBytes = kHugePageBytes / 2;

size_t MappedBytes(size_t bytes) { return (bytes + kHugePageBytes - 1) & ~(kHugePageBytes - 1); }

// Strided walks over a large array otherwise miss the TLB at every step. The pages come zeroed.
void* MapHugePages(size_t bytes) {
  if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
  const size_t size = MappedBytes(bytes);
  void* region = mmap(nullptr, size + kHugePageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) throw std::bad_alloc();
  const size_t lead = -reinterpret_cast<uintptr_t>(region) % kHugePageBytes;
  char* aligned = static_cast<char*>(region) + lead;
  if (lead != 0) munmap(region, lead);
  munmap(aligned + size, kHugePageBytes - lead);
#if defined(MADV_HUGEPAGE)
  const size_t huge =
      bytes + (kHugePageBytes - kLeastHugeBytes) >= size ? size : size - kHugePageBytes;
  madvise(aligned, huge, MADV_HUGEPAGE);
  madvise(aligned + huge, size - huge, MADV_NOHUGEPAGE);
#endif
  SetPoisoned(aligned + bytes, size - bytes, true);
  return aligned;
}

// glibc's aligned allocation cuts crumbs off both ends of a block, and they keep it from being
// merged or used again: over changing shapes the heap grew without end. So the alignment is done
// here, and the block's address is kept just before the data.
void* AllocateAligned(size_t bytes) {
  // Empty data would lie past its block's end, and leak checkers would take the block for lost.
  const size_t size = (bytes == 0 ? 1 : bytes) + kCacheLineBytes;
  char* block = static_cast<char*>(::operator new(size));
  char* data = block + (kCacheLineBytes - reinterpret_cast<uintptr_t>(block) % kCacheLineBytes);
  std::memcpy(data - sizeof(block), &block, sizeof(block));
  SetPoisoned(block, size, true);
  SetPoisoned(data, bytes, false);
  return data;
}

void FreeAligned(void* data) {
  void** block = static_cast<void**>(data) - 1;
  SetPoisoned(block, sizeof(*block), false);
  ::operator delete(*block);
}

}  // namespace

Buffer::Buffer(size_t bytes, Fill fill) : bytes_(bytes) {
  if (bytes >= kLeastMappedBytes) {
    data_ = MapHugePages(bytes);
    return;
  }
  data_ = AllocateAligned(bytes);
  if (fill == Fill::kZeros) std::memset(data_, 0, bytes);
}

Buffer::Buffer(Buffer&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Buffer::~Buffer() {
  if (bytes_ >= kLeastMappedBytes) {
    SetPoisoned(data_, MappedBytes(bytes_), false);
    munmap(data_, MappedBytes(bytes_));
  } else if (data_ != nullptr) {
    FreeAligned(data_);
  }
}

void ReleaseFilePages(const void* data, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(data) % page;
  if (bytes >= page)
    madvise(const_cast<char*>(static_cast<const char*>(data)) - lead, bytes, MADV_DONTNEED);
}

}  // namespace dnnl_ops
