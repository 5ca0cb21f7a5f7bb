#pragma once

#include <cstddef>

namespace dnnl_ops {

constexpr size_t kCacheLineBytes = 64;

// Owns memory aligned to a cache line. Large buffers ask for huge pages. Throws std::bad_alloc.
class Buffer {
 public:
  enum class Fill { kNone, kZeros };

  Buffer() = default;
  explicit Buffer(size_t bytes, Fill fill = Fill::kNone);
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

// Gives back the memory of part of a file that is mapped for reading. Touching it reads it again.
void ReleaseFilePages(const void* data, size_t bytes);

}  // namespace dnnl_ops
