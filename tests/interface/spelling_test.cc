// Attributes as people type them, and numbers that the library reads and writes in any locale.
#include <clocale>
#include <cstdlib>
#include <locale>

#include "dnnl_ops/io.h"
#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/softmax.h"
#include "harness/harness.h"
#include "harness/throws.h"
#include "networks/folder.h"
#include "networks/onnx_writer.h"

namespace dnnl_ops::test {
namespace {

// With "comma", both C's locale and C++'s write 1234.5 as 1.234,5.
class Spelling : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (GetParam() == std::string("C")) return;
    const std::string source = folder_.Write(
        "source",
        "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
    const std::string line =
        Text("localedef -c -i '", source, "' '", folder_.Path("comma"), "' 2>/dev/null");
    // It fails for the categories that are left out, but writes them.
    std::ignore = std::system(line.c_str());  // NOLINT(cert-env33-c)
    setenv("LOCPATH", folder_.Path("").c_str(), 1);
    if (std::setlocale(LC_NUMERIC, "comma") == nullptr) GTEST_SKIP() << "localedef made no locale";
    // A locale without a name leaves C's as it is.
    std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
    ASSERT_EQ(std::to_string(0.5), "0,500000");
    ASSERT_EQ(Text(1234.5), "1.234,5");
  }
  void TearDown() override {
    std::locale::global(std::locale::classic());
    unsetenv("LOCPATH");
  }

  template <typename Param>
  static Param Parse(const char* op, const Attributes& attributes) {
    return std::any_cast<Param>(MakeAttrs(op, attributes).parsed);
  }

 private:
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };

  Folder folder_;
};
INSTANTIATE_TEST_SUITE_P(, Spelling, testing::Values("C", "comma"));

TEST_P(Spelling, OfTuples) {
  const auto kernel = [](const char* text) {
    return Parse<ConvolutionParam>("Convolution", {{"kernel", text}, {"num_filter", "1"}}).kernel;
  };
  for (const char* text : {"(3, 500)", "[3,500]", "(3L, 500L)", " ( 3 , 500 ) ", "(3,500,)",
                           "[3, 500, ]", "(+3,\t500)\r\n"}) {
    EXPECT_EQ(kernel(text), (TShape{3, 500})) << text;
  }
  for (const char* text : {"(3,)", "3", "[3]", "(3)"}) EXPECT_EQ(kernel(text), TShape{3}) << text;
  for (const char* text :
       {"(3,5", "(3;5)", "3x5", "(3,,5)", "(3.5,5)", "(3,5)x", "", "()", "3,5", "(3 5)", "(3,5]",
        "(1,1,1,1)", "(0,3)", "(-1,3)", "(99999999999999999999,3)"}) {
    EXPECT_ERROR(kernel(text), "Convolution", "kernel") << text;
  }
}

TEST_P(Spelling, OfBooleans) {
  const auto flag = [](const char* text) {
    return Parse<DotParam>("batch_dot", {{"transpose_a", text}}).transpose_a;
  };
  for (const char* text : {"True", "true", "TRUE", " tRue ", "1"}) EXPECT_TRUE(flag(text)) << text;
  for (const char* text : {"False", "false", "FALSE", "0"}) EXPECT_FALSE(flag(text)) << text;
  for (const char* text : {"", "2", "T", "None"}) EXPECT_ERROR(flag(text), "boolean") << text;
}

TEST_P(Spelling, OfNumbers) {
  const auto scale = [](const char* text) {
    return Parse<SoftmaxOutputParam>("SoftmaxOutput", {{"grad_scale", text}}).grad_scale;
  };
  const std::pair<const char*, float> cases[] = {
      {"1e-5", 1e-5F}, {"1E-05", 1e-5F}, {"9.999999747378752e-06", 1e-5F},
      {"1.500", 1.5F}, {"+1", 1},        {".5", 0.5F},
      {" 2. ", 2},     {"3L", 3},        {"1e+3", 1000},
      {"1e-50", 0}};
  for (const auto& [text, value] : cases) EXPECT_EQ(scale(text), value) << text;
  for (const char* text : {"0,5", "1,000", "1e", "1 e-5", "+-1", "0x1p3", "1e50", "L", ""})
    EXPECT_ERROR(scale(text), "grad_scale", "a number") << text;
  EXPECT_EQ(Parse<SoftmaxParam>("softmax", {{"axis", " +1L"}}).axis, 1);
  EXPECT_ERROR(MakeAttrs("FullyConnected", {{"num_hidden", "1.000"}}), "integer", "'1.000'");
}

TEST_P(Spelling, OfNone) {
  for (const char* text : {"None", "none", " NONE "}) {
    const auto unset = Parse<SoftmaxParam>("softmax", {{"temperature", text}, {"dtype", text}});
    EXPECT_FALSE(unset.temperature || unset.dtype) << text;
    EXPECT_EQ(ListOutputs(MakeAttrs("Pooling", {{"global_pool", "1"}, {"indices", text}})).size(),
              1);
  }
  const auto set = Parse<SoftmaxParam>("softmax", {{"temperature", "0.1"}, {"dtype", "float64"}});
  EXPECT_EQ(set.temperature.value_or(0), 0.1);
  EXPECT_EQ(set.dtype.value_or(-1), kFloat64);
}

TEST_P(Spelling, InErrors) {
  EXPECT_ERROR(MakeAttrs("Dropout", {{"p", "1234.5"}}), "1234.5");
  EXPECT_ERROR(NDArray(TShape{1000, 2000}).Reshape({7}), "2000000", "(1000,2000)");
}

TEST_P(Spelling, InWhatReadersAndPassesWrite) {
  using onnx::Node;
  const CompiledGraph model(ParseOnnx(onnx::Model(
      onnx::Input("x", {1, 1}) + onnx::Floats("w", {{1, 1000}, -4.0}) +
      Node("MatMul", {"x", "w"}, {"p"}) +
      Node("LeakyRelu", {"p"}, {"y"}, onnx::Float("alpha", 0.125)) + onnx::Output("y"))));
  RunReport report;
  EXPECT_EQ(ValuesOf(model.Run({ToArray({{1, 1}, 1.0})}, &report)[0]), Values(1000, -0.5));
  EXPECT_EQ(report.steps.back().attributes["activation_slope"], "0.125");
  EXPECT_EQ(report.steps.back().attributes["num_hidden"], "1000");

  const CompiledGraph symbol(ParseSymbol(R"({"heads": [[1, 0]], "nodes": [
      {"op": "null", "name": "x", "inputs": []},
      {"op": "_mul_scalar", "name": "y", "attrs": {"scalar": 1234.5}, "inputs": [[0, 0]]}]})",
                                         {}));
  EXPECT_EQ(ValuesOf(symbol.Run({ToArray({{1}, 2.0})})[0]), Values{2469});
}

}  // namespace
}  // namespace dnnl_ops::test
