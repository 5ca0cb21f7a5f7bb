#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

struct Cpu {
  // The best that both the CPU and the operating system support.
  Isa isa = Isa::kPortable;
  // AVX-512's products of four bytes at once.
  bool avx512_vnni = false;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{8} << 20;
};

const Cpu& HostCpu();

// Whether an array of this many floats is unlikely to be found in the caches, which others share.
bool ComesFromMemory(int64_t floats);

// Floats in a vector register.
[[gnu::always_inline]] constexpr int VectorLanes(Isa isa) {
  return isa == Isa::kAvx512 ? 16 : isa == Isa::kAvx2 ? 8 : 4;
}

}  // namespace dnnl_ops
