// What kernels are planned for: an instruction set, its optional features, and a row of tuning.
// They ask nothing else about the CPU, so a test can take any CPU's branches on any machine.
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

// Floats in a vector register.
[[gnu::always_inline]] constexpr int VectorLanes(Isa isa) {
  return isa == Isa::kAvx512 ? 16 : isa == Isa::kAvx2 || isa == Isa::kSve256 ? 8 : 4;
}

[[gnu::always_inline]] constexpr int VectorRegisters(Isa isa) {
  return isa == Isa::kAvx512 || isa == Isa::kRvv || kBaselineIsa == Isa::kNeon ? 32 : 16;
}

// Extensions of an instruction set, as bits.
enum Feature : uint16_t {
  kVnni = 1,          // x86's products of four bytes at once, in vectors of the set's width.
  kBfloat16Dots = 2,  // Products of two bfloat16 at once.
  kAmx = 4,           // Intel's matrix unit, for both. Ask Target::UsesAmx before using it.
  kDotProd = 8,       // Arm's products of four bytes at once.
  kI8mm = 16,         // Arm's products of 2x8 by 8x2 bytes. It comes only with kDotProd.
};

// What is known of a CPU's speed. Any row gives right results on any CPU. These are the defaults,
// and tuning.cc has each CPU's overrides.
struct Tuning {
  // Whether an array of this many floats is unlikely to be found in the caches, which others share.
  bool ComesFromMemory(int64_t floats) const { return floats * 4 > l3_bytes / 6; }
  // Whether a call that touches so many bytes would push its own output out of the caches. The
  // share allows for what else lives there.
  bool OutgrowsCaches(int64_t bytes) const { return bytes > l3_bytes / 4 * 3; }
  // A share of L2, in floats or other units of 32 bits.
  int64_t L2Share(int64_t percent) const { return l2_bytes / 4 * percent / 100; }

  const char* name = "generic";
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{8} << 20;
  // How many vectors of 512 bits a core multiplies and adds in a cycle. Of narrower ones, two.
  int wide_fmas_per_cycle = 2;
  // What a worker pays, in multiply-adds, to read an element that another core has just written.
  int handover_cost = 8;
  // Whether a product of a pair of bfloat16 is faster than two of float32.
  bool fast_bfloat16_pairs = false;
  // Whether widening 16-bit floats takes turns with FMAs.
  bool widens_on_fma_units = false;
  // Whether fetching into L2 from a product's inner loop stalls its loads.
  bool stalls_on_prefetch = false;
  // Whether a tile's stores go best as one burst, with no fetching of their lines beforehand.
  bool absorbs_stores = false;
  // Whether a product of a single tile reads its weights fastest with no fetching of its own.
  bool streams_weights = false;
};

struct Target {
  bool Has(Feature feature) const { return (features & feature) != 0; }
  // Whether a lane adds four products of bytes to 32 bits at once.
  bool HasByteDots() const { return Has(kVnni) || Has(kDotProd); }
  // The first call that could say yes asks Linux for the matrix unit, which raises the least size
  // of the process's signal stacks, so only a problem that would gain should ask.
  bool UsesAmx() const;
  int FmasPerCycle() const { return isa == Isa::kAvx512 ? tuning->wide_fmas_per_cycle : 2; }
  bool operator==(const Target& other) const {
    return isa == other.isa && jit == other.jit && features == other.features &&
           tuning == other.tuning;
  }

  Isa isa;
  bool jit;
  uint16_t features;
  // It lives for good.
  const Tuning* tuning;
};

// As the settings choose it.
Target CurrentTarget();
// For work that is planned anew on every call.
const Tuning& CurrentTuning();

}  // namespace dnnl_ops
