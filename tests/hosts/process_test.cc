// What needs a process of its own: fork, a ban on executable memory, and environment variables.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <omp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <thread>

#include "dnnl_ops/gemm.h"
#include "dnnl_ops/graph.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/process.h"

namespace dnnl_ops::test {
namespace {

TEST(Fork, ChildGetsTheSameValuesOnAFullTeam) {
  const SettingsGuard guard;
  SetNumThreads(3);
  const Layer layer("FullyConnected", {{"num_hidden", "200"}}, {{200, 200}});
  const Values expected = layer.Infer();
  ExpectInForkedChild([&] {
    EXPECT_EQ(BitMismatch(layer.Infer(), expected), "");
    EXPECT_GE(ProcessStatus("Threads:"), 3);
  });
  EXPECT_EQ(BitMismatch(layer.Infer(), expected), "");
}

TEST(Fork, ChildInheritsNoHeldLock) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's own locks do not survive such a fork";
  const SettingsGuard guard;
  SetNumThreads(1);
  const auto plan_and_pack = [] {
    ClearCache();
    return Layer("Convolution", SquareKernel(3, 8), {{1, 8, 4, 4}}).Infer();
  };
  const Values expected = plan_and_pack();
  std::atomic<bool> done(false);
  std::thread busy([&] {
    while (!done) plan_and_pack();
  });
  for (int i = 0; i < 20 && !HasFailure(); ++i) {
    ExpectInForkedChild([&] { EXPECT_EQ(BitMismatch(plan_and_pack(), expected), ""); });
  }
  done = true;
  busy.join();
}

// As systemd's MemoryDenyWriteExecute does. Both calls have the protection as their third argument.
bool DenyExecutableMemory() {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program = {std::size(filter), filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(ExecutableMemory, PrecompiledKernelsServeWhenItIsDenied) {
  if (prctl(PR_GET_SECCOMP) < 0) GTEST_SKIP() << "this system has no seccomp";
  ExpectInNewProcess({}, "", [] {
    ASSERT_TRUE(DenyExecutableMemory());
    for (Layer& layer : WeightedLayers()) {
      const NDArray y = Invoke(layer.attrs, {}, layer.inputs)[0];
      EXPECT_FALSE(LastCallRan(":jit")) << layer.name;
      for (NDArray& input : layer.inputs) input = input.AsType(kFloat64);
      EXPECT_EQ(Mismatch(ValuesOf(y), {{y.shape(), layer.Infer()}}, kFloat32, Algorithm::kWinograd),
                "")
          << layer.name;
    }
    EXPECT_FALSE(IsJitEnabled());
    EXPECT_EQ(GetCacheStats().code_bytes, 0u);
  });
}

TEST(ExecutableMemory, IsNeverWritable) {
  for (const Layer& layer : WeightedLayers()) layer.Infer();
  std::ifstream maps("/proc/self/maps");
  ASSERT_TRUE(maps.is_open());
  for (std::string line; std::getline(maps, line);) {
    EXPECT_EQ(line.find(" rwx"), std::string::npos) << line;
  }
}

// Linux refuses the matrix unit to a process whose signal stack could not hold its registers.
TEST(MatrixUnit, VectorKernelsServeWhenItIsRefused) {
  ExpectInNewProcess({}, "", [] {
    static char small[4096];
    const stack_t stack{small, 0, sizeof(small)};
    if (sigaltstack(&stack, nullptr) != 0) return;
    const std::vector<Bfloat16> twos(size_t{64} * 64, Bfloat16(2));
    std::vector<float> c(twos.size());
    gemm(kTranspose, kNoTranspose, 64, 64, 64, 1, twos.data(), 64, twos.data(), 64, 0, c.data(),
         64);
    EXPECT_FALSE(LastCallRan("amx"));
    EXPECT_EQ(c, std::vector<float>(c.size(), 256));
  });
}

// Sets a variable, or unsets it, for a new process whose OpenMP runtime reads it as it starts.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* usual = std::getenv(name)) usual_ = usual;
    Set(value);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { Set(usual_ ? usual_->c_str() : nullptr); }

 private:
  void Set(const char* value) const {
    value == nullptr ? unsetenv(name_) : setenv(name_, value, 1);
  }

  const char* name_;
  std::optional<std::string> usual_;
};

// Keeps this thread on one CPU while it lives.
class OneCpu {
 public:
  OneCpu() {
    EXPECT_EQ(sched_getaffinity(0, sizeof(usual_), &usual_), 0);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  }
  OneCpu(const OneCpu&) = delete;
  OneCpu& operator=(const OneCpu&) = delete;
  ~OneCpu() { sched_setaffinity(0, sizeof(usual_), &usual_); }

 private:
  cpu_set_t usual_{};
};

Layer ThreadedLayer() { return Layer("FullyConnected", {{"num_hidden", "200"}}, {{200, 200}}); }

// Their stacks no longer fit. A container's limit on processes has the same effect.
void ExpectASmallerTeam(int threads, int64_t spare_mebibytes) {
  SetNumThreads(1);
  const Layer layer = ThreadedLayer();
  const Values expected = layer.Infer();
  const auto most = static_cast<rlim_t>(ProcessStatus("VmSize:") + (spare_mebibytes << 10)) << 10;
  const rlimit limit = {most, most};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  SetNumThreads(threads);
  EXPECT_EQ(BitMismatch(layer.Infer(), expected), "");
  EXPECT_GT(ProcessStatus("Threads:"), 1);
}

TEST(ThreadCount, IsLoweredWhereTheSystemRefusesThreads) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs more address space";
  ExpectInNewProcess({}, "refuses more threads", [] { ExpectASmallerTeam(200, 60); });
}

TEST(ThreadCount, IsLoweredWhereLargeStacksDoNotFit) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs more address space";
  for (const char* size : {"512M", "524288", " 512 m "}) {
    const Variable stack("OMP_STACKSIZE", size);
    ExpectInNewProcess({}, "refuses more threads", [] { ExpectASmallerTeam(8, 1900); });
  }
}

