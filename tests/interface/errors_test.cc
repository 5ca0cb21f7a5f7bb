// Misuse throws an error that names the operator and the cause, and leaves the outputs untouched.
#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/ops/normalization.h"
#include "dnnl_ops/ops/softmax.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/operand.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

using Shapes = std::vector<TShape>;
using Words = std::vector<std::string>;

struct Signature {
  // A backward operator's errors may name its forward one, whose attributes it takes.
  std::string forward_op;
  bool backward;
  Attributes attributes;
  Function function;
  Shapes inputs;
  Shapes outputs;
};

// The arguments of a call, for a test to spoil.
struct Arguments {
  explicit Arguments(const Signature& signature)
      : attrs(MakeAttrs((signature.backward ? "_backward_" : "") + signature.forward_op,
                        signature.attributes)),
        req(signature.outputs.size(), kWriteTo) {
    for (const TShape& shape : signature.inputs) inputs.push_back(ToArray({shape, 1.0}));
    for (const TShape& shape : signature.outputs) outputs.push_back(ToArray({shape, 7.0}));
  }

  void Run(Function function) const {
    function == nullptr ? Invoke(attrs, {}, inputs, req, outputs)
                        : function(attrs, {}, inputs, req, outputs);
  }

  NodeAttrs attrs;
  Arrays inputs;
  Requests req;
  Arrays outputs;
};

void ExpectRefusalBy(Function function, const Arguments& arguments, const Words& words) {
  std::vector<Operand> outputs;
  for (const NDArray& output : arguments.outputs) {
    if (!output.is_none()) outputs.emplace_back(Operand::Whole(output)).Remember();
  }
  EXPECT_TRUE(ThrowsNaming(words, [&] { arguments.Run(function); }));
  for (const Operand& output : outputs) EXPECT_EQ(output.CheckUntouched(), "");
}

void ExpectRefusal(const Signature& signature, const Arguments& arguments, Words words) {
  words.push_back(signature.forward_op);
  ExpectRefusalBy(nullptr, arguments, words);
  const bool fits_unary =
      arguments.inputs.size() == 1 && arguments.outputs.size() == 1 && arguments.req.size() == 1;
  const bool unary = signature.inputs.size() == 1 && signature.outputs.size() == 1;
  if (signature.function != nullptr && (fits_unary || !unary)) {
    ExpectRefusalBy(signature.function, arguments, words);
  }
}

const TShape kX = {2, 4, 5, 6};
const TShape kY = {2, 8, 5, 6};

