// A process forks while another of its threads is deep inside the library.
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "dnnl_ops/io.h"
#include "harness/process.h"
#include "harness/suite.h"
#include "networks/onnx_writer.h"
#include "stress/allocator.h"

namespace dnnl_ops::test {
namespace {

constexpr dim_t kSide = 64;

Graph SmallGraph() {
  using onnx::Node;
  return ParseOnnx(onnx::Model(
      onnx::Input("x", {-1, kSide}) + onnx::Floats("w", {{kSide, kSide}, 1.0}) +
      Node("MatMul", {"x", "w"}, {"p"}) + Node("Neg", {"p"}, {"y"}) + onnx::Output("y")));
}

bool Computes(const CompiledGraph& graph, dim_t rows) {
  return ValuesOf(graph.Run({ToArray({{rows, kSide}, 1.0})})[0]) == Values(rows * kSide, -kSide);
}

class BusyFork : public testing::Test {
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer's own locks do not survive such a fork";
  }

  SettingsGuard guard_;
};

TEST_F(BusyFork, WhileOthersPlanAndRunASharedGraphOnTheirTeams) {
  SetNumThreads(2);
  SetCacheCapacity(0);
  const CompiledGraph graph(SmallGraph());
  std::atomic<bool> done(false);
  const auto work = [&] {
    for (dim_t step = 0; !done; ++step) EXPECT_TRUE(Computes(graph, 100 + step % 20));
  };
  std::thread others[] = {std::thread(work), std::thread(work)};
  for (int i = 0; i < 20 && !HasFailure(); ++i) {
    ExpectInForkedChild([&] { EXPECT_TRUE(Computes(graph, 110 + i)); });
    EXPECT_TRUE(Computes(graph, 100));
  }
  done = true;
  for (std::thread& thread : others) thread.join();
}

// The other thread stops at every so many allocations, while it fills the library's tables.
TEST_F(BusyFork, DuringAnotherThreadsFirstCall) {
  ExpectInNewProcess({}, "", [] {
    const auto load_and_run = [] { return Computes(CompiledGraph(SmallGraph()), 3); };
    static thread_local bool pauses = false;
    std::atomic<bool> paused(false);
    const AllocationWatch watch([&](int64_t number) {
      if (!pauses || number % 211 != 0) return false;
      paused = true;
      // Not for good, since a fork waits for the locks that this thread may hold.
      for (int i = 0; i < 20 && paused; ++i)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return false;
    });
    auto first = std::async(std::launch::async, [&] { return pauses = true, load_and_run(); });
    int forks = 0;
    while (first.wait_for(std::chrono::microseconds(200)) != std::future_status::ready) {
      if (!paused || HasFailure()) continue;
      ExpectInForkedChild([&] { EXPECT_TRUE(load_and_run()); });
      paused = false;
      ++forks;
    }
    EXPECT_TRUE(first.get());
    EXPECT_GT(forks, 0);
  });
}

}  // namespace
}  // namespace dnnl_ops::test
