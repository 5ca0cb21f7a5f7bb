// Corners of ONNX's operators, with the answers of its specification and of ONNX Runtime.
#include <cfloat>
#include <cmath>
#include <numeric>

#include "dnnl_ops/io.h"
#include "harness/throws.h"
#include "networks/builder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test::onnx {
namespace {

constexpr int64_t kPastDoubles = (int64_t{1} << 53) + 1;

// One node. An input that is none, or an output whose name is empty, is left out.
Arrays RunAll(const std::string& op, int opset, const Arrays& arrays, const Names& outputs,
              const std::string& attributes = "") {
  std::string graph;
  Names names;
  Arrays inputs;
  for (const NDArray& array : arrays) {
    names.push_back(array.is_none() ? "" : Text("x", names.size()));
    if (array.is_none()) continue;
    graph += UntypedInput(names.back());
    inputs.push_back(array);
  }
  graph += Node(op, names, outputs, attributes);
  for (const std::string& name : outputs) graph += name.empty() ? "" : Output(name);
  return CompiledGraph(ParseOnnx(Model(graph, opset))).Run(inputs);
}

Values Result(const std::string& op, int opset, const Arrays& arrays,
              const std::string& attributes = "") {
  return ValuesOf(RunAll(op, opset, arrays, {"y"}, attributes)[0]);
}

NDArray Vector(const Values& values, int dtype = kFloat32) {
  return ToArray({{static_cast<dim_t>(values.size())}, values}, dtype);
}

NDArray Whole(int64_t value) {
  NDArray array(TShape(), kInt64);
  array.SyncCopyFromCPU(&value, 1);
  return array;
}

Integers WholeResult(const std::string& op, const Arrays& arrays) {
  const NDArray result = RunAll(op, 17, arrays, {"y"})[0];
  Integers integers(result.shape().Size());
  result.SyncCopyToCPU(integers.data(), integers.size());
  return integers;
}

// 0, 1, 2 and so on.
NDArray Ramp(const TShape& shape) {
  Values values(shape.Size());
  std::iota(values.begin(), values.end(), 0);
  return ToArray({shape, values});
}

void ExpectNear(const Values& actual, const Values& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual[i], expected[i], 1e-6 * std::abs(expected[i])) << "element " << i;
}

NDArray Zeros(const TShape& shape, int dtype = kFloat32) { return ToArray({shape, 0.0}, dtype); }

// All scores are equal, so each result is the mean position of the keys that its query sees.
TEST(OnnxAttention, CausalQueriesStandAtTheLastValidKeys) {
  const auto attend = [](dim_t queries, const Values& lengths) {
    const auto batch = static_cast<dim_t>(lengths.size());
    Tensor positions({batch, 1, 6, 1}, 0.0);
    for (size_t i = 0; i < positions.values.size(); ++i)
      positions.values[i] = static_cast<double>(i % 6);
    return Result("Attention", 24,
                  {Zeros({batch, 1, queries, 1}), Zeros({batch, 1, 6, 1}), ToArray(positions),
                   NDArray(), NDArray(), NDArray(), Vector(lengths, kInt64)},
                  Int("is_causal", 1));
  };
  ExpectNear(attend(1, {4}), {1.5});
  ExpectNear(attend(3, {6, 4, 2}), {1.5, 2, 2.5, 0.5, 1, 1.5, 0, 0, 0.5});
}

TEST(OnnxAttention, AMaskOfOneKeyHidesTheOthersFromOpset24On) {
  const Arrays inputs = {Zeros({1, 1, 1, 1}), Zeros({1, 1, 2, 1}), ToArray({{1, 1, 2, 1}, {4, 8}}),
                         Zeros({1, 1})};
  ExpectNear(Result("Attention", 23, inputs), {6});
  ExpectNear(Result("Attention", 24, inputs), {4});
}

TEST(OnnxAttention, NothingPassesThroughTheHalvesOfTheQueries) {
  const NDArray large = ToArray({{1, 1, 1, 1}, 512.0}, kFloat16);
  const NDArray scores =
      RunAll("Attention", 23, {large, large, large}, {"y", "", "", "s"}, Float("scale", 0.125))[1];
  EXPECT_EQ(ValuesOf(scores), Values{32768});
  const NDArray query = Zeros({1, 1, 1, 1}, kFloat16);
  const NDArray keys = Zeros({1, 1, 2, 1}, kFloat16);
  EXPECT_EQ(Result("Attention", 23, {query, keys, ToArray({{1, 1, 2, 1}, {100006, -100000}})}),
            Values{3});
  EXPECT_EQ(Result("Attention", 23,
                   {query, keys, ToArray({{1, 1, 2, 1}, {4, 8}}, kFloat16),
                    ToArray({{1, 2}, {-1e5, -2e5}})}),
            Values{4});
}

