#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "runtime/memory.h"

namespace dnnl_ops::test {
namespace {

// Under AddressSanitizer, this fails at exit unless each block is found through its buffer.
TEST(Buffers, EmptyOnesAreAlignedAndMayOutliveMain) {
  static auto* const volatile kept = new std::vector<Buffer>();
  for (int i = 0; i < 64; ++i) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(kept->emplace_back(0).data()) % kCacheLineBytes, 0U);
  }
}

}  // namespace
}  // namespace dnnl_ops::test