std::vector<Signature> ValidCalls() {
  const Attributes linear = {{"num_hidden", "3"}};
  const Attributes window = SquareKernel(3, 8, {{"no_bias", "False"}});
  const Attributes tanh = {{"act_type", "tanh"}};
  const Attributes two = {{"num_args", "2"}};
  const TShape rows = {2, 4, 5, 1};
  return {
      {"FullyConnected", false, linear, DNNLFCForward, {kX, {3, 120}, {3}}, {{2, 3}}},
      {"FullyConnected", true, linear, DNNLFCBackward, {{2, 3}, kX, {3, 120}}, {kX, {3, 120}, {3}}},
      {"Convolution", false, window, DNNLConvolutionForward, {kX, {8, 4, 3, 3}, {8}}, {kY}},
      {"Convolution",
       true,
       window,
       DNNLConvolutionBackward,
       {kY, kX, {8, 4, 3, 3}, {8}},
       {kX, {8, 4, 3, 3}, {8}}},
      {"Deconvolution", false, window, DNNLDeconvolutionForward, {kX, {4, 8, 3, 3}, {8}}, {kY}},
      {"Deconvolution",
       true,
       window,
       DNNLDeconvolutionBackward,
       {kY, kX, {4, 8, 3, 3}, {8}},
       {kX, {4, 8, 3, 3}, {8}}},
      {"Activation", false, tanh, Unary<DNNLActivationForward>, {kX}, {kX}},
      {"Activation", true, tanh, DNNLActivationBackward, {kX, kX, kX}, {kX}},
      {"LeakyReLU", false, {}, Unary<DNNLLeakyReluForward>, {kX}, {kX}},
      {"LeakyReLU", true, {}, DNNLLeakyReluBackward, {kX, kX}, {kX}},
      {"LeakyReLU", false, {{"act_type", "prelu"}}, nullptr, {kX, {4}}, {kX}},
      {"softmax", false, {}, Unary<DNNLSoftmaxForward>, {kX}, {kX}},
      {"softmax", true, {}, DNNLSoftmaxBackward, {kX, kX}, {kX}},
      {"log_softmax", false, {}, Unary<DNNLLogSoftmaxForward>, {kX}, {kX}},
      {"log_softmax", true, {}, DNNLLogSoftmaxBackward, {kX, kX}, {kX}},
      {"SoftmaxOutput", false, {}, DNNLSoftmaxOutputForward, {{3, 10}, {3}}, {{3, 10}}},
      {"add_n", false, two, DNNLSumForward, {kX, kX}, {kX}},
      {"_copy", false, {}, Unary<DNNLCopy>, {kX}, {kX}},
      {"Concat", false, two, DNNLConcatForward, {kX, kX}, {kY}},
      {"Concat", true, two, DNNLConcatBackward, {kY, kX, kX}, {kX, kX}},
      {"batch_dot", false, {}, DNNLBatchDotForward, {{2, 3, 4}, {2, 4, 5}}, {{2, 3, 5}}},
      {"LayerNorm", false, {}, DNNLLayerNormForward, {kX, {6}, {6}}, {kX, rows, rows}},
      {"LayerNorm",
       true,
       {},
       DNNLLayerNormBackward,
       {kX, kX, {6}, rows, rows, {6}},
       {kX, {6}, {6}}},
      {"transpose", false, {}, Unary<DNNLTransposeForward>, {kX}, {{6, 5, 4, 2}}},
      {"Reshape", false, {{"shape", "(8,30)"}}, Unary<DNNLReshapeForward>, {kX}, {{8, 30}}}};
}

// Spoils each array of each valid call in turn.
void SpoilEachArray(const std::function<Words(NDArray*)>& spoil) {
  for (const Signature& signature : ValidCalls()) {
    const size_t inputs = signature.inputs.size();
    for (size_t i = 0; i < inputs + signature.outputs.size(); ++i) {
      SCOPED_TRACE(
          Text(signature.forward_op, signature.backward ? " backward" : "", ", array ", i));
      Arguments arguments(signature);
      const Words words = spoil(i < inputs ? &arguments.inputs[i] : &arguments.outputs[i - inputs]);
      ExpectRefusal(signature, arguments, words);
    }
  }
}

TEST(Misuse, TheUnspoiltCallsAreValid) {
  for (const Signature& signature : ValidCalls()) {
    EXPECT_NO_THROW(Arguments(signature).Run(signature.function)) << signature.forward_op;
    EXPECT_NO_THROW(Arguments(signature).Run(nullptr)) << signature.forward_op;
  }
}

TEST(Misuse, WrongSize) {
  SpoilEachArray([](NDArray* array) {
    TShape shape = array->shape();
    shape[0] = 19;
    *array = NDArray(shape);
    return Words{"19"};
  });
}

TEST(Misuse, WrongRank) {
  SpoilEachArray([](NDArray* array) {
    TShape shape = array->shape();
    shape.push_back(7);
    *array = NDArray(shape);
    return Words{"("};
  });
}

TEST(Misuse, WrongType) {
  SpoilEachArray([](NDArray* array) {
    *array = array->AsType(kFloat64);
    return Words{"float32", "float64"};
  });
}

TEST(Misuse, MissingArray) {
  SpoilEachArray([](NDArray* array) {
    *array = NDArray();
    return Words{"no array"};
  });
}

