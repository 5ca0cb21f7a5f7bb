// Fixtures, and the DNNL_OPS_TEST_* variables that docs/testing.md describes.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "dnnl_ops/registry.h"
#include "harness/random.h"

namespace dnnl_ops::test {

// Puts the process-wide settings back when it goes.
class SettingsGuard {
 public:
  SettingsGuard() = default;
  SettingsGuard(const SettingsGuard&) = delete;
  SettingsGuard& operator=(const SettingsGuard&) = delete;
  ~SettingsGuard();

 private:
  Isa isa_ = GetIsa();
  std::string tuning_ = GetTuning();
  bool jit_ = IsJitEnabled();
  MathMode math_ = GetMathMode();
  int threads_ = GetNumThreads();
  int verbose_ = GetVerbose();
  size_t cache_bytes_ = GetCacheStats().capacity_bytes;
};

struct CodePath {
  const char* name;
  Isa isa;
  bool jit;
  // A feature that is disabled, or null.
  const char* without = nullptr;
};
void PrintTo(const CodePath& path, std::ostream* stream);

// Runs a test once on each code path, and reports those that the CPU lacks as skipped.
class OnEachPath : public testing::TestWithParam<CodePath> {
 public:
  // What varies beside the instruction set.
  enum Variety { kNothing, kJit, kByteProducts };
  static testing::internal::ParamGenerator<CodePath> Paths(Variety variety);

 protected:
  void SetUp() override;

 private:
  SettingsGuard guard_;
};

// Declares a suite for TEST_P. The second form is for operators that run no generated code. The
// third is for those that multiply bytes, and also does without each instruction for that.
#define SUITE_ON_EACH_PATH(Suite) SUITE_ON_PATHS(Suite, OnEachPath::kJit)
#define SUITE_ON_EACH_ISA(Suite) SUITE_ON_PATHS(Suite, OnEachPath::kNothing)
#define SUITE_ON_EACH_BYTE_PRODUCT(Suite) SUITE_ON_PATHS(Suite, OnEachPath::kByteProducts)
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SUITE_ON_PATHS(Suite, variety) \
  using Suite = OnEachPath;            \
  INSTANTIATE_TEST_SUITE_P(, Suite, OnEachPath::Paths(variety), testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)

// The feature with which the current path multiplies bytes, such as "vnni", or "" if it has none.
std::string ByteProduct();
// Whether the current path has Intel's matrix unit on this CPU.
bool HasAmx();
// Whether fast math multiplies bfloat16 in pairs, there or in vectors.
bool MultipliesPairs();

// A row of tuning for one trial: the one that is set, unless that is the host's. Then half are
// drawn.
std::string DrawTuning(Random& random);

// The cases to run of a test that has `usual_count` at scale 1.
std::vector<int> CaseNumbers(int usual_count);
// Differs from test to test, path to path and case to case.
uint64_t CaseSeed(int number);
// The variables and the flag that run only this case of the current test.
std::string RerunCommand(int number);
// Has `text` printed if the process crashes, as it does when a kernel touches a guard page.
void SetCrashNote(const std::string& text);

}  // namespace dnnl_ops::test
