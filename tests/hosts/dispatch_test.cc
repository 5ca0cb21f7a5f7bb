// Which kernels run, and what the library tells about them. Speed itself is for the benchmarks.
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/throws.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace dnnl_ops::test {
namespace {

std::string Kernels() { return testing::PrintToString(LastKernels()); }

// The latest call ran just these kernels, each in its form for the current instruction set.
void ExpectKernels(const std::set<std::string>& names) {
  const std::set<std::string> generated = {
      "gemm",    "direct",         "depthwise",         "gather",
      "scatter", "gather-weights", "depthwise-weights", "patches-weights",
      "rnn"};
  std::set<std::string> expected;
  for (const std::string& name : names) {
    const bool jit = IsJitEnabled() && generated.count(name) > 0;
    expected.insert(name + (jit ? ":jit:" : ":simd:") + IsaName(GetIsa()));
  }
  const std::vector<std::string> ran = LastKernels();
  EXPECT_EQ(std::set(ran.begin(), ran.end()), expected);
}

void RunForward(const Layer& layer) { Invoke(layer.attrs, {}, layer.inputs); }
void RunBackward(const Layer& layer) {
  Invoke(layer.BackwardAttrs(), {true, true}, layer.BackwardInputs());
}

SUITE_ON_EACH_PATH(Dispatch);

TEST_P(Dispatch, EachWeightedLayerReachesItsKernels) {
  SetMathMode(MathMode::kStrict);  // Whether Winograd's algorithm pays depends on the CPU.
  const std::set<std::string> direct_gradients = {"direct", "patches-weights"};
  const std::set<std::string> depthwise_gradients = {"depthwise", "depthwise-weights"};
  const std::vector<std::pair<std::string, std::set<std::string>>> kernels = {
      {"gemm", {"gemm", "channelwise"}},
      {"gemm", {"gemm", "patches-weights"}},
      {"direct", direct_gradients},
      {"gather", direct_gradients},
      {"depthwise", depthwise_gradients},
      {"depthwise", depthwise_gradients},
      {"gather", {"scatter", "gather-weights"}},
      {"direct", direct_gradients},
      {"scatter", {"gather", "gather-weights"}}};
  const std::vector<Layer> layers = WeightedLayers();
  ASSERT_EQ(layers.size(), kernels.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    SCOPED_TRACE(layers[i].name);
    RunForward(layers[i]);
    ExpectKernels({kernels[i].first});
    RunBackward(layers[i]);
    ExpectKernels(kernels[i].second);
  }
}

TEST_P(Dispatch, EachLightLayerReachesItsKernels) {
  const std::map<std::string, std::set<std::string>> kernels = {
      {"Activation", {"eltwise"}},
      {"LeakyReLU", {"eltwise"}},
      {"softmax", {"softmax"}},
      {"log_softmax", {"softmax"}},
      {"LayerNorm", {"layer_norm"}},
      {"RNN", {"reorder", "rnn"}},
      {"batch_dot", {"gemm"}},
      {"elemwise_add", {"reorder", "sum"}},
      {"broadcast_mul", {"reorder", "binary"}},
      {"Concat", {"reorder"}},
      {"transpose", {"reorder"}},
      {"Flatten", {"reorder"}}};
  for (const Layer& layer : LightLayers()) {
    SCOPED_TRACE(layer.name);
    RunForward(layer);
    ExpectKernels(kernels.at(layer.op));
  }
}

TEST_P(Dispatch, SmallOneTapConvolutionsNeedNoReorder) {
  RunForward({"Convolution", SquareKernel(1, 16), {{1, 16, 60, 60}}});
  ExpectKernels({"gemm"});
  RunForward({"Convolution", SquareKernel(1, 16, {{"stride", "(2,2)"}}), {{1, 16, 60, 60}}});
  ExpectKernels({"direct"});
}

TEST_P(Dispatch, FirstConvolutionReadsPlainInputDirectly) {
  Layer layer("Convolution", SquareKernel(7, 16, {{"stride", "(2,2)"}}), {{1, 3, 32, 32}});
  layer.inputs[0].Reorder2DefaultAsync();
  RunForward(layer);
  EXPECT_FALSE(LastCallRan("reorder")) << Kernels();
}

TEST_P(Dispatch, LargeKernelIntoAPlainOutput) {
  const Layer layer("Convolution", {{"kernel", "(11,11)"}, {"num_filter", "10"}},
                    {{1, 1, 400, 600}});
  const NDArray y(TShape{1, 10, 390, 590});
  y.data();
  Invoke(layer.attrs, {}, layer.inputs, {kWriteTo}, {y});
  ExpectKernels({"gather", "reorder"});
}

TEST_P(Dispatch, BackwardOfANarrowConvolution) {
  SetMathMode(MathMode::kStrict);
  RunBackward({"Convolution", SquareKernel(5, 12), {{32, 12, 32, 32}}});
  ExpectKernels({"direct", "patches-weights"});
}

TEST_P(Dispatch, SquareProductsOfEverySize) {
  for (dim_t side = 16; side < 200; side += 13) {
    RunForward({"batch_dot", {}, {{1, side, side}, {1, side, side}}});
    ExpectKernels({"gemm"});
  }
}

TEST_P(Dispatch, FewRowsUseAPackOnlyIfItIsKept) {
  for (const dim_t rows : {1, 4}) {
    const Layer layer("FullyConnected", {{"num_hidden", "96"}}, {{rows, 128}});
    RunForward(layer);
    ExpectKernels({"gemm"});
    Invoke(layer.attrs, {true, true}, layer.inputs);
    ExpectKernels({"dots"});
  }
}

TEST_P(Dispatch, WinogradServesFastModeOnly) {
  for (const Layer& layer :
       {Layer("Convolution", SquareKernel(3, 64), {{2, 64, 16, 16}}),
        Layer("Convolution", SquareKernel(5, 32), {{2, 32, 16, 16}}),
        Layer("Deconvolution", SquareKernel(4, 32, {{"stride", "(2,2)"}}), {{2, 64, 16, 16}})}) {
    for (const MathMode mode : {MathMode::kFast, MathMode::kStrict}) {
      SetMathMode(mode);
      RunForward(layer);
      EXPECT_EQ(LastCallRan("winograd"), mode == MathMode::kFast) << layer.name << Kernels();
      EXPECT_EQ(LastAccuracy(),
                mode == MathMode::kFast ? Accuracy::kWinograd : Accuracy::kRounding);
      RunBackward(layer);
      EXPECT_EQ(LastCallRan("winograd"), mode == MathMode::kFast) << layer.name << Kernels();
    }
  }
}

class Settings : public testing::Test {
 protected:
  // What one inference logs.
  static std::string LogOf(const Layer& layer, int level) {
    std::string log;
    SetLogSink([&](const std::string& line) { log += line + "\n"; });
    SetVerbose(level);
    RunForward(layer);
    SetVerbose(0);
    SetLogSink(nullptr);
    return log;
  }

  static bool Has(const std::string& log, const std::string& part) {
    return log.find(part) != std::string::npos;
  }

 private:
  SettingsGuard guard_;
};

TEST_F(Settings, IsaCanBeLoweredButNotRaised) {
  SetMaxIsa(Isa::kPortable);
  EXPECT_EQ(GetIsa(), Isa::kPortable);
  EXPECT_FALSE(IsJitEnabled());
  SetMaxIsa(Isa::kAvx512);
#if defined(__x86_64__)
#if defined(DNNL_OPS_WITHOUT_AVX512)
  EXPECT_NE(GetIsa(), Isa::kAvx512);
#else
  EXPECT_EQ(GetIsa() == Isa::kAvx512, __builtin_cpu_supports("avx512bw") != 0);
#endif
  unsigned unused = 0, features = 0;  // Clang 14's built-in does not know F16C.
  __get_cpuid(1, &unused, &unused, &features, &unused);
  EXPECT_EQ(GetIsa() >= Isa::kAvx2,
            __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2") && (features & bit_F16C) != 0);
#endif
}

TEST_F(Settings, IsaLimitMayBelongToAnotherArchitecture) {
  SetMaxIsa(Isa::kAvx512);
  const Isa best = GetIsa();
  for (const Isa limit : {Isa::kNeon, Isa::kRvv, Isa::kSve256}) {
    SetMaxIsa(limit);
#if defined(__aarch64__)
    EXPECT_EQ(GetIsa(), limit >= best ? best : Isa::kNeon);
#else
    EXPECT_EQ(GetIsa(), limit >= best ? best : Isa::kPortable);
#endif
  }
  EXPECT_FALSE(IsJitEnabled());
}

TEST_F(Settings, TuningIsChosenByNameAndPlansAnew) {
  SetTuning("host");
  const Layer layer("Convolution", SquareKernel(3, 32), {{2, 32, 12, 12}});
  RunForward(layer);
  const uint64_t misses = GetCacheStats().misses;
  SetTuning("Skylake");
  EXPECT_ERROR(SetTuning("pentium"), "pentium", "zen3", "tiny");
  EXPECT_STREQ(GetTuning(), "skylake");
  RunForward(layer);
  EXPECT_GT(GetCacheStats().misses, misses);
}

TEST_F(Settings, FeaturesCanBeDisabled) {
  const std::vector<std::string> all = GetFeatures();
  EXPECT_ERROR(DisableFeatures("vnni,sse"), "sse", "amx");
  EXPECT_EQ(GetFeatures(), all);
  DisableFeatures("amx, BF16,vnni,dotprod");
  EXPECT_TRUE(GetFeatures().empty());
  const char* usual = std::getenv("DNNL_OPS_DISABLE_FEATURES");
  DisableFeatures(usual != nullptr ? usual : "");
  EXPECT_EQ(GetFeatures(), all);
}

TEST_F(Settings, ThreadCountHasLimits) {
  SetNumThreads(5);
  EXPECT_ERROR(SetNumThreads(0), "SetNumThreads", "1024");
  EXPECT_ERROR(SetNumThreads(1025), "SetNumThreads", "1025");
  EXPECT_EQ(GetNumThreads(), 5);
}

TEST_F(Settings, LogTellsOfKernelsReordersAndPacking) {
  Layer layer("Convolution", SquareKernel(3, 32), {{2, 32, 12, 12}});
  const std::string first = LogOf(layer, 1);
  EXPECT_TRUE(Has(first, "Convolution") && Has(first, "(2,32,12,12)") && Has(first, "pack"))
      << first;
  for (const std::string& kernel : LastKernels()) EXPECT_TRUE(Has(first, kernel)) << first;
  const std::string second = LogOf(layer, 1);
  EXPECT_FALSE(Has(second, "pack") || Has(second, "reorder")) << second;
  EXPECT_EQ(LogOf(layer, 0), "");

  layer.inputs[0].Reorder2DefaultAsync();
  EXPECT_TRUE(Has(LogOf(layer, 1), "reorder"));
  layer.inputs[1].Write();
  EXPECT_TRUE(Has(LogOf(layer, 1), "pack"));
}

TEST_F(Settings, LogTellsThatUnwatchedWeightsArePackedUntilMarkedConstant) {
  const Layer layer("Convolution", SquareKernel(3, 32), {{2, 32, 12, 12}});
  layer.inputs[1].data();
  RunForward(layer);
  EXPECT_TRUE(Has(LogOf(layer, 1), "pack"));
  layer.inputs[1].MarkConstant();
  RunForward(layer);
  EXPECT_FALSE(Has(LogOf(layer, 1), "pack"));
}

TEST_F(Settings, LogLevelTwoTellsWhyImplementationsDeclined) {
  const Layer layer("Convolution", SquareKernel(1, 32), {{2, 32, 12, 12}});
  ClearCache();
  EXPECT_TRUE(Has(LogOf(layer, 2), "declined"));
  EXPECT_FALSE(Has(LogOf(layer, 2), "declined"));
}

}  // namespace
}  // namespace dnnl_ops::test
