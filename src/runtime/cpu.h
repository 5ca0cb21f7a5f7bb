#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

// What the kernels that need no special compiler flags are built for. Every AArch64 CPU has NEON,
// so there they serve kPortable and kNeon alike.
#if defined(__aarch64__)
constexpr Isa kBaselineIsa = Isa::kNeon;
#else
constexpr Isa kBaselineIsa = Isa::kPortable;
#endif

struct Cpu {
  // The best that both the CPU and the operating system support.
  Isa isa = kBaselineIsa;
  // AVX-512's products of four bytes at once.
  bool avx512_vnni = false;
  // AVX-512's products of two bfloat16 at once, where they are faster than two float32 products.
  bool fast_bfloat16_pairs = false;
  // Intel's matrix unit, for bytes and bfloat16. Ask UsesAmx before using it.
  bool amx = false;
  // Whether a 512-bit instruction takes the place of two 256-bit ones, as on Zen 4.
  bool splits_wide_vectors = false;
  // Whether widening 16-bit floats takes turns with FMAs, as on Intel's CPUs.
  bool widens_on_fma_units = false;
  // Whether what one core has written is slow to reach another, as on the mesh of Intel's servers.
  bool slow_handover = false;
  // Whether fetching into L2 from a product's inner loop stalls its loads, as on Skylake's servers.
  bool stalls_on_prefetch = false;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{8} << 20;
};

const Cpu& HostCpu();

// The best that the host supports, up to `limit`.
Isa BestIsaUpTo(Isa limit);

// Takes the sizes that a folder such as Linux's /sys/devices/system/cpu/cpu0/cache gives.
void ReadCacheSizes(const char* folder, Cpu* cpu);

// Whether kernels for `isa` may use the matrix unit. The first call asks Linux for it, which raises
// the least size of the process's signal stacks, so only a problem that would gain should ask.
bool UsesAmx(Isa isa);

// How many vectors of `isa` a core multiplies and adds in a cycle.
int FmasPerCycle(Isa isa);

// Whether an array of this many floats is unlikely to be found in the caches, which others share.
bool ComesFromMemory(int64_t floats);

// Floats in a vector register.
[[gnu::always_inline]] constexpr int VectorLanes(Isa isa) {
  return isa == Isa::kAvx512 ? 16 : isa == Isa::kAvx2 ? 8 : 4;
}

[[gnu::always_inline]] constexpr int VectorRegisters(Isa isa) {
  return isa == Isa::kAvx512 || kBaselineIsa == Isa::kNeon ? 32 : 16;
}

}  // namespace dnnl_ops
