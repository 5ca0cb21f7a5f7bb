// Building, compiling and running graphs.
#include <algorithm>
#include <thread>

#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/builder.h"

namespace dnnl_ops::test {
namespace {

using Names = std::vector<std::string>;

Attributes Filters(int count, int side = 3) {
  return {{"kernel", Text(TShape{side, side})},
          {"pad", Text(TShape{side / 2, side / 2})},
          {"num_filter", Text(count)}};
}

// Convolution, batch norm, a residual sum and relu.
Builder ResidualBlock() {
  Builder b;
  const Symbol x = b.Add("Convolution", {b.Input({1, 3, 9, 9})}, Filters(16));
  const Symbol y =
      b.Add("BatchNorm", {b.Add("Convolution", {x}, Filters(16))}, {{"fix_gamma", "False"}});
  b.Output(b.Add("relu", {b.Add("elemwise_add", {x, y})}));
  return b;
}

TEST(Graph, GivesWhatTheOperatorsGive) {
  Graph graph;
  const Graph::Value x = graph.AddInput("x", {-1, 2}, kFloat32);
  const NDArray weight = ToArray({{1, 2}, {3, -4}});
  const Graph::Value y =
      graph.AddNode(MakeAttrs("FullyConnected", {{"num_hidden", "1"}, {"no_bias", "True"}}),
                    {x, graph.AddConstant(weight)})[0];
  graph.AddOutput("y", graph.AddNode(MakeAttrs("relu"), {y})[0]);
  const CompiledGraph compiled(graph);
  // Neither later changes to a constant's array nor those to the graph reach it.
  weight.Write().data<float>()[0] = 100;
  graph.AddOutput("x", x);

  EXPECT_EQ(compiled.output_names(), Names{"y"});
  EXPECT_EQ(ValuesOf(compiled.Run({ToArray({{2, 2}, {2, 1, 1, 1}})})[0]), (Values{2, 0}));
  EXPECT_EQ(ValuesOf(compiled.RunNamed({{"x", ToArray({{1, 2}, {5, 0}})}})[0]), Values{15});
  EXPECT_EQ(compiled.Run({NDArray(TShape{0, 2})})[0].shape(), (TShape{0, 1}));
}

TEST(Graph, OutputsAreArraysOfTheirOwn) {
  Builder b;
  const Symbol x = b.Input({2, 3});
  const Symbol y = b.Add("exp", {x});
  for (const Symbol& output : {x, b.Weight({4}), y, y, b.Add("transpose", {y})}) b.Output(output);
  b.Check();
  const CompiledGraph compiled(b.graph);
  const Arrays first = compiled.Run(b.inputs);
  for (size_t changed = 0; changed < first.size(); ++changed) {
    const Arrays results = compiled.Run(b.inputs);
    results[changed].Write().data<float>()[0] = 77;
    for (size_t i = 0; i < first.size(); ++i)
      EXPECT_EQ(ValuesOf(results[i]) == ValuesOf(first[i]), i != changed) << i;
  }
}

TEST(Graph, RunsIntoTheCallersArrays) {
  Graph graph;
  const Graph::Value y = graph.AddNode(MakeAttrs("relu"), {graph.AddInput("x")})[0];
  for (const char* name : {"a", "b", "c"}) graph.AddOutput(name, y);
  const CompiledGraph compiled(graph);
  const NDArray x = ToArray({{2, 2}, {1, -2, 3, 4}});
  const NDArray plain(x.shape());
  const NDArray transposed = NDArray(x.shape()).Transpose();
  const uint64_t version = plain.version();
  const Arrays results = compiled.RunInto({x}, {plain, transposed, NDArray()});
  for (const NDArray& y_values : {plain, transposed, results[0], results[1], results[2]})
    EXPECT_EQ(ValuesOf(y_values), (Values{1, 0, 3, 4}));
  EXPECT_GT(plain.version(), version);

  EXPECT_ERROR(compiled.RunInto({x}, {plain}), "has 3 outputs");
  EXPECT_ERROR(compiled.RunInto({x}, {plain, NDArray(TShape{4}), NDArray()}), "output 'b' is");
  EXPECT_ERROR(compiled.RunInto({x}, {x, NDArray(), NDArray()}), "shares memory");
  EXPECT_ERROR(compiled.RunInto({x}, {plain, plain, NDArray()}), "shares memory");
}

TEST(Graph, TakesInputsInAnyLayoutAndShape) {
  const Builder b = ResidualBlock();
  const CompiledGraph compiled(b.graph);
  const CompiledGraph literal(b.graph, {false, std::nullopt, false});
  Random random(5);
  for (int round = 0; round < 40; ++round) {
    const Tensor x = random.Normal({1 + round % 2, 3, 4 + round % 20, 5});
    const NDArray expected = literal.Run({ToArray(x)})[0];
    const Layout layout = random.Pick({Layout::ChannelsLast(x.shape), Layout::Blocked(x.shape, 8),
                                       Layout::Permuted(x.shape, {3, 1, 0, 2})});
    EXPECT_EQ(
        Mismatch(ValuesOf(compiled.Run({ToArray(x, layout)})[0]),
                 {{expected.shape(), ValuesOf(expected)}, 144, 1}, kFloat32, Algorithm::kWinograd),
        "");
  }
}

int CountPacks(const CompiledGraph& compiled, const NDArray& input) {
  const SettingsGuard guard;
  int count = 0;
  SetVerbose(1);
  SetLogSink([&](const std::string& line) {
    count += line.find("packed weight") != std::string::npos ? 1 : 0;
  });
  compiled.Run({input});
  SetLogSink(nullptr);
  return count;
}

TEST(Graph, SizesShareFoldedWeightsAndTheirPacks) {
  const Builder b = ResidualBlock();
  const CompiledGraph compiled(b.graph, {false, MathMode::kStrict});
  EXPECT_EQ(CountPacks(compiled, NDArray(TShape{1, 3, 9, 9})), 2);
  EXPECT_EQ(CountPacks(compiled, NDArray(TShape{2, 3, 9, 9})), 0);
}

TEST(Graph, GraphsThatKeepOneArrayShareWhatTheyMakeOfIt) {
  std::vector<float> memory(size_t{16} * 8 * 9, 1);
  const NDArray weight = NDArray::Wrap(memory.data(), TShape{16, 8, 3, 3});
  const auto scaled_by = [&](const std::string& factor) {
    Graph graph;
    Attributes filters = Filters(16);
    filters["no_bias"] = "True";
    const Graph::Value y =
        graph.AddNode(MakeAttrs("Convolution", filters),
                      {graph.AddInput("x"), graph.AddConstant(weight, "w", false)})[0];
    graph.AddOutput("y", graph.AddNode(MakeAttrs("_mul_scalar", {{"scalar", factor}}), {y})[0]);
    return CompiledGraph(graph, {false, MathMode::kStrict});
  };
  const NDArray x = ToArray({{1, 8, 9, 9}, 1.0});
  const CompiledGraph twice = scaled_by("2");
  EXPECT_EQ(CountPacks(twice, x), 1);
  EXPECT_EQ(CountPacks(scaled_by("2"), x), 0);
  EXPECT_EQ(ValuesOf(twice.Run({x})[0])[0], 2 * 32);
  EXPECT_EQ(ValuesOf(scaled_by("3").Run({x})[0])[0], 3 * 32);
  EXPECT_ERROR(Graph().AddConstant(weight.Transpose(), "w", false), "must be plain");
}

TEST(Graph, LargeResultsTakeTheMemoryOfDroppedOnes) {
  Builder b;
  b.Output(b.Add("relu", {b.Input(Layout::ChannelsLast({2, 16, 100, 100}))}));
  const auto address = [](const NDArray& array) { return array.Read().data<float>(); };
  std::optional<CompiledGraph> compiled(b.graph);
  const NDArray kept = compiled->Run(b.inputs)[0];
  const Values expected = ValuesOf(kept);
  NDArray dropped = compiled->Run(b.inputs)[0];
  const float* const memory = address(dropped);
  EXPECT_NE(memory, address(kept));
  dropped = NDArray();
  // The system would give the same address to this one, had the memory gone back to it.
  const NDArray other(kept.shape());
  EXPECT_EQ(address(compiled->Run(b.inputs)[0]), memory);

  // A result outlives its graph, and can change its layout like any array.
  compiled.reset();
  EXPECT_EQ(kept.data().dptr<float>()[1], expected[1]);
  EXPECT_EQ(ValuesOf(kept), expected);
}

TEST(Graph, RunsFromSeveralThreadsAtOnce) {
  const Builder b = ResidualBlock();
  Arrays inputs;
  std::vector<Values> expected;
  for (dim_t i = 0; i < 20; ++i) {
    inputs.push_back(ToArray(Random(i).Normal({1, 3, 3 + i, 6})));
    expected.push_back(ValuesOf(CompiledGraph(b.graph).Run({inputs.back()})[0]));
  }
  std::optional<CompiledGraph> compiled;
  std::thread([&] { compiled.emplace(b.graph).Run(b.inputs); }).join();
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      Random random(thread);
      for (int run = 0; run < 100; ++run) {
        const dim_t i = random.Int(0, 19);
        EXPECT_EQ(BitMismatch(ValuesOf(compiled->Run({inputs[i]})[0]), expected[i]), "");
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Graph, TrainsWithBackwardNodes) {
  const Attributes norm = {{"fix_gamma", "False"}, {"update_in_forward", "True"}};
  Builder b;
  const Symbol x = b.Input({4, 8, 6, 6});
  const Symbol weight = b.Input({8, 8, 3, 3});
  const Symbol bias = b.Input({8});
  const Symbol gamma = b.Input({8});
  const Symbol mean = b.Input(NDArray(TShape{8}));
  const Symbol variance = b.Input(NDArray(TShape{8}));
  const Symbol before = b.Add("_copy", {mean});
  const Symbol sums = b.Add("Convolution", {x, weight, bias}, Filters(8));
  const std::vector<Symbol> normed =
      b.AddAll("BatchNorm", {sums, gamma, bias, mean, variance}, norm);
  const Symbol y = b.Add("relu", {normed[0]});
  const Symbol dy = b.Add("_backward_relu", {y, y});
  const Symbol dsums = b.Add("_backward_BatchNorm",
                             {dy, normed[1], normed[2], sums, gamma, bias, mean, variance}, norm);
  b.Output(b.AddAll("_backward_Convolution", {dsums, x, weight, bias}, Filters(8))[1]);
  b.Output(before);
  const Arrays& in = b.inputs;
  const Arrays results = CompiledGraph(b.graph, {true}).Run(in);

  const OpContext ctx{true, true};
  const Arrays stats = {NDArray(TShape{8}), NDArray(TShape{8})};
  const NDArray s = Invoke(MakeAttrs("Convolution", Filters(8)), ctx, {in[0], in[1], in[2]})[0];
  const Arrays n = Invoke(MakeAttrs("BatchNorm", norm), ctx, {s, in[3], in[2], stats[0], stats[1]});
  const NDArray r = Invoke(MakeAttrs("relu"), ctx, {n[0]})[0];
  const NDArray ds = Invoke(MakeAttrs("_backward_BatchNorm", norm), ctx,
                            {r, n[1], n[2], s, in[3], in[2], stats[0], stats[1]})[0];
  const NDArray dweight =
      Invoke(MakeAttrs("_backward_Convolution", Filters(8)), ctx, {ds, in[0], in[1], in[2]})[1];
  EXPECT_EQ(BitMismatch(ValuesOf(results[0]), ValuesOf(dweight)), "");
  EXPECT_EQ(ValuesOf(in[4]), ValuesOf(stats[0]));
  EXPECT_NE(ValuesOf(in[4]), Values(8, 0));
  EXPECT_EQ(ValuesOf(results[1]), Values(8, 0));
}

TEST(Graph, WeightsThatAreInputsAreNeverStale) {
  Builder b;
  b.Output(b.Add("FullyConnected",
                 {b.Input(ToArray({{9, 4}, 1.0})), b.Input(ToArray({{9, 4}, 1.0}))},
                 {{"num_hidden", "9"}, {"no_bias", "True"}}));
  const CompiledGraph compiled(b.graph);
  EXPECT_EQ(ValuesOf(compiled.Run(b.inputs)[0]), Values(81, 4));
  std::fill_n(b.inputs[1].Write().data<float>(), 36, 2.0f);
  EXPECT_EQ(ValuesOf(compiled.Run(b.inputs)[0]), Values(81, 8));
}

TEST(Graph, ErrorsNameTheCause) {
  Graph graph;
  const Graph::Value x = graph.AddInput("x", {-1, 4}, kFloat32);
  EXPECT_ERROR(graph.AddInput("x"), "two inputs", "'x'");
  EXPECT_ERROR(graph.AddInput("y", {-2}), "'y'", "(-2)");
  EXPECT_ERROR(graph.AddConstant(NDArray(), "w"), "'w'", "no array");
  EXPECT_ERROR(graph.AddNode(NodeAttrs(), {x}), "MakeAttrs");
  EXPECT_ERROR(graph.AddNode(MakeAttrs("relu"), {x, x}), "relu", "1 input");
  EXPECT_ERROR(graph.AddOutput("y", Graph().AddInput("x")), "not one of this graph's");
  EXPECT_ERROR(graph.AddOutput("y", Graph::Value()), "not one of this graph's");

  NodeAttrs reshape = MakeAttrs("Reshape", {{"shape", "(8,)"}});
  reshape.name = "flat";
  graph.AddOutput("y", graph.AddNode(reshape, {x})[0]);
  const CompiledGraph compiled(graph);
  EXPECT_ERROR(compiled.Run({}), "takes 1 inputs", "got 0");
  EXPECT_ERROR(compiled.Run({NDArray()}), "'x'", "no array");
  EXPECT_ERROR(compiled.Run({NDArray(TShape{2, 5})}), "'x'", "(2,5)", "(-1,4)");
  EXPECT_ERROR(compiled.Run({NDArray(TShape{2, 4}, kInt32)}), "'x'", "int32", "float32");
  EXPECT_ERROR(compiled.Run({NDArray(TShape{3, 4})}), "Reshape 'flat'", "(3,4)");
  EXPECT_ERROR(compiled.RunNamed({}), "'x' is missing");
  EXPECT_ERROR(compiled.RunNamed({{"z", NDArray()}}), "no input 'z'", "'x'");
  EXPECT_EQ(compiled.Run({NDArray(TShape{2, 4})})[0].shape(), TShape{8});

  Builder block;
  block.Output(block.Add("BatchNorm", {block.Input({2, 3})}, {{"update_in_forward", "True"}}));
  EXPECT_ERROR(CompiledGraph(block.graph, {true}).Run(block.inputs), "moving_mean",
               "must be an input");
  Builder huge;
  huge.Output(huge.Add(
      "exp", {huge.Add("broadcast_to", {huge.Input({1, 1})}, {{"shape", "(10000000,10000000)"}})}));
  EXPECT_ERROR(CompiledGraph(huge.graph).Run(huge.inputs), "(10000000,10000000)", "memory");
}

TEST(Passes, FoldBatchNormAndFuseTheEpilogue) {
  EXPECT_EQ(OperatorsOf(ResidualBlock().Check()), (Names{"Convolution", "FusedConvolution"}));

  Builder b;
  Symbol y = b.Add("Deconvolution", {b.Input(Layout::ChannelsLast({2, 8, 5, 5}))},
                   {{"kernel", "(2,2)"}, {"num_filter", "12"}, {"num_group", "2"}});
  y = b.Add("broadcast_add",
            {b.Weight({12, 1, 1}),
             b.Add("broadcast_mul", {b.Add("BatchNorm", {y}), b.Weight({1, 12, 1, 1})})});
  b.Output(b.Add("clip", {y}, {{"a_min", "0"}, {"a_max", "0.5"}}));
  EXPECT_EQ(OperatorsOf(b.Check()), Names{"FusedDeconvolution"});
}

TEST(Passes, TurnAProductWithWeightsIntoALayer) {
  Builder b;
  const Symbol x = b.Input({2, 7, 16});
  Symbol y = b.Add("matmul", {b.Add("Reshape", {x}, {{"shape", "(-1,16)"}}), b.Weight({16, 16})});
  y = b.Add("Reshape", {b.Add("broadcast_add", {y, b.Weight({16})})}, {{"shape", "(2,7,16)"}});
  b.Output(b.Add("gelu", {b.Add("broadcast_add", {b.Add("Dropout", {y}), x})}));
  EXPECT_EQ(OperatorsOf(b.Check()), Names{"FusedFullyConnected"});
}

TEST(Passes, ScaleAnArrayBeforeItIsBroadcast) {
  Builder b;
  const Symbol spread = b.Add("broadcast_to", {b.Input({2, 8, 1, 1})}, {{"shape", "(2,8,5,5)"}});
  const Symbol share = b.Add("_div_scalar", {spread}, {{"scalar", "25"}});
  b.Output(b.Add("broadcast_add", {b.Input(Layout::ChannelsLast(share.shape)), share}));
  const RunReport report = b.Check();
  ASSERT_EQ(OperatorsOf(report), (Names{"broadcast_div", "broadcast_add"}));
  EXPECT_EQ(report.steps[0].outputs[0].layout.shape(), (TShape{2, 8, 1, 1}));
}

TEST(Passes, LeaveALayerThatOthersRead) {
  Builder b;
  const Symbol y = b.Add("Convolution", {b.Input({1, 3, 5, 5})}, Filters(8));
  b.Output(b.Add("relu", {y}));
  b.Output(b.Add("BatchNorm", {y}));
  EXPECT_EQ(OperatorsOf(b.Check()), (Names{"Convolution", "relu", "BatchNorm"}));
}

TEST(Passes, FoldConstantsAndShapesAndDropDeadNodes) {
  Builder b;
  const Symbol x = b.Input({3, 4});
  b.Add("exp", {x});
  const Symbol indices =
      b.Add("gen_index", {b.Add("tanh", {x})}, {{"axis", "1"}, {"dtype", "float32"}});
  b.Output(b.Add("broadcast_mul",
                 {x, b.Add("broadcast_add", {indices, b.Add("sigmoid", {b.Weight({4})})})}));
  EXPECT_EQ(OperatorsOf(b.Check()), Names{"broadcast_mul"});
}

TEST(Passes, WriteDensePartsOfAConcatInPlace) {
  Builder b;
  const Symbol x = b.Input({1, 4, 6});
  const Symbol part = b.Add("exp", {x});
  const Symbol inner = b.Add("Concat", {part, b.Add("tanh", {x})}, {{"num_args", "2"}});
  b.Output(
      b.Add("negative", {b.Add("Concat", {inner, b.Add("abs", {x}), part}, {{"num_args", "3"}})}));
  const RunReport report = b.Check();
  EXPECT_EQ(OperatorsOf(report), (Names{"exp", "tanh", "abs", "_copy", "negative"}));
  EXPECT_EQ(report.steps.back().inputs[0].writers, (std::vector<size_t>{0, 1, 2, 3}));
}

TEST(Passes, ReuseMemoryByLiveness) {
  Builder b;
  Symbol y = b.Input({64, 64});
  for (int i = 0; i < 10; ++i)
    y = b.Add("softmax", {b.Add("FullyConnected", {y}, {{"num_hidden", "64"}})});
  b.Output(y);
  constexpr size_t kOneArray = sizeof(float) * 64 * 64;
  EXPECT_LT(b.Check().arena_bytes, 3 * kOneArray);
}

}  // namespace
}  // namespace dnnl_ops::test