TEST(Misuse, WrongCountsAndRequests) {
  const std::pair<const char*, void (*)(Arguments&)> spoilers[] = {
      {"input", [](Arguments& call) { call.inputs.clear(); }},
      {"input", [](Arguments& call) { call.inputs.resize(9, call.inputs[0]); }},
      {"output", [](Arguments& call) { call.outputs.pop_back(), call.req.pop_back(); }},
      {"output",
       [](Arguments& call) { call.outputs.emplace_back(kX), call.req.push_back(kWriteTo); }},
      {"req", [](Arguments& call) { call.req.pop_back(); }},
      {"req", [](Arguments& call) { call.req.push_back(kWriteTo); }}};
  for (const Signature& signature : ValidCalls()) {
    for (const auto& [word, spoil] : spoilers) {
      SCOPED_TRACE(Text(signature.forward_op, signature.backward ? " backward" : ""));
      Arguments arguments(signature);
      spoil(arguments);
      ExpectRefusal(signature, arguments, {word});
    }
  }
}

TEST(Misuse, IntegersWhereNumbersAreComputed) {
  for (const Signature& signature : ValidCalls()) {
    const std::set<std::string> movement = {"add_n", "_copy", "Concat", "transpose", "Reshape"};
    if (movement.count(signature.forward_op) != 0) continue;
    Arguments arguments(signature);
    for (NDArray& array : arguments.inputs) array = array.AsType(kInt32);
    for (NDArray& array : arguments.outputs) array = array.AsType(kInt32);
    ExpectRefusal(signature, arguments, {"int32"});
  }
}

TEST(Misuse, AttributesOfAnotherOperatorOrOfNone) {
  for (const Signature& signature : ValidCalls()) {
    const std::set<std::string> reading_none = {"add_n", "_copy", "Reshape"};
    if (signature.function == nullptr || reading_none.count(signature.forward_op) != 0) continue;
    for (const NodeAttrs& attrs : {NodeAttrs(), MakeAttrs("expand_dims", {{"axis", "0"}})}) {
      Arguments arguments(signature);
      arguments.attrs = attrs;
      ExpectRefusalBy(signature.function, arguments,
                      {signature.forward_op, attrs.op == nullptr ? "MakeAttrs" : "expand_dims"});
    }
  }
  EXPECT_ERROR(Invoke(NodeAttrs(), {}, {NDArray(kX)}), "MakeAttrs");
}

