// Callers on many threads, hosts with threads of their own, and floating-point modes.
#include <omp.h>

#include <atomic>
#include <cfenv>
#include <thread>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "dnnl_ops/graph.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

std::vector<Layer> AllLayers() {
  std::vector<Layer> layers = WeightedLayers();
  for (const Layer& layer : LightLayers()) layers.push_back(layer);
  return layers;
}

void RunOnThreads(int count, const std::function<void(int)>& task) {
  std::vector<std::thread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::thread(task, i);
  for (std::thread& thread : threads) thread.join();
}

class Threads : public testing::Test {
  SettingsGuard guard_;
};

TEST_F(Threads, ShareWhatAFinishedThreadBuilt) {
  SetNumThreads(2);
  ClearCache();
  const std::vector<Layer> layers = AllLayers();
  std::vector<Values> expected;
  RunOnThreads(1, [&](int) {
    for (const Layer& layer : layers) expected.push_back(layer.Infer());
  });
  const uint64_t misses = GetCacheStats().misses;
  RunOnThreads(4, [&](int) {
    for (size_t call = 0; call < 100; ++call) {
      const size_t i = call % layers.size();
      ASSERT_EQ(BitMismatch(layers[i].Infer(), expected[i]), "") << layers[i].name;
    }
  });
  EXPECT_EQ(GetCacheStats().misses, misses);
}

TEST_F(Threads, ConcurrentMissesBuildOnceAndPackSafely) {
  SetNumThreads(1);
  const std::vector<Layer> raced = WeightedLayers();
  const std::vector<Layer> alone = WeightedLayers();
  for (size_t i = 0; i < raced.size(); ++i) {
    ClearCache();
    const Values expected = alone[i].Infer();
    const uint64_t misses = GetCacheStats().misses;
    ClearCache();
    std::atomic<int> waiting(4);
    RunOnThreads(4, [&](int) {
      for (--waiting; waiting > 0;) std::this_thread::yield();
      EXPECT_EQ(BitMismatch(raced[i].Infer(), expected), "") << raced[i].name;
    });
    EXPECT_EQ(GetCacheStats().misses, misses) << raced[i].name;
  }
}

TEST_F(Threads, CallsSurviveTheCacheBeingClearedBesideThem) {
  const Layer layer("Convolution", SquareKernel(3, 16), {{1, 16, 12, 12}});
  const Values expected = layer.Infer();
  RunOnThreads(3, [&](int thread) {
    for (int call = 0; call < 100; ++call) {
      if (thread == 0) ClearCache();
      ASSERT_EQ(BitMismatch(layer.Infer(), expected), "");
    }
  });
}

TEST_F(Threads, DistinctSlicesOfOneArrayAreDistinctOutputs) {
  const Layer layer("Convolution", SquareKernel(1, 8), {{4, 8, 10, 10}});
  const NDArray y(layer.inputs[0].shape());
  RunOnThreads(4, [&](int i) {
    Invoke(layer.attrs, {}, {layer.inputs[0].Slice(i, i + 1), layer.inputs[1], layer.inputs[2]},
           {kWriteTo}, {y.Slice(i, i + 1)});
  });
  EXPECT_EQ(Mismatch(ValuesOf(y), SumOfProducts({y.shape(), layer.Infer()}, 8), kFloat32), "");
}

TEST_F(Threads, CallsFromInsideAnOpenMpRegion) {
  SetNumThreads(3);
  for (const Layer& layer : AllLayers()) {
    const Values expected = layer.Infer();
    std::string faults[2] = {"not run", "not run"};
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 2; ++i) faults[i] = BitMismatch(layer.Infer(), expected);
    EXPECT_EQ(faults[0] + faults[1], "") << layer.name;
  }
}