Values Resized(dim_t size, double scale, const std::string& attributes = "") {
  return Result("Resize", 19, {Ramp({1, 1, size}), NDArray(), Vector({1, 1, scale})}, attributes);
}

TEST(OnnxResize, AlignedCornersMeetWhateverTheScale) {
  const std::string corners = String("coordinate_transformation_mode", "align_corners");
  ExpectNear(Resized(3, 1.5, corners + String("mode", "linear")), {0, 2.0 / 3, 4.0 / 3, 2});
  ExpectNear(Resized(5, 0.7, corners + String("mode", "cubic")), {0, 2, 4});
  EXPECT_EQ(Resized(5, 0.7, corners), (Values{0, 2, 4}));
}

TEST(OnnxResize, SizesAndNeighboursAreThoseOfFloat32) {
  EXPECT_EQ(Resized(10, 0.7), (Values{0, 2, 3, 4, 6, 7, 9}));
  for (const char* mode : {"nearest", "linear", "cubic"})
    EXPECT_EQ(Resized(640, 0.9, String("mode", mode)).size(), 576) << mode;
  Values thirds(33);
  for (size_t i = 0; i < thirds.size(); ++i) thirds[i] = 3 * static_cast<double>(i);
  EXPECT_EQ(Resized(99, 1.0 / 3,
                    String("coordinate_transformation_mode", "asymmetric") +
                        String("nearest_mode", "floor")),
            thirds);
}

TEST(OnnxResize, Opset10RoundsUpAlongAxesThatShrink) {
  const NDArray x = ToArray({{1, 1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}});
  EXPECT_EQ(Result("Resize", 10, {x, Vector({1, 1, 0.6, 0.6})}), (Values{1, 3}));
  EXPECT_EQ(Result("Resize", 10, {x, Vector({1, 1, 1.5, 0.6})}), (Values{1, 3, 1, 3, 5, 7}));
}

TEST(OnnxNumbers, RangeAndPadKeepEveryInt64) {
  constexpr int64_t kStart = 1'700'000'000'000'000'001;
  EXPECT_EQ(WholeResult("Range", {Whole(kStart), Whole(kStart + 10), Whole(2)}),
            (Integers{kStart, kStart + 2, kStart + 4, kStart + 6, kStart + 8}));
  EXPECT_EQ(WholeResult("Range", {Whole(INT64_MAX), Whole(INT64_MIN), Whole(-INT64_MAX)}),
            (Integers{INT64_MAX, 0, -INT64_MAX}));
  EXPECT_EQ(WholeResult("Pad", {Vector({7}, kInt64), Vector({1, 0}, kInt64), Whole(kPastDoubles)}),
            (Integers{kPastDoubles, 7}));
}

TEST(OnnxNumbers, AnExponentKeepsItsLastBit) {
  EXPECT_EQ(Result("Pow", 15, {Vector({-1}, kFloat16), Whole(2049)}), Values{-1});
  EXPECT_EQ(Result("Pow", 15, {Vector({-1}), Vector({0x1p24 + 1}, kInt32)}), Values{-1});
  EXPECT_EQ(Result("Pow", 15, {Vector({-1, -2, 0.5}, kFloat64), Whole(kPastDoubles)}),
            (Values{-1, -INFINITY, 0}));
  EXPECT_EQ(Result("Pow", 15, {Vector({-2, 0, 4}), Whole(-3)}), (Values{-0.125, INFINITY, 0x1p-6}));
}

TEST(OnnxNumbers, GemmOfHalvesRoundsOnlyItsResult) {
  const NDArray a = ToArray({{1, 2}, 400.0}, kFloat16);
  const NDArray b = ToArray({{2, 1}, 400.0}, kFloat16);
  EXPECT_EQ(Result("Gemm", 13, {a, b}, Float("alpha", 0.01)), Values{3200});
  EXPECT_EQ(Result("Gemm", 13, {a, b}, Float("alpha", 0x1p-26)), Values{625 * 0x1p-17});
  for (const TShape& shape : {TShape(), TShape{1}, TShape{1, 1}}) {
    EXPECT_EQ(Result("Gemm", 13, {a, b, ToArray({shape, -32000.0}, kFloat16)}, Float("beta", 9)),
              Values{32000});
  }
}

