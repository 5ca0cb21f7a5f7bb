#pragma once

#include <cstddef>

namespace dnnl_ops {

constexpr size_t kCacheLineBytes = 64;

// Owns memory aligned to a cache line. Large buffers ask for huge pages. Throws std::bad_alloc.
class Buffer {
 public:
  enum class Fill {
    kNone,
    kZeros,
    // Zeros, in pages that hold nothing else unless there are few. It suits what lives long and may
    // be swapped (swap.h).
    kFreshPages,
  };

  Buffer() = default;
  explicit Buffer(size_t bytes, Fill fill = Fill::kNone);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  bool has_own_pages() const { return has_own_pages_; }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
  bool has_own_pages_ = false;
};

}  // namespace dnnl_ops