TEST_F(Threads, ATeamSmallerThanWasAskedFor) {
  SetNumThreads(7);
  const int levels = omp_get_max_active_levels();
  for (const Layer& layer : AllLayers()) {
    const Values expected = layer.Infer();
    omp_set_max_active_levels(0);
    EXPECT_EQ(BitMismatch(layer.Infer(), expected), "") << layer.name;
    omp_set_max_active_levels(levels);
  }
}

// This also shows that these layers are large enough for the tests above to mean something.
TEST_F(Threads, EveryFamilyRunsOnTheHostsThreads) {
  SetNumThreads(3);
  for (const Layer& layer : AllLayers()) {
    const Values expected = layer.Infer();
    int most_tasks = 0;
    SetParallelFor([&](int count, const std::function<void(int)>& task) {
      most_tasks = std::max(most_tasks, count);
      RunOnThreads(count, task);
    });
    const NDArray y = Invoke(layer.attrs, {}, layer.inputs)[0];
    SetParallelFor(nullptr);
    EXPECT_EQ(BitMismatch(ValuesOf(y), expected), "") << layer.name;
    EXPECT_TRUE(most_tasks == 2 || most_tasks == 3) << layer.name << ": " << most_tasks;
  }
}

// Runs tasks in turn, and notes the most that it got at once.
struct CountingPool {
  void operator()(int count, const std::function<void(int)>& task) {
    EXPECT_LE(count, GetNumThreads());
    most_tasks = std::max(most_tasks, count);
    for (int i = 0; i < count; ++i) task(i);
  }
  int most_tasks = 0;
};

// It has work for any count of threads in these tests.
Layer WideLayer() { return Layer("sigmoid", {}, {{256, 1024}}); }

Values InferOn(const dnnl_ops::Threads& threads, const Layer& layer) {
  return ValuesOf(Invoke(layer.attrs, {false, false, std::nullopt, threads}, layer.inputs)[0]);
}

TEST_F(Threads, EveryFamilyFollowsTheChoiceOfItsCall) {
  SetNumThreads(1);
  for (const Layer& layer : AllLayers()) {
    CountingPool pool;
    EXPECT_EQ(BitMismatch(InferOn({3, std::ref(pool), false}, layer), layer.Infer()), "")
        << layer.name;
    EXPECT_TRUE(pool.most_tasks == 2 || pool.most_tasks == 3) << layer.name;
  }
}

TEST_F(Threads, WhatACallLeavesOpenComesFromTheProcess) {
  const Layer layer = WideLayer();
  CountingPool process;
  CountingPool own;
  SetNumThreads(3);
  SetParallelFor(std::ref(process));
  const auto invoke = [&](const dnnl_ops::Threads& threads) {
    process = own = {};
    Invoke(layer.attrs, {false, false, std::nullopt, threads}, layer.inputs);
    return std::pair(process.most_tasks, own.most_tasks);
  };
  EXPECT_EQ(invoke({5}), std::pair(5, 0));
  EXPECT_EQ(invoke({1}), std::pair(0, 0));
  EXPECT_EQ(invoke({0, std::ref(own)}), std::pair(0, 3));
  EXPECT_EQ(invoke({}), std::pair(3, 0));
}

TEST_F(Threads, CallersAtOnceEachKeepTheirChoice) {
  const Layer layer = WideLayer();
  const Values expected = layer.Infer();
  RunOnThreads(3, [&](int thread) {
    for (int call = 0; call < 3; ++call) {
      CountingPool pool;
      EXPECT_EQ(BitMismatch(InferOn({thread + 2, std::ref(pool)}, layer), expected), "");
      EXPECT_EQ(pool.most_tasks, thread + 2);
      EXPECT_EQ(BitMismatch(InferOn({thread + call + 1}, layer), expected), "");
    }
  });
}

