#include "runtime/scratch.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "runtime/memory.h"
#include "runtime/out_of_memory.h"
#include "runtime/per_thread.h"
#include "runtime/poison.h"

namespace dnnl_ops {
namespace {

constexpr size_t kGapBytes = kPoisons ? kCacheLineBytes : 0;

}  // namespace

// Requests are laid end to end. Those that pass the end of `block` get a buffer each, and when the
// outermost scope ends, `block` is replaced by one that would have held them.
struct Scratch::Arena {
  Buffer block;
  std::vector<Buffer> overflows;
  size_t used = 0;
  size_t wanted = 0;
  size_t peak = 0;
  int depth = 0;

  // Out of line, so that the message weighs nothing on requests that fit.
  [[gnu::noinline]] void* Overflow(size_t bytes) {
    return AllocateFor(
        bytes, [&] { return overflows.emplace_back(bytes).data(); }, "an operator's scratch");
  }

  void Grow() noexcept {
    const size_t bytes = std::min(wanted + wanted / 8, kRetainedBytes);
    block = Buffer();
    try {
      block = Buffer(bytes);
      SetPoisoned(block.data(), bytes, true);
    } catch (const std::bad_alloc&) {
      wanted = 0;  // The next call will ask again, and can report the failure.
    }
  }
};

Scratch::Arena& Scratch::ThreadArena() { return PerThread<Arena>(); }

Scratch::Scratch()
    : arena_(ThreadArena()), used_before_(arena_.used), overflows_before_(arena_.overflows.size()) {
  ++arena_.depth;
}

Scratch::~Scratch() {
  if (const size_t end = std::min(arena_.used, arena_.block.bytes()); end > used_before_)
    SetPoisoned(static_cast<char*>(arena_.block.data()) + used_before_, end - used_before_, true);
  arena_.used = used_before_;
  while (arena_.overflows.size() > overflows_before_) arena_.overflows.pop_back();
  if (--arena_.depth == 0 && arena_.wanted > arena_.block.bytes()) arena_.Grow();
}

void* Scratch::TakeBytes(size_t bytes) {
  if (bytes > SIZE_MAX / 4) throw std::bad_alloc();
  const size_t start = arena_.used;
  const size_t end =
      start + (bytes + kGapBytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
  void* memory = nullptr;
  if (end <= arena_.block.bytes()) {
    memory = static_cast<char*>(arena_.block.data()) + start;
    SetPoisoned(memory, bytes, false);
  } else {
    memory = arena_.Overflow(bytes);
    if (end <= kRetainedBytes) arena_.wanted = std::max(arena_.wanted, end);
  }
  arena_.used = end;
  arena_.peak = std::max(arena_.peak, end);
  return memory;
}

size_t Scratch::TakePeakBytes() { return std::exchange(ThreadArena().peak, 0); }

}  // namespace dnnl_ops
