#include "harness/suite.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <numeric>

namespace dnnl_ops::test {
namespace {

std::string Variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string Seed() { return Variable("DNNL_OPS_TEST_SEED", "1"); }

std::string UsuallyDisabled() { return Variable("DNNL_OPS_DISABLE_FEATURES", ""); }

bool HasFeature(const char* name) {
  const std::vector<std::string> features = GetFeatures();
  return std::count(features.begin(), features.end(), name) > 0;
}

std::string TestName() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return Text(test.test_suite_name(), ".", test.name());
}

std::string crash_note;
struct sigaction earlier_actions[NSIG];

// On return the instruction faults again, now into the earlier handler, such as a sanitiser's.
void PrintCrashNote(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, crash_note.data(), crash_note.size());
  sigaction(signal, &earlier_actions[signal], nullptr);
}

bool InstallCrashHandlers() {
  struct sigaction action = {};
  action.sa_handler = PrintCrashNote;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    sigaction(signal, &action, &earlier_actions[signal]);
  }
  return true;
}

}  // namespace

SettingsGuard::~SettingsGuard() {
  SetMaxIsa(isa_);
  DisableFeatures(UsuallyDisabled());
  SetTuning(tuning_);
  // Below AVX2 no JIT is reported whatever the setting, which is on unless a test turns it off.
  SetJitEnabled(jit_ || isa_ < Isa::kAvx2);
  SetMathMode(math_);
  SetNumThreads(threads_);
  SetVerbose(verbose_);
  SetCacheCapacity(cache_bytes_);
  SetParallelFor(nullptr);
  SetLogSink(nullptr);
}

void PrintTo(const CodePath& path, std::ostream* stream) { *stream << path.name; }

testing::internal::ParamGenerator<CodePath> OnEachPath::Paths([[maybe_unused]] Variety variety) {
#if defined(__x86_64__)
  std::vector<CodePath> paths = {{"portable", Isa::kPortable, false},
                                 {"avx2", Isa::kAvx2, true},
                                 {"avx512", Isa::kAvx512, true}};
  if (variety == kJit) {
    paths.push_back({"avx2_nojit", Isa::kAvx2, false});
    paths.push_back({"avx512_nojit", Isa::kAvx512, false});
  } else if (variety == kByteProducts) {
    paths.push_back({"avx2_novnni", Isa::kAvx2, true, "vnni"});
    paths.push_back({"avx512_novnni", Isa::kAvx512, true, "vnni"});
  }
#elif defined(__aarch64__)
  // Here kPortable runs the same kernels as kNeon without its features.
  std::vector<CodePath> paths = {{"neon", Isa::kNeon, false}, {"sve256", Isa::kSve256, false}};
  if (variety == kByteProducts) {
    paths.push_back({"neon_noi8mm", Isa::kNeon, false, "i8mm"});
    paths.push_back({"neon_nodotprod", Isa::kNeon, false, "dotprod"});
  }
#else
  const std::vector<CodePath> paths = {{"portable", Isa::kPortable, false},
                                       {"rvv", Isa::kRvv, false}};
#endif
  return testing::ValuesIn(paths);
}

void OnEachPath::SetUp() {
  const CodePath& path = GetParam();
  const std::string wanted = Variable("DNNL_OPS_TEST_ISA", IsaName(path.isa));
  const std::string names[] = {"portable", "neon", "rvv", "sve256", "avx2", "avx512"};
  ASSERT_EQ(std::count(std::begin(names), std::end(names), wanted), 1)
      << "DNNL_OPS_TEST_ISA is " << wanted << ", not one of " << testing::PrintToString(names);
  if (wanted != IsaName(path.isa)) GTEST_SKIP() << "DNNL_OPS_TEST_ISA is " << wanted;
  SetMaxIsa(path.isa);
  DisableFeatures(UsuallyDisabled());
  SetJitEnabled(path.jit);
  SetMathMode(MathMode::kFast);
  if (GetIsa() != path.isa) GTEST_SKIP() << "this CPU lacks " << IsaName(path.isa);
  if (IsJitEnabled() != path.jit) GTEST_SKIP() << "this system refuses executable memory";
  if (path.without == nullptr) return;
  // The test would only repeat the set's first path.
  if (!HasFeature(path.without)) GTEST_SKIP() << "there is no " << path.without << " to disable";
  DisableFeatures(Text(UsuallyDisabled(), ",", path.without));
}

std::string ByteProduct() {
  for (const char* name : {"vnni", "i8mm", "dotprod"}) {
    if (HasFeature(name)) return name;
  }
  return "";
}

bool HasAmx() {
#if defined(__x86_64__)
  constexpr long kRequestPermission = 0x1023, kTileData = 18;
  return GetFeatures().size() == 3 && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

bool MultipliesPairs() {
#if defined(__x86_64__)
  if (HasAmx()) return true;
  const std::string row = GetTuning();
  return HasFeature("bf16") && IsJitEnabled() &&
         (row == "host" ? __builtin_cpu_is("amd") != 0 : row == "zen4" || row == "zen5");
#else
  return false;
#endif
}

std::string DrawTuning(Random& random) {
  const std::vector<std::string> rows = ListTunings();
  const dim_t row = random.Int(0, static_cast<dim_t>(rows.size()) - 1);
  const std::string drawn = random.OneIn(2) ? rows.front() : random.OneIn(2) ? "tiny" : rows[row];
  return GetTuning() == rows.front() ? drawn : GetTuning();
}

std::vector<int> CaseNumbers(int usual_count) {
  const std::string only = Variable("DNNL_OPS_TEST_CASE", "");
  if (!only.empty()) return {std::stoi(only)};
  const double scale = std::stod(Variable("DNNL_OPS_TEST_SCALE", "1"));
  std::vector<int> numbers(std::max(std::lround(usual_count * scale), 1L));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

uint64_t CaseSeed(int number) {
  uint64_t seed = 0;
  for (const char letter : Text(Seed(), " ", TestName(), " ", number)) {
    seed = Random(seed + static_cast<unsigned char>(letter)).Bits();
  }
  return seed;
}

std::string RerunCommand(int number) {
  return Text("DNNL_OPS_TEST_SEED=", Seed(), " DNNL_OPS_TEST_CASE=", number, " ",
              testing::internal::GetArgvs()[0], " --gtest_filter=", TestName());
}

void SetCrashNote(const std::string& text) {
  [[maybe_unused]] static const bool installed = InstallCrashHandlers();
  crash_note = text.empty() ? "" : "\nCrashed in " + text + "\n";
}

}  // namespace dnnl_ops::test
