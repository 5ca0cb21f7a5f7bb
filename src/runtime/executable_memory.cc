#include "runtime/executable_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <new>

#include "base/integer.h"

namespace dnnl_ops {
namespace {

std::atomic<bool> refused{false};
std::atomic<size_t> published_bytes{0};

}  // namespace

void* PublishCode(const void* code, size_t bytes) {
  const size_t mapped = RoundUp(static_cast<int64_t>(bytes), sysconf(_SC_PAGESIZE));
  void* pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  std::memcpy(pages, code, bytes);
  if (mprotect(pages, mapped, PROT_READ | PROT_EXEC) != 0) {
    const bool out_of_memory = errno == ENOMEM;
    munmap(pages, mapped);
    if (out_of_memory) throw std::bad_alloc();
    refused = true;
    return nullptr;
  }
  published_bytes += mapped;
  return pages;
}

bool ExecutableMemoryRefused() { return refused; }

size_t PublishedCodeBytes() { return published_bytes; }

}  // namespace dnnl_ops