TEST(ThreadCount, StartsFromTheAffinityMaskUnlessItIsSet) {
  const OneCpu narrow;
  const Variable unset("OMP_NUM_THREADS", nullptr);
  ExpectInNewProcess({}, "", [] { EXPECT_EQ(GetNumThreads(), 1); });
  const Variable five("OMP_NUM_THREADS", "5");
  ExpectInNewProcess({}, "", [] { EXPECT_EQ(GetNumThreads(), 5); });
}

TEST(ThreadCount, FollowsOpenMpsLimitUntilItIsSet) {
  const Variable three("OMP_NUM_THREADS", "3");
  ExpectInNewProcess({}, "", [] {
    omp_set_num_threads(1);
    const int64_t alone = ProcessStatus("Threads:");
    ThreadedLayer().Infer();
    EXPECT_EQ(ProcessStatus("Threads:"), alone);
    omp_set_num_threads(3);
    ThreadedLayer().Infer();
    EXPECT_GE(ProcessStatus("Threads:"), alone + 2);
    EXPECT_EQ(GetNumThreads(), 3);
    omp_set_num_threads(2);
    EXPECT_EQ(GetNumThreads(), 2);
    SetNumThreads(4);
    omp_set_num_threads(1);
    EXPECT_EQ(GetNumThreads(), 4);
  });
}

TEST(ThreadCount, FollowsTheAffinityMask) {
  const Variable unset("OMP_NUM_THREADS", nullptr);
  ExpectInNewProcess({}, "", [] {
    const int usual = GetNumThreads();
    {
      const OneCpu narrow;
      usleep(20000);  // A call may go by a mask that is 10 ms old.
      const int64_t alone = ProcessStatus("Threads:");
      ThreadedLayer().Infer();
      EXPECT_EQ(ProcessStatus("Threads:"), alone);
      EXPECT_EQ(GetNumThreads(), 1);
      // The caller's mask does not bind a host's pool.
      SetParallelFor([](int /*count*/, const std::function<void(int)>& /*task*/) {});
      EXPECT_EQ(GetNumThreads(), usual);
      SetParallelFor(nullptr);
    }
    EXPECT_EQ(GetNumThreads(), usual);
  });
}

