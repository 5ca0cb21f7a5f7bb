#include "runtime/cpu.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#if defined(__x86_64__)
#include <xbyak/xbyak_util.h>
#endif

#include "base/integer.h"
#include "base/lasting.h"

namespace dnnl_ops {
namespace {

void DetectFeatures([[maybe_unused]] Cpu* cpu) {
#if defined(__x86_64__) && !defined(DNNL_OPS_WITHOUT_AVX2)
  // Xbyak reports a feature only if the operating system also saves its registers.
  using Features = Xbyak::util::Cpu;
  const Features features;
  if (!features.has(Features::tAVX2) || !features.has(Features::tFMA) ||
      !features.has(Features::tF16C) || !features.has(Features::tBMI2)) {
    return;
  }
  cpu->isa = Isa::kAvx2;
  cpu->widens_on_fma_units = features.has(Features::tINTEL);
#if !defined(DNNL_OPS_WITHOUT_AVX512)
  if (features.has(Features::tAVX512F) && features.has(Features::tAVX512BW) &&
      features.has(Features::tAVX512DQ) && features.has(Features::tAVX512VL)) {
    cpu->isa = Isa::kAvx512;
    cpu->avx512_vnni = features.has(Features::tAVX512_VNNI);
    cpu->amx = features.has(Features::tAMX_INT8) && features.has(Features::tAMX_BF16) &&
               cpu->avx512_vnni && features.has(Features::tAVX512_BF16);
    // Zen 4 issues them at the rate of FMAs. Other makers' CPUs have not been timed.
    const bool amd = features.has(Features::tAMD);
    cpu->fast_bfloat16_pairs = amd && features.has(Features::tAVX512_BF16);
    cpu->slow_handover = features.has(Features::tINTEL);
    cpu->stalls_on_prefetch =
        features.has(Features::tINTEL) && !features.has(Features::tAVX512_VBMI);
    cpu->splits_wide_vectors = amd && features.displayFamily == 0x19;
  }
#endif
#endif
}

// Virtual machines report nothing, or a whole socket's cache, so the answers are bounded.
void TakeCacheSize(int64_t level, int64_t bytes, Cpu* cpu) {
  if (level == 1 && bytes >= 16 << 10) cpu->l1_bytes = Min(bytes, 128 << 10);
  if (level == 2 && bytes >= 128 << 10) cpu->l2_bytes = Min(bytes, 2 << 20);
  if (level == 3 && bytes >= 1 << 20) cpu->l3_bytes = Min(bytes, 32 << 20);
}

// The start of a file that describes one cache, or nothing if it cannot be read.
struct CacheProperty {
  CacheProperty(const char* folder, int index, const char* name) {
    char path[512];
    std::snprintf(path, sizeof(path), "%s/index%d/%s", folder, index, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    if (read(file, text, sizeof(text) - 1) < 0) text[0] = '\0';
    close(file);
  }
  int64_t Number() const { return std::strtol(text, nullptr, 10); }

  char text[12] = {};
};

bool RequestAmx() {
#if defined(__x86_64__)
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which headers before Linux 5.16 lack.
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

Cpu Detect() {
  Cpu cpu;
  DetectFeatures(&cpu);
  // The C library knows the sizes only where an instruction tells them.
#if defined(__x86_64__) && defined(_SC_LEVEL1_DCACHE_SIZE)
  TakeCacheSize(1, sysconf(_SC_LEVEL1_DCACHE_SIZE), &cpu);
  TakeCacheSize(2, sysconf(_SC_LEVEL2_CACHE_SIZE), &cpu);
  TakeCacheSize(3, sysconf(_SC_LEVEL3_CACHE_SIZE), &cpu);
#else
  ReadCacheSizes("/sys/devices/system/cpu/cpu0/cache", &cpu);
#endif
  return cpu;
}

}  // namespace

void ReadCacheSizes(const char* folder, Cpu* cpu) {
  for (int index = 0;; ++index) {
    const int64_t level = CacheProperty(folder, index, "level").Number();
    if (level == 0) return;
    if (std::strcmp(CacheProperty(folder, index, "type").text, "Instruction") == 0) continue;
    const int64_t kibibytes = CacheProperty(folder, index, "size").Number();
    TakeCacheSize(level, kibibytes * 1024, cpu);
  }
}

const Cpu& HostCpu() {
  return Lasting([] { return std::make_unique<Cpu>(Detect()); });
}

Isa BestIsaUpTo(Isa limit) {
  if (limit >= HostCpu().isa) return HostCpu().isa;
  // Of the sets below a CPU's best, NEON alone belongs to another architecture.
  return limit == Isa::kNeon ? Isa::kPortable : limit;
}

bool UsesAmx(Isa isa) {
  return isa == Isa::kAvx512 && HostCpu().amx &&
         Lasting([] { return std::make_unique<bool>(RequestAmx()); });
}

int FmasPerCycle(Isa isa) { return isa == Isa::kAvx512 && HostCpu().splits_wide_vectors ? 1 : 2; }

bool ComesFromMemory(int64_t floats) {
  return floats * int64_t{sizeof(float)} > HostCpu().l3_bytes / 6;
}

}  // namespace dnnl_ops
