// The settings that choose kernels. Those of the threads, the log and the cache live beside them.
#include "dnnl_ops/settings.h"

#include <atomic>
#include <memory>

#include "base/error.h"
#include "base/lasting.h"
#include "runtime/cpu.h"
#include "runtime/environment.h"
#include "runtime/executable_memory.h"

namespace dnnl_ops {
namespace {

Isa IsaFromEnvironment() {
  constexpr Isa kChoices[] = {Isa::kPortable, Isa::kNeon, Isa::kAvx2, Isa::kAvx512};
  const auto choice =
      ChoiceFromEnvironment("DNNL_OPS_MAX_ISA", {"portable", "neon", "avx2", "avx512"});
  return choice ? BestIsaUpTo(kChoices[*choice]) : HostCpu().isa;
}

struct Settings {
  std::atomic<Isa> isa{IsaFromEnvironment()};
  std::atomic<bool> jit{NumberFromEnvironment("DNNL_OPS_JIT", 1) != 0};
  std::atomic<MathMode> math{ChoiceFromEnvironment("DNNL_OPS_MATH", {"fast", "strict"}) == 1
                                 ? MathMode::kStrict
                                 : MathMode::kFast};
};

Settings& Current() {
  return Lasting([] { return std::make_unique<Settings>(); });
}

}  // namespace

const char* IsaName(Isa isa) {
  switch (isa) {
    case Isa::kPortable:
      return "portable";
    case Isa::kNeon:
      return "neon";
    case Isa::kAvx2:
      return "avx2";
    case Isa::kAvx512:
      return "avx512";
  }
  Fail("unknown instruction set ", static_cast<int>(isa));
}

Isa GetIsa() { return Current().isa; }

void SetMaxIsa(Isa limit) {
  IsaName(limit);  // Throws for a value outside the enum.
  Current().isa = BestIsaUpTo(limit);
}

bool IsJitEnabled() {
  return Current().jit && GetIsa() >= Isa::kAvx2 && !ExecutableMemoryRefused();
}

void SetJitEnabled(bool enabled) { Current().jit = enabled; }

MathMode GetMathMode() { return Current().math; }

void SetMathMode(MathMode mode) { Current().math = mode; }

}  // namespace dnnl_ops