TEST(OnnxNumbers, FormulasOfHalvesRoundOnlyTheirResults) {
  const NDArray large = Vector({60000}, kFloat16);
  EXPECT_EQ(Result("Mean", 13, {large, large}), Values{60000});
  EXPECT_EQ(Result("Sum", 13, {large, large, Vector({-60000}, kFloat16)}), Values{60000});
  EXPECT_EQ(Result("ReduceLogSum", 13, {Vector({60000, 60000}, kFloat16)}), Values{11.6953125});
  EXPECT_EQ(Result("Celu", 12, {large}, Float("alpha", 0.5)), Values{60000});
  EXPECT_EQ(Result("Selu", 6, {Vector({-60000}, kFloat16)},
                   Float("alpha", 0x1p20) + Float("gamma", 0x1p-10)),
            Values{-1024});
  EXPECT_EQ(Result("ThresholdedRelu", 10, {Vector({2052}, kFloat16)}, Float("alpha", 2051.5)),
            Values{2052});
  // The scale broadcasts, and the normalized 2 times it is past float16's range.
  EXPECT_EQ(Result("LayerNormalization", 17,
                   {Vector({0, 0, 0, 0, 500}, kFloat16), Vector({40000}, kFloat16),
                    Vector({-40000}, kFloat16)})[4],
            40000);
}

TEST(OnnxCorners, SplitCountsTheOutputsThatAreLeftOut) {
  const Arrays parts = RunAll("Split", 13, {Ramp({6})}, {"a", "b", ""});
  EXPECT_EQ(ValuesOf(parts[0]), (Values{0, 1}));
  EXPECT_EQ(ValuesOf(parts[1]), (Values{2, 3}));
  EXPECT_EQ(ValuesOf(RunAll("Split", 11, {Ramp({6})}, {"", "b", ""})[0]), (Values{2, 3}));
}

TEST(OnnxCorners, CeluTakesAnyAlphaBut0) {
  ExpectNear(Result("Celu", 12, {Vector({1, -1})}, Float("alpha", -2)), {1, -2 * std::expm1(0.5)});
  ExpectNear(Result("Celu", 12, {Vector({3e38, -1})}, Float("alpha", 0.25)),
             {3e38, 0.25 * std::expm1(-4)});
  EXPECT_ERROR(Result("Celu", 12, {Vector({1})}, Float("alpha", 0)), "Celu", "alpha");
}

TEST(OnnxCorners, LogSoftmaxKeepsResultsNear0EvenIfItIsSpelledOut) {
  const NDArray x = Vector({0, -18, -18});
  const Values expected = {-2 * std::exp(-18), -18, -18};
  ExpectNear(Result("LogSoftmax", 13, {x}), expected);
  const std::string spelled =
      UntypedInput("x") + Node("ReduceMax", {"x"}, {"top"}) +
      Node("Sub", {"x", "top"}, {"shifted"}) + Node("Exp", {"shifted"}, {"powers"}) +
      Node("ReduceSum", {"powers"}, {"sum"}) + Node("Log", {"sum"}, {"log"}) +
      Node("Sub", {"shifted", "log"}, {"y"}) + Output("y");
  ExpectNear(ValuesOf(CompiledGraph(ParseOnnx(Model(spelled))).Run({x})[0]), expected);
}

TEST(OnnxCorners, AWhereOfOneConstantChoiceLeavesNoStep) {
  const auto steps = [](const Integers& flags, const Values& expected) {
    const CompiledGraph graph(ParseOnnx(Model(
        UntypedInput("x") + Initializer("c", {2}, 9, Fields(5, flags)) + Floats("nine", {{}, 9.0}) +
        Node("Neg", {"x"}, {"n"}) + Node("Where", {"c", "nine", "n"}, {"y"}) + Output("y"))));
    RunReport report;
    EXPECT_EQ(ValuesOf(graph.Run({Vector({1, 2})}, &report)[0]), expected);
    return OperatorsOf(report);
  };
  EXPECT_EQ(steps({0, 0}, {-1, -2}), Names{"negative"});
  EXPECT_EQ(steps({1, 0}, {9, -2}), (Names{"negative", "_npi_where"}));
  steps({1, 1}, {9, 9});
}

TEST(OnnxCorners, ASequenceOfNoStepsEndsInZeros) {
  const NDArray one = ToArray({{1, 1, 1}, 1.0});
  const Arrays inputs = {ToArray({{1, 2, 1}, 2.0}), one, one, NDArray(), Vector({0, 1}, kInt32),
                         ToArray({{1, 2, 1}, 5.0})};
  EXPECT_EQ(ValuesOf(RunAll("RNN", 14, inputs, {"", "h"}, String("activations", "Relu"))[0]),
            (Values{0, 7}));
}

TEST(OnnxCorners, DefaultsSignsAndTypes) {
  EXPECT_EQ(Result("Clip", 6, {Vector({-INFINITY, INFINITY})}, Float("min", 0)),
            (Values{0, FLT_MAX}));
  const Values zeros = Result("Mod", 17, {Vector({4, -4}), Vector({-2, 2})});
  EXPECT_EQ(zeros, (Values{0, 0}));
  EXPECT_TRUE(std::signbit(zeros[0]) && !std::signbit(zeros[1]));
  EXPECT_EQ(RunAll("Erf", 9, {Vector({9}, kInt32)}, {"y"})[0].dtype(), kInt32);
}

}  // namespace
}  // namespace dnnl_ops::test::onnx
