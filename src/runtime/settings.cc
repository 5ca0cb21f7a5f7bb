// The settings that choose kernels. Those of the threads, the log and the cache live beside them.
#include "dnnl_ops/settings.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/error.h"
#include "base/lasting.h"
#include "base/text.h"
#include "runtime/cpu.h"
#include "runtime/environment.h"
#include "runtime/executable_memory.h"
#include "runtime/tuning.h"

namespace dnnl_ops {
namespace {

Isa IsaFromEnvironment() {
  constexpr Isa kChoices[] = {Isa::kPortable, Isa::kNeon, Isa::kRvv,
                              Isa::kSve256,   Isa::kAvx2, Isa::kAvx512};
  const auto choice = ChoiceFromEnvironment(
      "DNNL_OPS_MAX_ISA", {"portable", "neon", "rvv", "sve256", "avx2", "avx512"});
  return choice ? BestIsaUpTo(kChoices[*choice]) : HostCpu().isa;
}

// By the bits of Feature.
constexpr const char* kFeatureNames[] = {"vnni", "bf16", "amx", "dotprod", "i8mm"};

std::string Joined(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

const Tuning* TuningNamed(const std::string& name) {
  if (EqualInAnyCase(name, HostCpu().tuning.name)) return &HostCpu().tuning;
  for (const Tuning& row : TuningRows()) {
    if (EqualInAnyCase(name, row.name)) return &row;
  }
  Fail("unknown tuning '", name, "'; there are ", Joined(ListTunings()));
}

uint16_t FeaturesNamed(const std::string& names) {
  unsigned features = 0;
  for (const std::string_view part : Split(names, ',')) {
    const std::string_view name = Trim(part);
    if (name.empty()) continue;
    const auto* found =
        std::find_if(std::begin(kFeatureNames), std::end(kFeatureNames),
                     [&](const char* known) { return EqualInAnyCase(name, known); });
    Require(found != std::end(kFeatureNames), "unknown feature '", name, "'; there are ",
            Joined({std::begin(kFeatureNames), std::end(kFeatureNames)}));
    features |= 1U << (found - kFeatureNames);
  }
  if ((features & kDotProd) != 0) features |= kI8mm;
  return static_cast<uint16_t>(features);
}

struct Settings {
  Settings() {
    SetFromEnvironment("DNNL_OPS_TUNING",
                       [&](const std::string& name) { tuning = TuningNamed(name); });
    SetFromEnvironment("DNNL_OPS_DISABLE_FEATURES",
                       [&](const std::string& names) { disabled = FeaturesNamed(names); });
  }

  std::atomic<const Tuning*> tuning{&HostCpu().tuning};
  std::atomic<uint16_t> disabled{0};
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
    case Isa::kRvv:
      return "rvv";
    case Isa::kSve256:
      return "sve256";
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

std::vector<std::string> GetFeatures() {
  std::vector<std::string> names;
  for (size_t bit = 0; bit < std::size(kFeatureNames); ++bit) {
    if (CurrentTarget().Has(static_cast<Feature>(1 << bit))) names.emplace_back(kFeatureNames[bit]);
  }
  return names;
}

void DisableFeatures(const std::string& names) { Current().disabled = FeaturesNamed(names); }

std::vector<std::string> ListTunings() {
  std::vector<std::string> names{HostCpu().tuning.name};
  for (const Tuning& row : TuningRows()) names.emplace_back(row.name);
  return names;
}

const char* GetTuning() { return CurrentTuning().name; }

void SetTuning(const std::string& name) { Current().tuning = TuningNamed(name); }

const Tuning& CurrentTuning() { return *Current().tuning; }

Target CurrentTarget() {
  const Settings& settings = Current();
  const Isa isa = settings.isa;
  const auto features = static_cast<uint16_t>(HostFeaturesOf(isa) & ~settings.disabled);
  return {isa, IsJitEnabled(), features, settings.tuning};
}

bool IsJitEnabled() {
  return Current().jit && GetIsa() >= Isa::kAvx2 && !ExecutableMemoryRefused();
}

void SetJitEnabled(bool enabled) { Current().jit = enabled; }

MathMode GetMathMode() { return Current().math; }

void SetMathMode(MathMode mode) { Current().math = mode; }

}  // namespace dnnl_ops
