#include "runtime/cpu.h"

#include <unistd.h>

#if defined(__x86_64__)
#include <xbyak/xbyak_util.h>
#endif

namespace dnnl_ops {
namespace {

Isa DetectIsa() {
#if defined(__x86_64__) && !defined(DNNL_OPS_WITHOUT_AVX2)
  // Xbyak reports a feature only if the operating system also saves its registers.
  using Features = Xbyak::util::Cpu;
  const Features cpu;
  if (!cpu.has(Features::tAVX2) || !cpu.has(Features::tFMA) || !cpu.has(Features::tF16C) ||
      !cpu.has(Features::tBMI2)) {
    return Isa::kPortable;
  }
#if defined(DNNL_OPS_WITHOUT_AVX512)
  return Isa::kAvx2;
#endif
  const bool avx512 = cpu.has(Features::tAVX512F) && cpu.has(Features::tAVX512BW) &&
                      cpu.has(Features::tAVX512DQ) && cpu.has(Features::tAVX512VL);
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kPortable;
#endif
}

Cpu Detect() {
  Cpu cpu;
  cpu.isa = DetectIsa();
#if defined(__x86_64__)
  cpu.avx512_vnni = Xbyak::util::Cpu().has(Xbyak::util::Cpu::tAVX512_VNNI);
#endif
#if defined(_SC_LEVEL1_DCACHE_SIZE)
  // Virtual machines report nothing, or a whole socket's cache, so the answers are bounded.
  const auto read = [](int name, int64_t least, int64_t most, int64_t* bytes) {
    const int64_t reported = sysconf(name);
    if (reported >= least) *bytes = reported < most ? reported : most;
  };
  read(_SC_LEVEL1_DCACHE_SIZE, 16 << 10, 128 << 10, &cpu.l1_bytes);
  read(_SC_LEVEL2_CACHE_SIZE, 128 << 10, 2 << 20, &cpu.l2_bytes);
  read(_SC_LEVEL3_CACHE_SIZE, 1 << 20, 32 << 20, &cpu.l3_bytes);
#endif
  return cpu;
}

}  // namespace

const Cpu& HostCpu() {
  static const Cpu cpu = Detect();
  return cpu;
}

bool ComesFromMemory(int64_t floats) {
  return floats * int64_t{sizeof(float)} > HostCpu().l3_bytes / 6;
}

}  // namespace dnnl_ops