TEST_F(Threads, AChoiceReachesNeitherTheHostsCallbacksNorTheNextCall) {
  const Layer layer = WideLayer();
  CountingPool process;
  SetNumThreads(3);
  SetParallelFor(std::ref(process));
  const auto expect_the_process = [&] {
    process = {};
    Invoke(layer.attrs, {}, layer.inputs);
    EXPECT_EQ(process.most_tasks, 3);
  };
  int callbacks = 0;
  const auto busy_pool = [&](int count, const std::function<void(int)>& task) {
    ++callbacks;
    expect_the_process();
    EXPECT_EQ(GetNumThreads(), 5);
    CountingPool()(count, task);
  };
  SetLogSink([&](const std::string& /*line*/) {
    ++callbacks;
    SetVerbose(0);
    expect_the_process();
  });
  InferOn({5, busy_pool}, layer);
  SetVerbose(1);
  InferOn({2}, layer);
  EXPECT_EQ(callbacks, 2);
  const auto failing_pool = [](int /*count*/, const auto& /*task*/) { throw std::range_error(""); };
  EXPECT_THROW(InferOn({5, failing_pool}, layer), std::range_error);
  expect_the_process();
  EXPECT_EQ(GetNumThreads(), 3);
}

TEST_F(Threads, AGraphFoldsAndRunsOnItsOwn) {
  const Layer layer = WideLayer();
  const Values expected = layer.Infer();
  Graph graph;
  graph.AddOutput("run", graph.AddNode(layer.attrs, {graph.AddInput("x")})[0]);
  graph.AddOutput("folded", graph.AddNode(layer.attrs, {graph.AddConstant(layer.inputs[0])})[0]);
  CountingPool process;
  CountingPool own;
  SetNumThreads(3);
  SetParallelFor(std::ref(process));
  const CompiledGraph model(graph, {false, std::nullopt, true, {5, std::ref(own)}});
  const Arrays outputs = model.Run(layer.inputs);
  EXPECT_EQ(process.most_tasks, 0);
  EXPECT_EQ(own.most_tasks, 5);
  for (const NDArray& output : outputs) EXPECT_EQ(BitMismatch(ValuesOf(output), expected), "");
}

TEST_F(Threads, AGraphThatHoldsItsTeamGivesTheSameBitsAndSurvivesAnError) {
  Graph graph;
  Arrays inputs;
  // Regions with few tasks follow those with many, and the other way round.
  for (const dim_t rows : {256, 8, 64, 16, 128, 32}) {
    const std::string name = std::to_string(rows);
    inputs.push_back(Layer("sigmoid", {}, {{rows, 1024}}).inputs[0]);
    graph.AddOutput(name, graph.AddNode(MakeAttrs("sigmoid", {}), {graph.AddInput(name)})[0]);
  }
  const NodeAttrs take = MakeAttrs("take", {{"mode", "raise"}});
  graph.AddOutput("taken", graph.AddNode(take, {graph.AddInput("a"), graph.AddInput("i")})[0]);
  inputs.insert(inputs.end(), {ToArray({{2}, {5, 7}}), ToArray({{1}, 1.0})});
  Arrays bad_inputs = inputs;
  bad_inputs.back() = ToArray({{1}, 9.0});

  const Arrays expected = CompiledGraph(graph, {false, std::nullopt, true, {1}}).Run(inputs);
  const CompiledGraph model(graph, {false, std::nullopt, true, {5}});
  RunOnThreads(2, [&](int thread) {
    // The second caller may get a smaller team than it asks for.
    if (thread == 1) omp_set_dynamic(1);
    for (int run = 0; run < 6; ++run) {
      if (run == 3) {
        EXPECT_ERROR(model.Run(bad_inputs), "take");
      }
      const Arrays outputs = model.Run(inputs);
      for (size_t i = 0; i < outputs.size(); ++i)
        EXPECT_EQ(BitMismatch(ValuesOf(outputs[i]), ValuesOf(expected[i])), "") << i;
    }
  });
}

