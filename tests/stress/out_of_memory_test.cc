// Memory runs out at each allocation of a call in turn. The call must give its usual result or
// throw, and the next one must work.
#include <atomic>
#include <new>
#include <thread>

#include "dnnl_ops/io.h"
#include "dnnl_ops/packing.h"
#include "harness/layers.h"
#include "harness/process.h"
#include "harness/suite.h"
#include "networks/folder.h"
#include "networks/onnx_writer.h"
#include "stress/allocator.h"
#include "stress/trial.h"

namespace dnnl_ops::test {
namespace {

using Action = std::function<Arrays()>;

Values AllValues(const Arrays& arrays) {
  Values all;
  for (const NDArray& array : arrays) {
    const Values values = ValuesOf(array);
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

// Refuses allocation number `first` and, if `for_good`, all later ones. Gives nothing if the action
// throws for that reason.
std::optional<Arrays> RunShort(const Action& action, int64_t first, bool for_good, int64_t* count) {
  std::atomic<int64_t> seen(0);
  std::optional<Arrays> results;
  try {
    const AllocationWatch watch([&](int64_t number) {
      ++seen;
      return number == first || (for_good && number > first);
    });
    results = action();
  } catch (const std::bad_alloc&) {
  } catch (const std::runtime_error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "Cannot allocate memory", error.what());
  }
  *count = seen;
  EXPECT_TRUE(results || seen > first);
  return results;
}

// `prepare` returns the action with new arrays, which have no packs. Each attempt is on a new
// thread, so that neither it nor its workers have scratch memory yet. Of the allocations, `samples`
// times the scale are tried, evenly spaced.
void FailEachAllocation(int samples, const std::function<Action()>& prepare,
                        const std::function<Values(const Arrays&)>& read = AllValues) {
  const Values expected = read(prepare()());
  const auto attempt = [&](int64_t first, bool for_good) {
    int64_t count = 0;
    std::thread([&] {
      SCOPED_TRACE(Text("allocation ", first, for_good ? " and all later ones" : ""));
      const Action action = prepare();
      ClearCache();
      const std::optional<Arrays> results = RunShort(action, first, for_good, &count);
      EXPECT_EQ(BitMismatch(read(results ? *results : action()), expected), "");
    }).join();
    return count;
  };
  const int64_t total = attempt(INT64_MAX, false);
  const auto step = 1 + total / static_cast<int64_t>(CaseNumbers(samples).size());
  Dice dice(CaseSeed(0) + total);
  for (int64_t first = dice.Below(step); first < total && !testing::Test::HasFailure();
       first += step) {
    const bool for_good = dice.OneIn(2);
    attempt(first, for_good);
    if (step == 1) attempt(first, !for_good);
  }
}

class OutOfMemory : public testing::Test {
  void SetUp() override {
    if (!AllocationWatch::IsPossible()) GTEST_SKIP() << "this build cannot replace operator new";
    SetNumThreads(2);
  }

  SettingsGuard guard_;
};

TEST_F(OutOfMemory, InEveryOperator) {
  Dice dice(CaseSeed(0));
  for (const std::string& op : ListOperators()) {
    const uint64_t seed = dice.Below(INT32_MAX);
    const Trial model(ValidProblem(op, 5000, dice), Trial::Way::kAllocating, seed);
    if (model.Outcome().rfind(Trial::kRefused, 0) == 0) continue;  // For a value, such as an index.
    SCOPED_TRACE(Describe(model.problem()));
    const NodeAttrs attrs = MakeAttrs(op, model.problem().attributes);
    FailEachAllocation(
        6,
        [&] {
          return [&, trial = Trial(model.problem(), Trial::Way::kAllocating, seed)] {
            return trial.Run(attrs);
          };
        },
        [&](const Arrays& results) {
          const std::string digest = Trial::Digest(results);
          return Values(digest.begin(), digest.end());
        });
  }
}

TEST_F(OutOfMemory, InEveryKindOfLayerWithWeights) {
  for (const Layer& layer : WeightedLayers(1)) {
    SCOPED_TRACE(layer.name);
    const NodeAttrs backward = layer.BackwardAttrs();
    const Arrays backward_inputs = layer.BackwardInputs();
    FailEachAllocation(12, [&] {
      Arrays inputs = layer.inputs;
      inputs[1] = inputs[1].AsType(kFloat32);
      return [&, inputs] { return Invoke(layer.attrs, {}, inputs); };
    });
    FailEachAllocation(12, [&] { return [&] { return Invoke(backward, {}, backward_inputs); }; });
  }
}

TEST_F(OutOfMemory, InArraysThatAreMapped) {
  const NDArray x(Layout::ChannelsLast({1, 4, 256, 256}));
  const NodeAttrs attrs = MakeAttrs("softmax", {{"axis", "1"}});
  FailEachAllocation(20, [&] {
    return [&, y = NDArray(x.shape())] {
      Invoke(attrs, {}, {x}, {kWriteTo}, {y});
      y.Reorder2DefaultAsync();
      Invoke(attrs, {}, {y.Transpose()}, {kWriteTo}, {y.Reshape({256, 256, 4, 1})});
      return Arrays{y.AsType(kFloat16).SliceAxis(2, 0, 1)};
    };
  });
}

TEST_F(OutOfMemory, WhileAttributesAreParsedAndWeightsPacked) {
  const Layer layer("Convolution", SquareKernel(3, 8), {{1, 8, 4, 4}});
  SetVerbose(2);
  SetLogSink([](const std::string& /*line*/) {});
  FailEachAllocation(100, [&] {
    return [&] {
      const NodeAttrs attrs = MakeAttrs("Convolution", layer.attrs.dict);
      const NDArray packed = PackWeights(attrs, layer.inputs[1], layer.inputs[0].shape());
      return Invoke(attrs, {}, {layer.inputs[0], packed, layer.inputs[2]});
    };
  });
}

std::string SmallOnnxModel() {
  using onnx::Floats, onnx::Node;
  Random random(1);
  return onnx::Model(onnx::Input("x", {-1, 4, 3, 3}) + Floats("w", random.Normal({4, 4, 1, 1})) +
                     Floats("v", random.Normal({4, 4, 1, 1})) + Floats("b", {{4}, {1, 2, 3, 4}}) +
                     Node("Conv", {"x", "w"}, {"p"}) +
                     Node("BatchNormalization", {"p", "b", "b", "b", "b"}, {"q"}) +
                     Node("Conv", {"q", "v"}, {"r"}) + Node("Add", {"r", "x"}, {"s"}) +
                     Node("LeakyRelu", {"s"}, {"y"}, onnx::Float("alpha", 0.123456)) +
                     onnx::Output("y"));
}

TEST_F(OutOfMemory, WhileAGraphIsPlannedAndRun) {
  const Graph graph = ParseOnnx(SmallOnnxModel());
  const Arrays inputs = {ToArray(Random(2).Normal({2, 4, 3, 3}))};
  FailEachAllocation(
      200, [&] { return [&, compiled = CompiledGraph(graph)] { return compiled.Run(inputs); }; });
}

TEST_F(OutOfMemory, WhileFilesAreWrittenAndRead) {
  const Folder folder;
  const std::string model = folder.Write("m.onnx", SmallOnnxModel());
  const std::string symbol = folder.Write("m-symbol.json", R"({"heads": [[0, 0]], "nodes": [
      {"op": "null", "name": "x", "inputs": []}, {"op": "null", "name": "w", "inputs": []},
      {"op": "broadcast_mul", "name": "y", "inputs": [[0, 0], [1, 0]]}], "heads": [[2, 0]],
      "attrs": {"mxnet_version": ["int", 10901]}})");
  const NDArray x = ToArray(Random(2).Normal({2, 4, 3, 3}));
  const std::function<Graph()> loads[] = {
      [&] { return LoadModel(model); },
      [&] {
        SaveNpy(folder.Path("x.npy"), x);
        SaveParams(folder.Path("m-0000.params"), {{"arg:w", LoadNpy(folder.Path("x.npy"))}});
        return LoadModel(symbol);
      }};
  for (const std::function<Graph()>& load : loads) {
    Graph graph;
    FailEachAllocation(
        100, [&] { return [&] { return graph = load(), Arrays(); }; },
        [&](const Arrays& /*none*/) { return AllValues(CompiledGraph(graph).Run({x})); });
  }
  const std::filesystem::directory_iterator files(folder.Path(""));
  EXPECT_EQ(std::distance(begin(files), end(files)), 4) << "a draft was left behind";
}

// The tables, the settings and the generated code are made once, so each attempt gets further.
TEST_F(OutOfMemory, InTheFirstCallsOfAProcess) {
  ExpectInNewProcess({}, "", [] {
    const NDArray x = ToArray({{1, 16, 3, 3}, 2.0});
    const auto step = 1 + 40 / static_cast<int64_t>(CaseNumbers(2).size());
    for (const dim_t groups : {1, 16}) {
      const Attributes attributes = {
          {"kernel", "(3,3)"}, {"num_filter", "16"}, {"num_group", Text(groups)}, {"no_bias", "1"}};
      const NDArray w = ToArray({{16, 16 / groups, 3, 3}, 0.5});
      const Action call = [&] { return Invoke(MakeAttrs("Convolution", attributes), {}, {x, w}); };
      std::optional<Arrays> y;
      int64_t count = 0;
      for (int64_t first = 0; !y; first += step) y = RunShort(call, first, true, &count);
      EXPECT_EQ(AllValues(*y), Values(16, 144.0 / groups));
      EXPECT_EQ(LastCallRan(":jit"), IsJitEnabled());
    }
    EXPECT_EQ(DescribeOperator("_npi_absolute").name, "abs");
  });
}

}  // namespace
}  // namespace dnnl_ops::test
