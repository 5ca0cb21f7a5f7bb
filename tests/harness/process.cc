#include "harness/process.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "harness/emulator.h"

namespace dnnl_ops::test {
namespace {

[[noreturn]] void ExitWithVerdict() {
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

void ExpectInForkedChild(const std::function<void()>& checks) {
  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_NE(child, -1);
  if (child == 0) {
    alarm(120);
    checks();
    ExitWithVerdict();
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

void ExpectInNewProcess(const Attributes& variables, const char* stderr_pattern, void (*checks)()) {
  if (UnderEmulator()) GTEST_SKIP() << "a new process would start outside the emulator";
  const auto run = [&] {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    checks();
    // The child's own reports are not shown.
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) {
      std::fprintf(stderr, "%s\n", result.GetTestPartResult(i).message());
    }
    ExitWithVerdict();
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), stderr_pattern);
}

int64_t ProcessStatus(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != key) continue;
  int64_t count = 0;
  status >> count;
  return count;
}

}  // namespace dnnl_ops::test
