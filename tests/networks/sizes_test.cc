// One compilation serves inputs of every size.
#include <algorithm>
#include <cmath>
#include <set>

#include "dnnl_ops/io.h"
#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/builder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test {
namespace {

using namespace onnx;

// Runs a graph beside its unoptimised twin, and counts the runs that compile.
class Watched {
 public:
  explicit Watched(const Graph& graph)
      : compiled_(graph), literal_(graph, {false, std::nullopt, false}) {}
  explicit Watched(const std::string& graph) : Watched(ParseOnnx(Model(graph))) {}

  NDArray Run(const Arrays& inputs) {
    NDArray result = compiled_.Run(inputs, &report)[0];
    compilations += report.compile_seconds > 0 ? 1 : 0;
    const NDArray expected = literal_.Run(inputs)[0];
    EXPECT_EQ(result.shape(), expected.shape());
    EXPECT_EQ(Mismatch(ValuesOf(result), {{expected.shape(), ValuesOf(expected)}, 64, 1}, kFloat32,
                       Algorithm::kWinograd),
              "");
    return result;
  }

  RunReport report;
  int compilations = 0;

 private:
  CompiledGraph compiled_;
  CompiledGraph literal_;
};

NDArray Normal(const TShape& shape) { return ToArray(Random(shape.Size()).Normal(shape)); }
std::string Scalar(const std::string& name, int64_t value) {
  return Initializer(name, {}, 7, Field(7, value));
}
std::string SizeOf(const std::string& array, int axis, const std::string& name) {
  return Node("Shape", {array}, {name + "s"}) + Scalar(name + "a", axis) +
         Node("Gather", {name + "s", name + "a"}, {name});
}

TEST(Sizes, AConvolutionalNetworkCompilesOnce) {
  Builder b;
  const Attributes filters = {
      {"kernel", "(3,3)"}, {"stride", "(2,2)"}, {"pad", "(1,1)"}, {"num_filter", "8"}};
  Symbol y = b.Add("relu", {b.Add("Convolution", {b.Input({1, 3, 16, 16})}, filters)});
  y = b.Add("Pooling", {b.Add("BatchNorm", {b.Add("Convolution", {y}, filters)})},
            {{"global_pool", "True"}});
  b.Output(b.Add("FullyConnected", {y}, {{"num_hidden", "4"}}));
  Watched watched(b.graph);
  // The first sizes equal each other, and the number of filters.
  for (dim_t i = 0; i < 30; ++i) watched.Run({Normal({1 + i % 3, 3, 16 + i, 16 - i / 2})});
  EXPECT_EQ(watched.compilations, 1);
  EXPECT_EQ(OperatorsOf(watched.report)[0], "FusedConvolution");
}

TEST(Sizes, AttributesOfAGraphMayFollowFromItsSizes) {
  Graph graph;
  const auto add = [&](const char* op, const std::vector<Graph::Value>& inputs,
                       const Attributes& attributes,
                       const std::map<std::string, Graph::Value>& computed = {}) {
    return graph.AddNode(MakeAttrs(op, attributes), inputs, computed)[0];
  };
  const Graph::Value x = graph.AddInput("x");
  const Graph::Value length = add("shape_array", {x}, {});
  const Graph::Value half =
      add("broadcast_div", {length, graph.AddConstant(ToArray({{}, Values{2}}, kInt64))}, {});
  const Graph::Value head =
      add("slice_axis", {x}, {{"axis", "0"}, {"begin", "0"}, {"end", "None"}}, {{"end", half}});
  Graph wrong = graph;
  graph.AddOutput("y", add("_mul_scalar", {head}, {{"scalar", "1"}}, {{"scalar", length}}));
  Watched watched(graph);
  for (dim_t size = 2; size < 12; ++size)
    EXPECT_EQ(ValuesOf(watched.Run({ToArray({{size}, 1.0})})), Values(size / 2, size));
  EXPECT_EQ(watched.compilations, 1);

  wrong.AddOutput(
      "y", wrong.AddNode(MakeAttrs("Cast", {{"dtype", "int32"}}), {x}, {{"dtype", half}})[0]);
  EXPECT_ERROR(CompiledGraph(wrong).Run({Normal({4})}), "Cast", "numbers or tuples", "dtype");
}

TEST(Sizes, AnAttributeReadsAStateAsEarlierNodesLeftIt) {
  Builder b;
  const Symbol x = b.Input(ToArray({{2, 1}, 4.0}));
  const Symbol one = b.Input(ToArray({{1}, 1.0}));
  const Symbol mean = b.Input(NDArray(TShape{1}));
  b.Add("BatchNorm", {x, one, one, mean, b.Input(NDArray(TShape{1}))},
        {{"update_in_forward", "True"}, {"momentum", "0.5"}});
  b.graph.AddOutput("y", b.graph.AddNode(MakeAttrs("_mul_scalar", {{"scalar", "1"}}), {one.value},
                                         {{"scalar", mean.value}})[0]);
  const CompiledGraph compiled(b.graph, {true});
  EXPECT_EQ(ValuesOf(compiled.Run(b.inputs)[0]), Values{2});
  EXPECT_EQ(ValuesOf(compiled.Run(b.inputs)[0]), Values{3});
}

TEST(Sizes, AGuardThatFailsCompilesAgain) {
  Watched watched(Input("a", {-1, 2}) + Input("b", {-1, 2}) + Node("Add", {"a", "b"}, {"y"}) +
                  Output("y"));
  for (int round = 0; round < 3; ++round) {
    for (const auto& [a, b] : {std::pair(3, 3), {1, 5}, {4, 1}, {0, 1}, {1, 1}, {0, 0}})
      EXPECT_EQ(watched.Run({Normal({a, 2}), Normal({b, 2})}).shape()[0], a == 1 ? b : a);
  }
  EXPECT_LE(watched.compilations, 3);
  EXPECT_ERROR(watched.Run({Normal({2, 2}), Normal({3, 2})}), "Add node 'y'", "(2,2)", "(3,2)");
}

TEST(Sizes, MayDependOnDataAndOnRandomNumbers) {
  Watched positive(Input("x", {-1}) + Node("Relu", {"x"}, {"r"}) + Node("NonZero", {"r"}, {"at"}) +
                   Node("Gather", {"x", "at"}, {"g"}) + Node("Neg", {"g"}, {"y"}) + Output("y"));
  for (dim_t size = 0; size < 40; ++size) {
    const NDArray x = Normal({size * 100});
    Values expected;
    for (const double value : ValuesOf(x)) {
      if (value > 0) expected.push_back(-value);
    }
    EXPECT_EQ(ValuesOf(positive.Run({x})), expected);
  }
  EXPECT_LE(positive.compilations, 2);

  const CompiledGraph drawn(
      ParseOnnx(Model(Node("RandomUniform", {}, {"u"}, Ints("shape", {1}) + Float("high", 1000)) +
                      Node("Cast", {"u"}, {"n"}, Int("to", 7)) +
                      Node("ConstantOfShape", {"n"}, {"y"}) + Output("y") + Output("n"))));
  std::set<dim_t> lengths;
  for (int run = 0; run < 10; ++run) {
    const Arrays results = drawn.Run({});
    EXPECT_EQ(ValuesOf(results[1]), Values{static_cast<double>(results[0].shape()[0])});
    lengths.insert(results[0].shape()[0]);
  }
  EXPECT_GT(lengths.size(), 1U);
}

// Attention as exporters spell it, over a cache and beside a mask of padding.
std::string MaskedAttention(double fill) {
  return Input("q", {-1, 2, -1, 8}) + Input("k", {-1, 2, -1, 8}) + Input("pad", {-1, 1, 1, -1}, 9) +
         SizeOf("q", 2, "new") + SizeOf("k", 2, "all") + Scalar("0", 0) + Scalar("1", 1) +
         Int64s("last", {1}) + Node("Sub", {"all", "new"}, {"past"}) +
         Node("Range", {"past", "all", "1"}, {"positions"}) +
         Node("Unsqueeze", {"positions", "last"}, {"rows"}) +
         Node("Range", {"0", "all", "1"}, {"columns"}) +
         Node("LessOrEqual", {"columns", "rows"}, {"causal"}) +
         Node("And", {"causal", "pad"}, {"seen"}) + Floats("zero", {{}, Values{0}}) +
         Floats("fill", {{}, Values{fill}}) + Node("Where", {"seen", "zero", "fill"}, {"mask"}) +
         Node("Transpose", {"k"}, {"kt"}, Ints("perm", {0, 1, 3, 2})) +
         Node("MatMul", {"q", "kt"}, {"s"}) + Node("Add", {"s", "mask"}, {"m"}) +
         Node("Softmax", {"m"}, {"w"}) + Node("MatMul", {"w", "k"}, {"y"}) + Output("y");
}

TEST(Sizes, ACausalMaskIsNeverBuilt) {
  for (const double fill : {-HUGE_VAL, -0x1p127}) {
    Watched watched(MaskedAttention(fill));
    for (const auto& [queries, keys] : {std::pair(5, 7), {1, 9}, {12, 12}, {40, 300}}) {
      // The first queries of the second sample may see nothing but padding.
      Tensor pad({2, 1, 1, keys}, 1.0);
      std::fill_n(pad.values.begin() + keys, 3, 0);
      watched.Run({Normal({2, 2, queries, 8}), Normal({2, 2, keys, 8}), ToArray(pad, kBool)});
      EXPECT_EQ(OperatorsOf(watched.report), (Names{"_npi_where", "FusedAttention"}));
      EXPECT_EQ(watched.report.steps[0].outputs[0].layout.shape(), pad.shape);
    }
    EXPECT_EQ(watched.compilations, 1);
  }
}

TEST(Sizes, WhatFollowsFromThemRunsOncePerSize) {
  Watched watched(Input("x", {-1}) + SizeOf("x", 0, "n") + Scalar("0", 0) + Scalar("1", 1) +
                  Node("Range", {"0", "n", "1"}, {"i"}) + Node("Cast", {"i"}, {"f"}, Int("to", 1)) +
                  Node("Sin", {"f"}, {"s"}) + Node("Add", {"s", "x"}, {"y"}) + Output("y"));
  for (const dim_t size : {100, 200, 100}) {
    watched.Run({Normal({size})});
    EXPECT_EQ(watched.report.steps.size(), 4U);
    watched.Run({ToArray({{size}, 1.0})});
    EXPECT_EQ(OperatorsOf(watched.report), Names{"broadcast_add"});
  }
}

TEST(Sizes, AScatterOverEverythingIsItsUpdate) {
  const auto scatter = [](int first) {
    return Input("x", {-1, 3}) + Input("u", {-1, 3}) + SizeOf("u", 0, "n") +
           Scalar("first", first) + Scalar("1", 1) + Int64s("last", {1}) +
           Node("Add", {"n", "first"}, {"end"}) + Node("Range", {"first", "end", "1"}, {"i"}) +
           Node("Unsqueeze", {"i", "last"}, {"column"}) +
           Node("Concat", {"column"}, {"at"}, Int("axis", -1)) +
           Node("ScatterND", {"x", "at", "u"}, {"s"}) + Node("Neg", {"s"}, {"y"}) + Output("y");
  };
  Watched whole(scatter(0));
  whole.Run({ToArray({{4, 3}, 1.0}), Normal({4, 3})});
  EXPECT_EQ(OperatorsOf(whole.report), Names{"negative"});
  whole.Run({ToArray({{4, 3}, 1.0}), Normal({2, 3})});
  Watched(scatter(-1)).Run({ToArray({{4, 3}, 1.0}), Normal({4, 3})});
}

TEST(Sizes, OnlyTheSelectedOutputsAreComputed) {
  const CompiledGraph graph(ParseOnnx(Model(
      Input("x", {-1}) + Input("w", {1}) + Floats("w", {{1}, Values{2}}) +
      Node("Mul", {"x", "w"}, {"a"}) + Node("Exp", {"x"}, {"b"}) + Output("a") + Output("b"))));
  const NDArray x = ToArray({{2}, {1, 3}});
  RunReport report;
  EXPECT_EQ(ValuesOf(graph.Select({"a"}).Run({x}, &report).at(0)), (Values{2, 6}));
  EXPECT_EQ(OperatorsOf(report), Names{"broadcast_mul"});
  graph.Select({"a"}).Run({x}, &report);
  EXPECT_EQ(report.compile_seconds, 0);
  EXPECT_ERROR(graph.Select({"c"}), "no output 'c'", "'a', 'b'");

  EXPECT_EQ(graph.inputs().at(0).size_names, Names{"any"});
  EXPECT_EQ(graph.overridable_inputs().at(0).name, "w");
  EXPECT_EQ(ValuesOf(graph.RunNamed({{"x", x}, {"w", ToArray({{1}, Values{5}})}})[0]),
            (Values{5, 15}));
  EXPECT_EQ(ValuesOf(graph.RunNamed({{"x", x}})[0]), (Values{2, 6}));
}

}  // namespace
}  // namespace dnnl_ops::test
