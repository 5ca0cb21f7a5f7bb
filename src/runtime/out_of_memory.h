// A lack of memory that says how much was wanted, and for what.
#pragma once

#include <new>
#include <stdexcept>
#include <string>

#include "base/error.h"

namespace dnnl_ops {

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without allocating.
};

// Returns allocate(), which asks for `bytes`. The parts of `purpose` are joined only if that fails.
// Where even the message finds no room, a plain std::bad_alloc is thrown.
template <typename Allocate, typename... Parts>
decltype(auto) AllocateFor(size_t bytes, const Allocate& allocate, const Parts&... purpose) {
  try {
    return allocate();
  } catch (const std::bad_alloc&) {
    constexpr size_t kMebibyte = size_t{1} << 20;
    const std::string amount =
        bytes < kMebibyte ? StrCat(bytes, " bytes") : StrCat((bytes - 1) / kMebibyte + 1, " MiB");
    throw OutOfMemory(StrCat("out of memory: cannot get ", amount, " for ", purpose...));
  }
}

}  // namespace dnnl_ops
