// This program's operator new and mmap can be made to fail.
#pragma once

#include <cstdint>
#include <functional>

namespace dnnl_ops::test {

// While it lives, `refuses` is asked about each allocation on any thread, with its number from 0.
// It must not allocate.
class AllocationWatch {
 public:
  explicit AllocationWatch(std::function<bool(int64_t number)> refuses);
  AllocationWatch(const AllocationWatch&) = delete;
  AllocationWatch& operator=(const AllocationWatch&) = delete;
  ~AllocationWatch();

  // False under ThreadSanitizer, which must own both functions.
  static bool IsPossible();

 private:
  std::function<bool(int64_t)> refuses_;
};

}  // namespace dnnl_ops::test