// How often each thread of the process has gone to sleep.
std::map<std::string, int64_t> SleepsOfEachThread() {
  std::map<std::string, int64_t> sleeps;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    for (std::string word; status >> word;) {
      if (word == "voluntary_ctxt_switches:") status >> sleeps[thread.path()];
    }
  }
  return sleeps;
}

TEST(Team, AGraphsStepsWakeOnlyTheWorkersThatTheyNeed) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer has threads and locks of its own";
  const Variable passive("OMP_WAIT_POLICY", "passive");
  ExpectInNewProcess({}, "", [] {
    constexpr int kSteps = 100;
    constexpr int kThreads = 16;
    const Layer layer("softmax", {}, {{16, 1024}});
    int tasks = 0;
    const auto pool = [&](int count, const auto& /*task*/) { tasks = count; };
    Invoke(layer.attrs, {false, false, std::nullopt, {kThreads, pool}}, layer.inputs);
    ASSERT_TRUE(tasks > 1 && tasks < kThreads) << tasks;

    Graph graph;
    Graph::Value value = graph.AddInput("x");
    for (int step = 0; step < kSteps; ++step) value = graph.AddNode(layer.attrs, {value})[0];
    graph.AddOutput("y", value);
    const CompiledGraph model(graph, {false, std::nullopt, true, {kThreads}});
    model.Run(layer.inputs);
    const std::map<std::string, int64_t> before = SleepsOfEachThread();
    model.Run(layer.inputs);
    std::map<std::string, int64_t> after = SleepsOfEachThread();
    int unwoken = 0;
    for (const auto& [thread, sleeps] : before)
      unwoken += after.count(thread) > 0 && after[thread] - sleeps < kSteps / 4;
    EXPECT_GE(unwoken, kThreads - tasks);
  });
}

TEST(Environment, GivesTheFirstSettings) {
  const Attributes variables = {{"DNNL_OPS_MAX_ISA", "portable"},
                                {"DNNL_OPS_MATH", "strict"},
                                {"DNNL_OPS_CACHE_MB", "3"},
                                {"DNNL_OPS_VERBOSE", "1"}};
  ExpectInNewProcess(variables, "softmax", [] {
    EXPECT_EQ(GetIsa(), Isa::kPortable);
    EXPECT_EQ(GetMathMode(), MathMode::kStrict);
    EXPECT_EQ(GetCacheStats().capacity_bytes, size_t{3} << 20);
    Layer("softmax", {}, {{2, 3}}).Infer();
  });
}

TEST(Environment, SwitchesGeneratedCodeOff) {
  ExpectInNewProcess({{"DNNL_OPS_JIT", "0"}}, "", [] {
    Layer("FullyConnected", {{"num_hidden", "40"}}, {{40, 40}}).Infer();
    EXPECT_FALSE(IsJitEnabled());
    EXPECT_EQ(GetCacheStats().code_bytes, 0u);
  });
}

TEST(Environment, BadValuesAreReportedAndIgnored) {
  const Attributes variables = {{"DNNL_OPS_MATH", "sloppy"}, {"DNNL_OPS_CACHE_MB", "-1"}};
  ExpectInNewProcess(variables, "DNNL_OPS_MATH=sloppy.*DNNL_OPS_CACHE_MB=-1", [] {
    EXPECT_EQ(GetMathMode(), MathMode::kFast);
    EXPECT_EQ(GetCacheStats().capacity_bytes, size_t{16} << 20);
  });
}

}  // namespace
}  // namespace dnnl_ops::test
