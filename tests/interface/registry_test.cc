// Attributes, shape and type inference, and the list of operators.
#include <algorithm>

#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/movement.h"
#include "dnnl_ops/ops/normalization.h"
#include "dnnl_ops/ops/softmax.h"
#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

using Shapes = std::vector<TShape>;
using Names = std::vector<std::string>;

template <typename Param>
Param Parse(const char* op, const Attributes& attributes) {
  return std::any_cast<Param>(MakeAttrs(op, attributes).parsed);
}

TEST(Attribute, DefaultsAndNumberingAreMxnets) {
  EXPECT_FALSE(Parse<ConvolutionParam>("Convolution", SquareKernel(3, 1)).no_bias);
  EXPECT_TRUE(Parse<DeconvolutionParam>("Deconvolution", SquareKernel(3, 1)).no_bias);
  EXPECT_EQ(Parse<TransposeParam>("transpose", {{"axes", "()"}}).axes.ndim(), 0);
  int number = 0;
  for (const char* type :
       {"relu", "sigmoid", "log_sigmoid", "mish", "tanh", "softrelu", "softsign"}) {
    EXPECT_EQ(Parse<ActivationParam>("Activation", {{"act_type", type}}).act_type, number++);
  }
  number = 0;
  for (const char* type : {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"}) {
    EXPECT_EQ(Parse<LeakyReLUParam>("LeakyReLU", {{"act_type", type}}).act_type, number++);
  }
}

TEST(Attribute, KeysThatAreAcceptedAndIgnored) {
  const Attributes ignored = {{"workspace", "512"},
                              {"cudnn_tune", "limited_workspace"},
                              {"cudnn_off", "True"},
                              {"layout", "NCHW"},
                              {"__lr_mult__", "0.1"}};
  for (const char* op : {"Convolution", "Deconvolution", "_backward_Convolution"}) {
    EXPECT_EQ(MakeAttrs(op, SquareKernel(3, 1, ignored)).dict.at("__lr_mult__"), "0.1");
  }
  EXPECT_NO_THROW(MakeAttrs("batch_dot", {{"forward_stype", "None"}}));
  EXPECT_NO_THROW(MakeAttrs("_copy", {{"__ctx_group__", "a"}}));
}

TEST(Attribute, BadOnesNameTheOperatorAndTheKey) {
  struct Bad {
    const char* op;
    Attributes attributes;
    const char* word;
  };
  const Bad cases[] = {{"Convolutoin", {}, "operator"},
                       {"Convolution", SquareKernel(3, 8, {{"strid", "(2,2)"}}), "strid"},
                       {"Convolution", SquareKernel(3, 8, {{"adj", "(0,0)"}}), "adj"},
                       {"Convolution", {{"kernel", "(3,3)"}}, "num_filter"},
                       {"Convolution", {{"num_filter", "8"}}, "kernel"},
                       {"Convolution", SquareKernel(3, 0), "num_filter"},
                       {"Convolution", SquareKernel(3, 8, {{"num_group", "0"}}), "num_group"},
                       {"Convolution", SquareKernel(3, 8, {{"num_group", "3"}}), "num_group"},
                       {"Convolution", SquareKernel(3, 8, {{"stride", "(2,)"}}), "stride"},
                       {"Convolution", SquareKernel(3, 8, {{"stride", "(0,1)"}}), "stride"},
                       {"Convolution", SquareKernel(3, 8, {{"dilate", "(1,0)"}}), "dilate"},
                       {"Convolution", SquareKernel(3, 8, {{"pad", "(-1,0)"}}), "pad"},
                       {"Convolution", SquareKernel(3, 8, {{"layout", "HWCN"}}), "layout"},
                       {"Deconvolution", SquareKernel(3, 8, {{"adj", "(1,1)"}}), "adj"},
                       {"FullyConnected", {{"num_hidden", "0"}}, "num_hidden"},
                       {"FullyConnected", {{"num_hidden", "12abc"}}, "12abc"},
                       {"FullyConnected", {{"num_hidden", "4294967297"}}, "4294967297"},
                       {"FullyConnected", {{"num_hidden", "1"}, {"no_bias", "maybe"}}, "no_bias"},
                       {"_backward_FullyConnected", {{"num_hiden", "1"}}, "num_hiden"},
                       {"Activation", {}, "act_type"},
                       {"Activation", {{"act_type", "rellu"}}, "rellu"},
                       {"LeakyReLU", {{"slope", "steep"}}, "slope"},
                       {"softmax", {{"axis", "1.5"}}, "axis"},
                       {"softmax", {{"temperature", "0"}}, "temperature"},
                       {"softmax", {{"dtype", "int8"}}, "dtype"},
                       {"SoftmaxOutput", {{"smooth_alpha", "2"}}, "smooth_alpha"},
                       {"Concat", {{"num_args", "0"}}, "num_args"},
                       {"add_n", {}, "num_args"},
                       {"_copy", {{"axis", "1"}}, "axis"}};
  for (const Bad& bad : cases) EXPECT_ERROR(MakeAttrs(bad.op, bad.attributes), bad.op, bad.word);
}

TEST(Inference, FillsInWeightsAndBiases) {
  const auto expect = [](const char* op, const Attributes& attributes, const Shapes& inputs,
                         const Shapes& outputs) {
    Shapes known(inputs.size(), TShape::Unknown());
    known[0] = inputs[0];
    EXPECT_EQ(InferShape(MakeAttrs(op, attributes), &known), outputs) << op;
    EXPECT_EQ(known, inputs) << op;
  };
  const TShape x = {2, 6, 9, 10};
  expect("FullyConnected", {{"num_hidden", "5"}}, {x, {5, 540}, {5}}, {{2, 5}});
  expect("FullyConnected", {{"num_hidden", "5"}, {"flatten", "0"}, {"no_bias", "1"}}, {x, {5, 10}},
         {{2, 6, 9, 5}});
  const Attributes window = SquareKernel(3, 8, {{"stride", "(2,2)"}, {"num_group", "2"}});
  expect("Convolution", window, {x, {8, 3, 3, 3}, {8}}, {{2, 8, 5, 5}});
  expect("Deconvolution", window, {x, {6, 4, 3, 3}}, {{2, 8, 17, 19}});
  expect("LayerNorm", {{"axis", "1"}}, {x, {6}, {6}}, {x, {2, 1, 9, 10}, {2, 1, 9, 10}});
  expect("LeakyReLU", {{"act_type", "prelu"}}, {x, {6}}, {x});
  expect("SoftmaxOutput", {}, {{4, 10}, {4}}, {{4, 10}});
  expect("elemwise_add", {}, {x, x}, {x});

  Shapes no_data = {TShape::Unknown(), {5, 540}, {5}};
  EXPECT_ERROR(InferShape(MakeAttrs("FullyConnected", {{"num_hidden", "5"}}), &no_data),
               "FullyConnected", "data");
}

TEST(Inference, Types) {
  std::vector<int> types = {kFloat64, -1, -1};
  EXPECT_EQ(InferType(MakeAttrs("LayerNorm"), &types), std::vector<int>(3, kFloat64));
  EXPECT_EQ(types, std::vector<int>(3, kFloat64));
  types = {kFloat32};
  EXPECT_EQ(InferType(MakeAttrs("softmax", {{"dtype", "float64"}}), &types),
            std::vector<int>{kFloat64});
  types = {kInt8, kUint8};
  EXPECT_ERROR(InferType(MakeAttrs("elemwise_add"), &types), "elemwise_add", "uint8");
  types = {-1};
  EXPECT_ERROR(InferType(MakeAttrs("transpose"), &types), "transpose", "type");
}

TEST(Inference, BiasMayBeAColumn) {
  const NodeAttrs attrs = MakeAttrs("FullyConnected", {{"num_hidden", "2"}});
  const Arrays inputs = {ToArray({{1, 3}, 1.0}), ToArray({{2, 3}, 1.0}),
                         ToArray({{2, 1}, {10, 20}})};
  const NDArray y = Invoke(attrs, {}, inputs)[0];
  EXPECT_EQ(ValuesOf(y), (Values{13, 23}));
  const NDArray dbias(TShape{2, 1});
  DNNLFCBackward(attrs, {}, {y, inputs[0], inputs[1]}, {kNullOp, kNullOp, kWriteTo},
                 {NDArray(), NDArray(), dbias});
  EXPECT_EQ(ValuesOf(dbias), (Values{13, 23}));
}

TEST(Inference, ReshapeCodes) {
  const auto reshape = [](const TShape& from, const Attributes& attributes) {
    Shapes inputs = {from};
    return InferShape(MakeAttrs("Reshape", attributes), &inputs)[0];
  };
  const TShape x = {2, 3, 4};
  const std::pair<const char*, TShape> cases[] = {{"(4,0,2)", {4, 3, 2}},
                                                  {"(6,1,-1)", {6, 1, 4}},
                                                  {"(-1,)", {24}},
                                                  {"(-2,)", {2, 3, 4}},
                                                  {"(2,-2,1,1)", {2, 3, 4, 1, 1}},
                                                  {"(-3,4)", {6, 4}},
                                                  {"(0,-3)", {2, 12}},
                                                  {"(-3,-2)", {6, 4}},
                                                  {"(-4,1,2,-2)", {1, 2, 3, 4}},
                                                  {"(2,-4,-1,3,-2)", {2, 1, 3, 4}},
                                                  {"(-4,2,-1,-1)", {2, 1, 12}},
                                                  {"(-2,-1)", {2, 3, 4, 1}}};
  for (const auto& [codes, shape] : cases) {
    EXPECT_EQ(reshape(x, {{"shape", codes}}), shape) << codes;
  }
  EXPECT_EQ(reshape({10, 5, 4}, {{"shape", "(-1,0)"}}), (TShape{40, 5}));
  EXPECT_EQ(reshape({10, 5, 4}, {{"shape", "(-1,0)"}, {"reverse", "True"}}), (TShape{50, 4}));
  EXPECT_EQ(reshape(x, {{"shape", "(-2,1,4,-4)"}, {"reverse", "True"}}), (TShape{2, 3, 1, 4}));
  EXPECT_EQ(reshape(x, {{"target_shape", "(8,0)"}}), (TShape{8, 3}));
  EXPECT_EQ(reshape(x, {{"target_shape", "(9,0)"}, {"keep_highest", "True"}}), (TShape{2, 12}));
  for (const char* codes : {"(5,5)", "(-1,-1)", "(5,-1)", "(0,0,0,0)", "(0,0,-3)", "(-4,3,1,-2)",
                            "(-4,-1,-1,-2)", "(-4,2)", "(-5,)"}) {
    EXPECT_ERROR(reshape(x, {{"shape", codes}}), "Reshape", "shape") << codes;
  }
}

TEST(Inference, SizesThatOverflowAreRefused) {
  const char* huge = "(4611686018427387904,4611686018427387904)";
  for (const char* op : {"Convolution", "Deconvolution"}) {
    for (const char* key : {"pad", "dilate"}) {
      Shapes inputs = {{1, 1, 8, 8}, TShape::Unknown()};
      EXPECT_ERROR(
          InferShape(MakeAttrs(op, SquareKernel(5, 1, {{key, huge}, {"no_bias", "1"}})), &inputs),
          op)
          << key;
    }
  }
  Shapes inputs = {{2, 3}};
  EXPECT_ERROR(InferShape(MakeAttrs("Reshape", {{"shape", huge}}), &inputs), "Reshape");
}

TEST(Registry, ListsAndDescribesEveryOperator) {
  const Names names = ListOperators();
  EXPECT_TRUE(std::is_sorted(names.begin(), names.end()));
  for (const char* name : {"Convolution", "_backward_Convolution", "batch_dot", "Reshape"}) {
    EXPECT_EQ(std::count(names.begin(), names.end(), name), 1) << name;
  }
  for (const std::string& name : names) {
    const OperatorInfo info = DescribeOperator(name);
    EXPECT_EQ(info.name, name);
    EXPECT_NE(info.description, "") << name;
    for (const std::string& alias : info.aliases) EXPECT_EQ(DescribeOperator(alias).name, name);
    for (const AttributeInfo& attribute : info.attributes) {
      EXPECT_FALSE(attribute.type.empty() || attribute.description.empty())
          << name << " " << attribute.name;
    }
  }
  EXPECT_ERROR(DescribeOperator("Teleport"), "Teleport");
}

TEST(Registry, KnowsMxnetsAliases) {
  const std::pair<const char*, const char*> aliases[] = {{"_npx_fully_connected", "FullyConnected"},
                                                         {"_npx_convolution", "Convolution"},
                                                         {"_npx_deconvolution", "Deconvolution"},
                                                         {"_npx_activation", "Activation"},
                                                         {"_npx_leaky_relu", "LeakyReLU"},
                                                         {"_npx_softmax", "softmax"},
                                                         {"_npx_log_softmax", "log_softmax"},
                                                         {"_npx_layer_norm", "LayerNorm"},
                                                         {"_npx_batch_dot", "batch_dot"},
                                                         {"_npx_add_n", "add_n"},
                                                         {"_npx_batch_flatten", "Flatten"},
                                                         {"Softmax", "SoftmaxOutput"},
                                                         {"reshape", "Reshape"},
                                                         {"flatten", "Flatten"}};
  for (const auto& [alias, name] : aliases) EXPECT_EQ(DescribeOperator(alias).name, name);
}

TEST(Registry, ArgumentsFollowTheAttributes) {
  EXPECT_EQ(ListInputs(MakeAttrs("Convolution", SquareKernel(3, 1))),
            (Names{"data", "weight", "bias"}));
  EXPECT_EQ(ListInputs(MakeAttrs("Deconvolution", SquareKernel(3, 1))), (Names{"data", "weight"}));
  EXPECT_EQ(ListInputs(MakeAttrs("Concat", {{"num_args", "5"}})).size(), 5u);
  EXPECT_EQ(ListOutputs(MakeAttrs("LayerNorm")), (Names{"output", "mean", "std"}));
  EXPECT_EQ(ListOutputs(MakeAttrs("LeakyReLU", {{"act_type", "rrelu"}})),
            (Names{"output", "mask"}));
}

}  // namespace
}  // namespace dnnl_ops::test
