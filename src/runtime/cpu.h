// The CPU that the process runs on. Only this folder may ask for it; the rest reads a Target.
#pragma once

#include <cstdint>

#include "runtime/target.h"

namespace dnnl_ops {

struct Cpu {
  // The best that both the CPU and the operating system support.
  Isa isa = kBaselineIsa;
  uint16_t features = 0;
  // Those that remain under a limit of AVX2. VNNI has another encoding there, which some CPUs lack.
  uint16_t avx2_features = 0;
  // The nearest row of tuning.cc, with the sizes of this CPU's caches.
  Tuning tuning;
};

const Cpu& HostCpu();

// The best that the host supports, up to `limit`.
Isa BestIsaUpTo(Isa limit);
// The host's extensions of a set that it supports.
uint16_t HostFeaturesOf(Isa isa);

// Takes the sizes that a folder such as Linux's /sys/devices/system/cpu/cpu0/cache gives.
void ReadCacheSizes(const char* folder, Tuning* tuning);

}  // namespace dnnl_ops