TEST(Misuse, ShapesThatBreakAnOperatorsOwnRule) {
  const Attributes two = {{"num_args", "2"}};
  const std::pair<Signature, Words> cases[] = {
      {{"Convolution",
        false,
        SquareKernel(1, 6, {{"num_group", "3"}}),
        DNNLConvolutionForward,
        {kX, {6, 1, 1, 1}, {6}},
        {kY}},
       {"num_group", "4"}},
      {{"Convolution",
        false,
        {{"kernel", "(6,6)"}, {"num_filter", "8"}},
        DNNLConvolutionForward,
        {kX, {8, 4, 6, 6}, {8}},
        {kY}},
       {"kernel", "6"}},
      {{"Convolution",
        false,
        {{"kernel", "(3,3)"}, {"dilate", "(3,1)"}, {"num_filter", "8"}},
        DNNLConvolutionForward,
        {kX, {8, 4, 3, 3}, {8}},
        {kY}},
       {"kernel"}},
      {{"Deconvolution",
        false,
        SquareKernel(3, 8, {{"target_shape", "(9,9)"}}),
        DNNLDeconvolutionForward,
        {kX, {4, 8, 3, 3}},
        {{2, 8, 9, 9}}},
       {"target_shape"}},
      {{"Deconvolution",
        false,
        SquareKernel(3, 8, {{"pad", "(9,9)"}}),
        DNNLDeconvolutionForward,
        {kX, {4, 8, 3, 3}},
        {kY}},
       {"pad"}},
      {{"softmax", false, {{"axis", "4"}}, Unary<DNNLSoftmaxForward>, {kX}, {kX}}, {"axis", "4"}},
      {{"LayerNorm", false, {{"axis", "-5"}}, DNNLLayerNormForward, {kX, {6}, {6}}, {kX, kX, kX}},
       {"axis", "-5"}},
      {{"Concat", false, {{"num_args", "2"}, {"dim", "7"}}, DNNLConcatForward, {kX, kX}, {kY}},
       {"7"}},
      {{"Concat", false, two, DNNLConcatForward, {kX, kX, kX}, {{2, 12, 5, 6}}}, {"2", "3"}},
      {{"batch_dot", false, {}, DNNLBatchDotForward, {{3, 4}, {4, 5}}, {{3, 5}}}, {"(3,4)"}},
      {{"batch_dot", false, {}, DNNLBatchDotForward, {{1, 3, 4}, {2, 4, 5}}, {{2, 3, 5}}},
       {"(1,3,4)", "(2,4,5)"}},
      {{"batch_dot", false, {}, DNNLBatchDotForward, {{2, 3, 4}, {2, 5, 4}}, {{2, 3, 5}}},
       {"(2,3,4)", "(2,5,4)"}},
      {{"transpose", false, {{"axes", "(1,0)"}}, Unary<DNNLTransposeForward>, {kX}, {kX}},
       {"(1,0)"}},
      {{"elemwise_add", false, {}, DNNLSumForward, {kX, {1, 4, 5, 6}}, {kX}}, {"(1,4,5,6)"}}};
  for (const auto& [signature, words] : cases) {
    ExpectRefusal(signature, Arguments(signature), words);
  }
}

TEST(Misuse, FormsWithASecondArrayPointToInvoke) {
  const NDArray x(kX);
  for (const char* type : {"prelu", "rrelu"}) {
    EXPECT_ERROR(
        DNNLLeakyReluForward(MakeAttrs("LeakyReLU", {{"act_type", type}}), {}, x, kWriteTo, x),
        "LeakyReLU", "Invoke");
  }
  EXPECT_ERROR(
      DNNLSoftmaxForward(MakeAttrs("softmax", {{"use_length", "True"}}), {}, x, kWriteTo, x),
      "softmax", "Invoke");
}

TEST(Misuse, SumOfUnlikeMemoryObjects) {
  const NDArray x(kX);
  const NDArray y(kY);
  const NDArray wide(kX, kFloat64);
  EXPECT_ERROR(DNNLSum(*x.GetDNNLData(), *y.GetDNNLData(), *x.GetDNNLData()), "Sum", Text(kY));
  EXPECT_ERROR(DNNLSum(*x.GetDNNLData(), *x.GetDNNLData(), *wide.GetDNNLData()), "Sum", "float64");
}

// The functions read the parsed struct, which a caller may have filled in by hand.
TEST(Misuse, ParsedAttributesAreCheckedToo) {
  const Signature signature = ValidCalls()[2];
  const std::pair<const char*, void (*)(ConvolutionParam&)> spoilers[] = {
      {"stride",
       [](ConvolutionParam& param) {
         param.stride = {0, 1};
       }},
      {"pad", [](ConvolutionParam& param) { param.pad = {1}; }},
      {"num_group", [](ConvolutionParam& param) { param.num_group = 0; }}};
  for (const auto& [word, spoil] : spoilers) {
    Arguments arguments(signature);
    spoil(std::any_cast<ConvolutionParam&>(arguments.attrs.parsed));
    ExpectRefusal(signature, arguments, {word});
  }
}

TEST(Misuse, ErrorsQuoteTheCallersName) {
  NodeAttrs attrs = MakeAttrs("softmax");
  attrs.name = "attention_3";
  EXPECT_ERROR(DNNLSoftmaxForward(attrs, {}, NDArray(kX), kWriteTo, NDArray(kY)), "softmax",
               "attention_3");
}

}  // namespace
}  // namespace dnnl_ops::test
