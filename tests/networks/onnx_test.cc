// Reading ONNX models. `make test-python` runs ONNX's own cases for the meaning of each operator.
#include <cmath>

#include "dnnl_ops/io.h"
#include "harness/throws.h"
#include "networks/builder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test::onnx {
namespace {

Values RunModel(const Graph& graph, const Arrays& inputs = {}) {
  return ValuesOf(CompiledGraph(graph).Run(inputs)[0]);
}
Values RunModel(const std::string& graph, const Arrays& inputs = {}, int opset = 17) {
  return RunModel(ParseOnnx(Model(graph, opset)), inputs);
}

std::string SmallNetwork() {
  return Input("x", {-1, 1, 2, 2}) + Floats("w", {{2, 1, 1, 2}, {1, 10, -1, 0}}) +
         Floats("b", {{2}, {0, 2}}) +
         Node("Conv", {"x", "w", "b"}, {"sums"}, Ints("pads", {0, 0, 0, 1})) +
         Node("Relu", {"sums"}, {"y"}) + Output("y");
}

TEST(Onnx, RunsWithDynamicDimensions) {
  const Graph graph = ParseOnnx(Model(SmallNetwork()));
  ASSERT_EQ(graph.inputs().size(), 1);
  EXPECT_EQ(graph.inputs()[0].shape, (TShape{-1, 1, 2, 2}));
  EXPECT_EQ(RunModel(graph, {ToArray({{1, 1, 2, 2}, {1, 2, 3, 4}})}),
            (Values{21, 2, 43, 4, 1, 0, 0, 0}));
  EXPECT_EQ(RunModel(graph, {NDArray(TShape{3, 1, 2, 2})}).size(), 24);
}

TEST(Onnx, ArithmeticOnShapesLeavesNoStep) {
  const CompiledGraph graph(ParseOnnx(
      Model(Input("x", {-1, -1}) + Int64s("one", {1}) + Int64s("rest", {-1}) +
            Node("Shape", {"x"}, {"shape"}) + Node("Gather", {"shape", "one"}, {"columns"}) +
            Node("Concat", {"columns", "rest"}, {"new"}, Int("axis", 0)) +
            Node("Exp", {"x"}, {"e"}) + Node("Reshape", {"e", "new"}, {"y"}) + Output("y"))));
  for (const dim_t rows : {2, 5}) {
    RunReport report;
    EXPECT_EQ(graph.Run({NDArray(TShape{rows, 3})}, &report)[0].shape(), (TShape{3, rows}));
    EXPECT_EQ(OperatorsOf(report), Names{"exp"});
  }
}

TEST(Onnx, AShapeMayComeFromTheData) {
  const CompiledGraph graph(ParseOnnx(Model(Input("x", {6}) + Input("shape", {2}, 7) +
                                            Node("Reshape", {"x", "shape"}, {"y"}) + Output("y"))));
  for (const double rows : {2, 3, 2}) {
    EXPECT_EQ(graph.Run({NDArray(TShape{6}), ToArray({{2}, {rows, -1}}, kInt64)})[0].shape()[0],
              rows);
  }
  const std::string from_data = Input("x", {2000}, 7) + Node("ReduceMax", {"x"}, {"size"}) +
                                Node("ConstantOfShape", {"size"}, {"y"}) + Output("y");
  EXPECT_EQ(RunModel(from_data, {ToArray({{2000}, 3.0}, kInt64)}), Values(3, 0));
}

TEST(Onnx, OldOpsetsKeepTheirMeaning) {
  const std::string add = Floats("a", {{2, 2}, {0, 0, 0, 0}}) + Floats("b", {{2}, {1, 2}}) +
                          Node("Add", {"a", "b"}, {"y"}, Int("broadcast", 1) + Int("axis", 0)) +
                          Output("y");
  EXPECT_EQ(RunModel(add, {}, 6), (Values{1, 1, 2, 2}));
  const std::string softmax =
      Floats("x", {{1, 2, 2}, 0.0}) + Node("Softmax", {"x"}, {"y"}) + Output("y");
  EXPECT_EQ(RunModel(softmax, {}, 12), Values(4, 0.25));
  EXPECT_EQ(RunModel(softmax, {}, 13), Values(4, 0.5));
  EXPECT_EQ(RunModel(Floats("x", {{3}, {-2, 0, 9}}) + Node("Clip", {"x"}, {"y"}, Float("max", 6)) +
                         Output("y"),
                     {}, 6),
            (Values{-2, 0, 6}));
}

TEST(Onnx, ReadsEveryFormOfATensorAndNodesInAnyOrder) {
  const auto read = [](const std::string& initializer) {
    return RunModel(Node("Identity", {"u"}, {"y"}) + Node("Identity", {"t"}, {"u"}) + initializer +
                    Output("y"));
  };
  EXPECT_EQ(read(Initializer("t", {2}, 1, Field(4, FloatBytes({1.5, -2})))), (Values{1.5, -2}));
  EXPECT_EQ(read(Initializer("t", {2}, 3, Field(5, Varint(-3) + Varint(4)))), (Values{-3, 4}));
  EXPECT_EQ(read(Initializer("t", {}, 10, Field(5, 0x3e00))), Values{1.5});
  EXPECT_EQ(read(Initializer("t", {2}, 9, Field(9, std::string("\0\7", 2)))), (Values{0, 1}));
  EXPECT_EQ(read(Initializer("t", {0, 3}, 1, "")), Values{});
}

TEST(Onnx, NamesEveryOperatorThatItLacks) {
  EXPECT_ERROR(ParseOnnx(Model(Input("x", {1}, 8) + Node("StringSplit", {}, {"a"}) +
                               Node("Relu", {"a"}, {"b"}, Field(7, "com.example")) +
                               Node("TfIdfVectorizer", {}, {"c"}) + Output("c"))),
               "not supported: StringSplit, TfIdfVectorizer, com.example.Relu", "string");
}

TEST(Onnx, RefusesInconsistentModels) {
  const auto parse = [](const std::string& graph) {
    ParseOnnx(Model(Input("x", {1}) + graph + Output("y")));
  };
  EXPECT_ERROR(parse(Node("Add", {"x", "z"}, {"y"}) + Node("Relu", {"y"}, {"z"})), "cycle", "'y'");
  EXPECT_ERROR(parse(Node("Relu", {"z"}, {"y"})), "nothing defines 'z'");
  EXPECT_ERROR(parse(Node("Relu", {"x"}, {"y"}) + Node("Exp", {"x"}, {"y"})),
               "'y' is defined twice");
  EXPECT_ERROR(parse(Node("Relu", {"x"}, {"y"}, Int("gain", 2))), "Relu", "'gain'");
  EXPECT_ERROR(parse(Node("Relu", {"x", "x"}, {"y"})), "2 inputs");
  EXPECT_ERROR(parse(Initializer("y", {int64_t{1} << 40}, 1, Field(9, "four"))), "'y'", "4 bytes");
  EXPECT_ERROR(parse(Initializer("y", {int64_t{1} << 40, int64_t{1} << 40}, 1, "")), "'y'");
  EXPECT_ERROR(parse(Initializer("y", {-1}, 1, "")), "'y'", "(-1)");
  EXPECT_ERROR(parse(Initializer("y", Integers(17, 1), 1, "")), "'y'", "16");
  EXPECT_ERROR(parse(Initializer("y", {1}, 8, "")), "'y'", "string");
  EXPECT_ERROR(parse(Fields(1, Names((1 << 18) + 1, ""))), "more than 262144 nodes");
  EXPECT_ERROR(RunModel(Int64s("size", {int64_t{1} << 50}) +
                        Node("ConstantOfShape", {"size"}, {"y"}) + Output("y")),
               "'y'", "memory");
  EXPECT_ERROR(RunModel(Floats("x", {{2}, 0.0}) + Node("Softmax", {"x"}, {"y"}, Int("axis", 4)) +
                        Output("y")),
               "Softmax node 'y'", "axis 4");
  EXPECT_ERROR(LoadOnnx("/no/such/m.onnx"), "/no/such/m.onnx", "cannot be opened");
}

TEST(Onnx, RefusesEveryTruncation) {
  const std::string whole = Model(SmallNetwork());
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(ParseOnnx(whole.substr(0, size)), std::runtime_error) << size;
  EXPECT_ERROR(ParseOnnx(whole.substr(0, 40)), "truncated");
}

TEST(Onnx, TakesAVeryLongChain) {
  constexpr int kLength = 20000;
  std::string graph = Floats("0", {{1}, 1.0});
  for (int i = 0; i < kLength; ++i) graph += Node("Neg", {Text(i)}, {Text(i + 1)});
  EXPECT_EQ(RunModel(graph + Output(Text(kLength))), Values{1});
}

// Constants are shared by recipes, in which these attributes differ only in their last bit or sign.
TEST(Onnx, FoldedConstantsTellAttributesApart) {
  const float slopes[] = {0.1f, std::nextafter(0.1f, 1.0f), 0.0f, -0.0f};
  std::string graph = Floats("w", {{1}, -1.0});
  for (size_t i = 0; i < std::size(slopes); ++i) {
    const std::string name = "y" + std::to_string(i);
    graph += Node("LeakyRelu", {"w"}, {name}, Float("alpha", slopes[i])) + Output(name);
  }
  const Arrays results = CompiledGraph(ParseOnnx(Model(graph))).Run({});
  for (size_t i = 0; i < std::size(slopes); ++i) {
    const double result = ValuesOf(results[i])[0];
    EXPECT_EQ(result, -slopes[i]);
    EXPECT_EQ(std::signbit(result), !std::signbit(slopes[i]));
  }
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
