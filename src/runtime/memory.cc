#include "runtime/memory.h"

#include <sys/mman.h>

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

// Each buffer with pages of its own is a mapping, of which a process may have about 65,000.
constexpr size_t kLeastFreshBytes = size_t{64} << 10;

size_t MappedBytes(size_t bytes) {
  const size_t unit = bytes >= kLeastMappedBytes ? kHugePageBytes : kLeastFreshBytes;
  return (bytes + unit - 1) & ~(unit - 1);
}

// The pages come zeroed.
void* MapPages(size_t bytes) {
  void* region = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) throw std::bad_alloc();
  return region;
}

// Strided walks over a large array otherwise miss the TLB at every step.
void* MapHugePages(size_t bytes) {
  if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
  const size_t size = MappedBytes(bytes);
  void* region = MapPages(size + kHugePageBytes);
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

Buffer::Buffer(size_t bytes, Fill fill)
    : bytes_(bytes),
      has_own_pages_(bytes >= (fill == Fill::kFreshPages ? kLeastFreshBytes : kLeastMappedBytes)) {
  if (has_own_pages_) {
    data_ = bytes >= kLeastMappedBytes ? MapHugePages(bytes) : MapPages(MappedBytes(bytes));
    SetPoisoned(static_cast<char*>(data_) + bytes, MappedBytes(bytes) - bytes, true);
    return;
  }
  data_ = AllocateAligned(bytes);
  if (fill != Fill::kNone) std::memset(data_, 0, bytes);
}

Buffer::Buffer(Buffer&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)),
      bytes_(std::exchange(other.bytes_, 0)),
      has_own_pages_(std::exchange(other.has_own_pages_, false)) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  std::swap(has_own_pages_, other.has_own_pages_);
  return *this;
}

Buffer::~Buffer() {
  if (has_own_pages_) {
    SetPoisoned(data_, MappedBytes(bytes_), false);
    munmap(data_, MappedBytes(bytes_));
  } else if (data_ != nullptr) {
    FreeAligned(data_);
  }
}

}  // namespace dnnl_ops
