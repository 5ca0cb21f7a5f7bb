#include "stress/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

namespace dnnl_ops::test {
namespace {

std::atomic<const std::function<bool(int64_t)>*> judge{nullptr};
std::atomic<int64_t> next_number{0};

[[maybe_unused]] bool Refused() {
  const auto* refuses = judge.load();
  return refuses != nullptr && (*refuses)(next_number++);
}

}  // namespace

AllocationWatch::AllocationWatch(std::function<bool(int64_t)> refuses)
    : refuses_(std::move(refuses)) {
  next_number = 0;
  judge = &refuses_;
}

AllocationWatch::~AllocationWatch() { judge = nullptr; }

bool AllocationWatch::IsPossible() {
  bool asked = false;
  const AllocationWatch watch([&](int64_t /*number*/) { return !(asked = true); });
  ::operator delete(::operator new(1));
  return asked;
}

}  // namespace dnnl_ops::test

#if !defined(DNNL_OPS_SANITIZER_thread)
// NOLINTBEGIN: the names are those of the C and C++ libraries.
void* operator new(size_t bytes, std::align_val_t alignment) {
  void* memory = nullptr;
  if (dnnl_ops::test::Refused() ||
      posix_memalign(&memory, static_cast<size_t>(alignment), std::max<size_t>(bytes, 1)) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes) { return operator new(bytes, std::align_val_t(16)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return dnnl_ops::test::Refused() ? nullptr : std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

// Shared memory is the OpenMP runtime's, which cannot do without it.
extern "C" void* mmap(void* start, size_t bytes, int access, int flags, int file,
                      off_t at) noexcept {
  if ((flags & MAP_SHARED) != 0 || !dnnl_ops::test::Refused())
    return mmap64(start, bytes, access, flags, file, at);
  errno = ENOMEM;
  return MAP_FAILED;
}
// NOLINTEND
#endif