TEST_F(Threads, ACountOutOfRangeIsRefused) {
  const Layer layer("sigmoid", {}, {{2}});
  for (const int count : {-1, 1025}) {
    const std::string message =
        "from 1 to 1024, or 0 for the process's, not " + std::to_string(count);
    EXPECT_ERROR(InferOn({count}, layer), message);
    EXPECT_ERROR(CompiledGraph(Graph(), {false, std::nullopt, true, {count}}), message);
  }
}

TEST_F(Threads, SmallProblemsStayOnTheCallingThread) {
  SetNumThreads(7);
  int hook_calls = 0;
  SetParallelFor([&](int count, const std::function<void(int)>& task) {
    ++hook_calls;
    RunOnThreads(count, task);
  });
  Layer("Convolution", SquareKernel(3, 4), {{1, 4, 4, 4}}).Infer();
  Layer("FullyConnected", {{"num_hidden", "10"}}, {{2, 20}}).Infer();
  Layer("softmax", {}, {{4, 10}}).Infer();
  EXPECT_EQ(hook_calls, 0);
}

TEST_F(Threads, WorkersAdoptTheCallersRoundingMode) {
  for (const Layer& layer : WeightedLayers()) {
    SetNumThreads(3);
    const Values nearest = layer.Infer();
    std::fesetround(FE_UPWARD);
    const Values three = layer.Infer();
    SetNumThreads(1);
    const Values one = layer.Infer();
    const int left = std::fegetround();
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(left, FE_UPWARD);
    EXPECT_EQ(BitMismatch(three, one), "") << layer.name;
    EXPECT_FALSE(one == nearest) << layer.name;
    SetNumThreads(3);
    EXPECT_EQ(BitMismatch(layer.Infer(), nearest), "") << layer.name;
  }
}

#if defined(__x86_64__) || defined(__aarch64__)
#if defined(__x86_64__)
constexpr uint64_t kFlushSubnormals = 0x8040;
uint64_t ControlBits() { return _mm_getcsr() & ~0x3fU; }
void SetControlBits(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#else
constexpr uint64_t kFlushSubnormals = 1 << 24;
uint64_t ControlBits() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void SetControlBits(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#endif

TEST_F(Threads, SubnormalsAreFlushedExactlyWhenTheCallerFlushesThem) {
  const NodeAttrs attrs = MakeAttrs("Convolution", SquareKernel(1, 128, {{"no_bias", "True"}}));
  const double tiny = 1e-42f;
  const Arrays inputs = {ToArray({{1, 64, 1000, 15}, 1.0}), ToArray({{128, 64, 1, 1}, tiny})};
  SetNumThreads(3);
  const uint64_t usual = ControlBits();
  for (const bool flush : {false, true, false}) {
    const uint64_t mode = flush ? usual | kFlushSubnormals : usual;
    SetControlBits(mode);
    const NDArray y = Invoke(attrs, {}, inputs)[0];
    const uint64_t left = ControlBits();
    SetControlBits(usual);
    EXPECT_EQ(left, mode);
    EXPECT_EQ(BitMismatch(ValuesOf(y), Values(y.shape().Size(), flush ? 0 : 64 * tiny)), "");
  }
}

TEST_F(Threads, ControlBitsAreLeftAsFoundOnEveryThread) {
  SetNumThreads(2);
  const auto modes_of_the_team = [] {
    std::vector<uint64_t> modes(2);
#pragma omp parallel num_threads(2)
    modes[omp_get_thread_num()] = ControlBits();
    return modes;
  };
  const std::vector<uint64_t> before = modes_of_the_team();
  for (const Layer& layer : AllLayers()) {
    SetControlBits(before[0] | kFlushSubnormals);
    layer.Infer();
    EXPECT_EQ(ControlBits(), before[0] | kFlushSubnormals) << layer.name;
    SetControlBits(before[0]);
    layer.Infer();
    EXPECT_EQ(modes_of_the_team(), before) << layer.name;
  }
}
#endif

}  // namespace
}  // namespace dnnl_ops::test
