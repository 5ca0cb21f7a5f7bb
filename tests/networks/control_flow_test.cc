// If, Loop, Scan, sequences and local functions.
#include "dnnl_ops/io.h"
#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/builder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test {
namespace {

using namespace onnx;

std::string If(const std::string& condition, const std::string& output, const std::string& then,
               const std::string& otherwise) {
  return Node("If", {condition}, {output},
              Subgraph("then_branch", then) + Subgraph("else_branch", otherwise));
}
// A body whose first inputs are "i" and "go".
std::string Body(const std::string& rest) {
  return Subgraph("body", UntypedInput("i") + UntypedInput("go") + rest);
}
NDArray Integer(double value) { return ToArray({{}, Values{value}}, kInt64); }
CompiledGraph Compile(const std::string& graph, const CompileOptions& options = {}) {
  return CompiledGraph(ParseOnnx(Model(graph)), options);
}

TEST(ControlFlow, BranchesMayDifferInRankAndOnlyTheChosenOneIsChecked) {
  const CompiledGraph graph =
      Compile(Input("x", {-1}) + Input("c", {}, 9) + Int64s("square", {2, 2}) +
              If("c", "y", Node("Reshape", {"x", "square"}, {"a"}) + Output("a"), Output("x")) +
              Output("y"));
  const NDArray x = ToArray({{4}, {1, 2, 3, 4}});
  const NDArray three(TShape{3});
  for (const double c : {1, 0, 1}) {
    const NDArray y = graph.Run({x, ToArray({{}, Values{c}}, kBool)})[0];
    EXPECT_EQ(y.shape(), (c != 0 ? TShape{2, 2} : TShape{4}));
    y.Write().data<float>()[0] = 9;
    EXPECT_EQ(ValuesOf(x)[0], 1);
  }
  EXPECT_EQ(graph.Run({three, ToArray({{}, Values{0}}, kBool)})[0].shape(), TShape{3});
  EXPECT_ERROR(graph.Run({three, ToArray({{}, Values{1}}, kBool)}), "Reshape node 'a'");
}

TEST(ControlFlow, ABranchThatSizesChooseIsFusedWithItsNeighbours) {
  const CompiledGraph graph =
      Compile(Input("x", {-1, 4}) + Floats("w", {{4, 4}, 1.0}) +
              Initializer("eight", {}, 7, Field(7, 8)) + Node("MatMul", {"x", "w"}, {"p"}) +
              Node("Size", {"x"}, {"n"}) + Node("Less", {"n", "eight"}, {"c"}) +
              If("c", "y", Node("Relu", {"p"}, {"a"}) + Output("a"),
                 Node("Neg", {"p"}, {"b"}) + Output("b")) +
              Output("y"));
  RunReport report;
  EXPECT_EQ(ValuesOf(graph.Run({ToArray({{1, 4}, 1.0})}, &report)[0]), Values(4, 4));
  EXPECT_EQ(OperatorsOf(report), Names{"FusedFullyConnected"});
  EXPECT_EQ(ValuesOf(graph.Run({ToArray({{2, 4}, 1.0})})[0]), Values(8, -4));
}

TEST(ControlFlow, ALoopCarriesAStateThatGrowsAndCollectsItsOutputs) {
  const CompiledGraph graph =
      Compile(Input("n", {}, 7) + Input("x", {-1}) +
              Node("Loop", {"n", "", "x"}, {"y", "turns"},
                   Body(UntypedInput("s") + Node("Concat", {"s", "x"}, {"t"}, Int("axis", 0)) +
                        Output("go") + Output("t") + Output("i"))) +
              Output("y") + Output("turns"));
  const NDArray x = ToArray({{2}, {1, 2}});
  Arrays results = graph.Run({Integer(2), x});
  EXPECT_EQ(ValuesOf(results[0]), (Values{1, 2, 1, 2, 1, 2}));
  EXPECT_EQ(ValuesOf(results[1]), (Values{0, 1}));
  RunReport report;
  EXPECT_EQ(graph.Run({Integer(100), x}, &report)[0].shape(), TShape{202});
  EXPECT_EQ(report.compile_seconds, 0);
  results = graph.Run({Integer(0), x});
  EXPECT_EQ(ValuesOf(results[0]), ValuesOf(x));
  EXPECT_EQ(results[1].shape(), TShape{0});
}

TEST(ControlFlow, AppendingToASequenceLeavesItsOtherHoldersAlone) {
  const CompiledGraph graph =
      Compile(Input("n", {}, 7) + Node("SequenceConstruct", {"n"}, {"start"}) +
              Node("Loop", {"n", "", "start"}, {"grown"},
                   Body(UntypedInput("s") + Node("SequenceInsert", {"s", "i"}, {"t"}) +
                        Output("go") + Output("t"))) +
              Node("SequenceInsert", {"start", "n"}, {"twice"}) +
              Node("ConcatFromSequence", {"grown"}, {"a"}, Int("axis", 0) + Int("new_axis", 1)) +
              Node("ConcatFromSequence", {"twice"}, {"b"}, Int("axis", 0) + Int("new_axis", 1)) +
              Output("a") + Output("b"));
  const Arrays results = graph.Run({Integer(3)});
  EXPECT_EQ(ValuesOf(results[0]), (Values{3, 0, 1, 2}));
  EXPECT_EQ(ValuesOf(results[1]), (Values{3, 3}));
  EXPECT_ERROR(
      Compile(Node("SequenceEmpty", {}, {"s"}) + Node("Neg", {"s"}, {"y"}) + Output("y")).Run({}),
      "'y'", "sequence");
}

TEST(ControlFlow, ALoopThatNeverEndsCanBeInterrupted) {
  int turns = 0;
  CompileOptions options;
  options.should_stop = [&] { return ++turns == 1000; };
  const CompiledGraph graph =
      Compile(Input("n", {}, 7) +
                  Node("Loop", {"n", "", "n"}, {"y"},
                       Body(UntypedInput("s") + Output("go") + Output("i"))) +
                  Output("y"),
              options);
  EXPECT_ERROR(graph.Run({Integer(0x1p62)}), "Loop node 'y'", "interrupted");
  EXPECT_EQ(ValuesOf(graph.Run({Integer(5)})[0]), Values{4});
}

TEST(ControlFlow, NestingHasALimit) {
  const auto nested = [](int depth) {
    std::string graph = Output("c");
    for (int level = 0; level < depth; ++level)
      graph = If("c", "y", graph, Output("c")) + Output("y");
    return Input("c", {}, 9) + graph;
  };
  EXPECT_EQ(ValuesOf(Compile(nested(32)).Run({ToArray({{}, Values{1}}, kBool)})[0]), Values{1});
  EXPECT_ERROR(Compile(nested(33)), "nest more than 32");
}

TEST(ControlFlow, ARefusalNamesAllThatIsLackingInSubgraphsToo) {
  EXPECT_ERROR(
      Compile(Input("c", {}, 9) +
              If("c", "y", Node("StringSplit", {"c"}, {"a"}) + Output("a"),
                 Node("Pad", {"c"}, {"p"}, String("mode", "mirror")) +
                     Node("Cast", {"p"}, {"b"}, Int("to", 8) + Int("fast", 1)) + Output("b")) +
              Output("y")),
      "StringSplit", "Pad's attribute 'mode'", "'mirror'", "string", "Cast's attribute 'fast'");
}

// A function of the domain "own", from "x" to "y".
std::string Function(const std::string& name, const std::vector<std::string>& nodes,
                     const std::string& more = "") {
  std::string bytes = Field(1, name) + Field(4, "x") + Field(5, "y") + Field(10, "own") + more;
  // A function has its nodes in field 7, where a graph has them in field 1.
  for (const std::string& node : nodes) bytes += static_cast<char>(7 << 3 | 2) + node.substr(1);
  return Field(25, bytes);
}
std::string Call(const std::string& name, const std::string& from, const std::string& to,
                 const std::string& more = "") {
  return Node(name, {from}, {to}, Field(7, "own") + more);
}

TEST(ControlFlow, FunctionsTakeAttributesAndCannotMultiplyAFile) {
  const std::string leaky = Function(
      "Leaky", {Node("LeakyRelu", {"x"}, {"y"}, Field(5, Field(1, "alpha") + Field(21, "slope")))},
      static_cast<char>(11 << 3 | 2) + Float("slope", 0.5).substr(1));
  const Graph graph = ParseOnnx(Model(Input("x", {1}) + Call("Leaky", "x", "a") +
                                      Call("Leaky", "a", "y", Float("slope", 3)) + Output("y")) +
                                leaky);
  EXPECT_EQ(ValuesOf(CompiledGraph(graph).Run({ToArray({{1}, Values{-4}})})[0]), Values{-6});

  const std::string caller = Model(Input("x", {1}) + Call("F0", "x", "y") + Output("y"));
  EXPECT_ERROR(ParseOnnx(caller + Function("F0", {Call("F0", "x", "y")})), "nest more than 32");
  std::string doubling = Function("F30", {Node("Identity", {"x"}, {"y"})});
  for (int i = 0; i < 30; ++i)
    doubling += Function("F" + Text(i),
                         {Call("F" + Text(i + 1), "x", "a"), Call("F" + Text(i + 1), "a", "y")});
  EXPECT_ERROR(ParseOnnx(caller + doubling), "functions written out");
}

}  // namespace
}  // namespace dnnl_ops::test
