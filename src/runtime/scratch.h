#pragma once

#include <cstddef>
#include <cstdint>

namespace dnnl_ops {

// Temporary memory from the running thread's stack-like arena, given back when the scope ends.
// Only the innermost live scope of a thread may take memory. Once the arena has grown to a call's
// needs, repeating the call allocates nothing.
class Scratch {
 public:
  // A thread keeps at most this much between calls.
  static constexpr size_t kRetainedBytes = size_t{64} << 20;

  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // Aligned to a cache line, and not initialised.
  void* TakeBytes(size_t bytes);
  template <typename T>
  [[gnu::always_inline]] T* Take(int64_t count) {
    return static_cast<T*>(TakeBytes(static_cast<size_t>(count) * sizeof(T)));
  }

  // The most that this thread has held at once since the last call of this function.
  static size_t TakePeakBytes();

 private:
  struct Arena;
  static Arena& ThreadArena();

  Arena& arena_;
  size_t used_before_;
  size_t overflows_before_;
};

}  // namespace dnnl_ops
