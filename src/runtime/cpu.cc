#include "runtime/cpu.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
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
#include "runtime/tuning.h"

namespace dnnl_ops {
namespace {

// Sets the instruction set and the features, and returns the row that suits the CPU.
TuningRow DetectFeatures([[maybe_unused]] Cpu* cpu) {
#if defined(__x86_64__) && !defined(DNNL_OPS_WITHOUT_AVX2)
  // Xbyak reports a feature only if the operating system also saves its registers.
  using Features = Xbyak::util::Cpu;
  const Features features;
  if (!features.has(Features::tAVX2) || !features.has(Features::tFMA) ||
      !features.has(Features::tF16C) || !features.has(Features::tBMI2)) {
    return TuningRow::kGeneric;
  }
  cpu->isa = Isa::kAvx2;
  if (features.has(Features::tAVX_VNNI)) cpu->avx2_features = kVnni;
  const bool intel = features.has(Features::tINTEL);
  const bool amd = features.has(Features::tAMD);
#if !defined(DNNL_OPS_WITHOUT_AVX512)
  if (features.has(Features::tAVX512F) && features.has(Features::tAVX512BW) &&
      features.has(Features::tAVX512DQ) && features.has(Features::tAVX512VL)) {
    cpu->isa = Isa::kAvx512;
    if (features.has(Features::tAVX512_VNNI)) cpu->features |= kVnni;
    if (features.has(Features::tAVX512_BF16)) cpu->features |= kBfloat16Dots;
    if (features.has(Features::tAMX_INT8) && features.has(Features::tAMX_BF16))
      cpu->features |= kAmx;
    if (intel)
      return features.has(Features::tAVX512_VBMI) ? TuningRow::kIceLake : TuningRow::kSkylake;
    if (amd) return features.displayFamily == 0x19 ? TuningRow::kZen4 : TuningRow::kZen5;
  }
#endif
  if (intel) return TuningRow::kIntelAvx2;
  if (amd) return TuningRow::kZen3;
#elif defined(__aarch64__)
  // HWCAP_ASIMDDP and HWCAP2_I8MM, which older headers lack.
  constexpr unsigned long kHasDotProd = 1 << 20, kHasI8mm = 1 << 13;
  if ((getauxval(AT_HWCAP) & kHasDotProd) != 0)
    cpu->features = (getauxval(AT_HWCAP2) & kHasI8mm) != 0 ? kDotProd | kI8mm : kDotProd;
#if defined(DNNL_OPS_WITH_SVE256)
  // The call fails where there is no SVE.
  const int length = prctl(PR_SVE_GET_VL, 0, 0, 0, 0);
  if (length >= 0 && (length & PR_SVE_VL_LEN_MASK) == 32) cpu->isa = Isa::kSve256;
#endif
#elif defined(DNNL_OPS_WITH_RVV)
  if ((getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0) {
    // Some vendors' kernels report the draft 0.7 as V. Such a CPU refuses this instruction's type,
    // and gives a length of 0. It is `vsetvli bytes, zero, e8, m1, ta, ma`.
    int64_t bytes = 0;
    asm volatile(".insn i 0x57, 7, %0, zero, 0xc0" : "=r"(bytes));
    if (bytes >= 16) cpu->isa = Isa::kRvv;
  }
#endif
  return TuningRow::kGeneric;
}

// Virtual machines report nothing, or a whole socket's cache, so the answers are bounded.
void TakeCacheSize(int64_t level, int64_t bytes, Tuning* tuning) {
  if (level == 1 && bytes >= 16 << 10) tuning->l1_bytes = Min(bytes, 128 << 10);
  if (level == 2 && bytes >= 128 << 10) tuning->l2_bytes = Min(bytes, 2 << 20);
  if (level == 3 && bytes >= 1 << 20) tuning->l3_bytes = Min(bytes, 32 << 20);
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
  cpu.tuning = TuningRows()[static_cast<size_t>(DetectFeatures(&cpu))];
  cpu.tuning.name = "host";
  // The C library knows the sizes only where an instruction tells them.
#if defined(__x86_64__) && defined(_SC_LEVEL1_DCACHE_SIZE)
  TakeCacheSize(1, sysconf(_SC_LEVEL1_DCACHE_SIZE), &cpu.tuning);
  TakeCacheSize(2, sysconf(_SC_LEVEL2_CACHE_SIZE), &cpu.tuning);
  TakeCacheSize(3, sysconf(_SC_LEVEL3_CACHE_SIZE), &cpu.tuning);
#else
  ReadCacheSizes("/sys/devices/system/cpu/cpu0/cache", &cpu.tuning);
#endif
  return cpu;
}

}  // namespace

void ReadCacheSizes(const char* folder, Tuning* tuning) {
  for (int index = 0;; ++index) {
    const int64_t level = CacheProperty(folder, index, "level").Number();
    if (level == 0) return;
    if (std::strcmp(CacheProperty(folder, index, "type").text, "Instruction") == 0) continue;
    const int64_t kibibytes = CacheProperty(folder, index, "size").Number();
    TakeCacheSize(level, kibibytes * 1024, tuning);
  }
}

const Cpu& HostCpu() {
  return Lasting([] { return std::make_unique<Cpu>(Detect()); });
}

Isa BestIsaUpTo(Isa limit) {
  if (limit >= HostCpu().isa) return HostCpu().isa;
  if (limit == Isa::kAvx2) return limit;
  // Any other set between the baseline and a CPU's best belongs to another architecture.
  return limit >= kBaselineIsa ? kBaselineIsa : Isa::kPortable;
}

uint16_t HostFeaturesOf(Isa isa) {
  if (isa == Isa::kPortable) return 0;
  return isa == Isa::kAvx2 ? HostCpu().avx2_features : HostCpu().features;
}

// Its kernels also use the other two features.
bool Target::UsesAmx() const {
  return Has(kAmx) && Has(kVnni) && Has(kBfloat16Dots) &&
         Lasting([] { return std::make_unique<bool>(RequestAmx()); });
}

}  // namespace dnnl_ops
