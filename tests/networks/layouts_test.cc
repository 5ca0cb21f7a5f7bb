// The reorders that each operator's layout rule inserts.
#include <algorithm>

#include "harness/harness.h"
#include "networks/builder.h"

namespace dnnl_ops::test {
namespace {

struct Row {
  const char* name;
  const char* op;
  Attributes attributes;
  // A letter for each leading input: P is plain and L channels-last. The others become weights.
  const char* layouts;
  int reorders;
  // The first output's layout, likewise, and V for a view.
  char output;
  // Of those inputs, where they are not kImage.
  std::vector<TShape> shapes = {};
};

const TShape kImage{2, 8, 6, 6};
const TShape kHalved{2, 8, 3, 3};
const TShape kChannels{8};
const TShape kRows{2, 8, 6, 1};
const Attributes kFilters = {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "8"}};
const Attributes kWindow = {{"kernel", "(2,2)"}, {"stride", "(2,2)"}};
const Attributes kPrelu = {{"act_type", "prelu"}};
const Attributes kSizes = {{"sizes", "(3,3)"}, {"mode", "linear"}};
const Attributes kPair = {{"num_args", "2"}};

const Row kTable[] = {
    {"conv", "Convolution", kFilters, "L", 0, 'L'},
    {"conv", "Convolution", kFilters, "P", 1, 'L'},
    {"conv, first layer", "Convolution", kFilters, "P", 0, 'L', {{2, 3, 6, 6}}},
    {"conv, changing weights", "Convolution", kFilters, "LL", 1, 'L', {kImage, {8, 8, 3, 3}}},
    {"conv gradients", "_backward_Convolution", kFilters, "LL", 0, 'L'},
    {"conv gradients", "_backward_Convolution", kFilters, "PP", 2, 'L'},
    {"deconv", "Deconvolution", kFilters, "P", 1, 'L'},
    {"deconv gradients", "_backward_Deconvolution", kFilters, "PL", 1, 'L'},
    {"eltwise", "gelu", {}, "L", 0, 'L'},
    {"eltwise", "gelu", {}, "P", 0, 'P'},
    {"eltwise backward", "_backward_gelu", {}, "PL", 1, 'L'},
    {"pool", "Pooling", kWindow, "L", 0, 'L'},
    {"pool", "Pooling", kWindow, "P", 0, 'P'},
    {"pool backward", "_backward_Pooling", kWindow, "PLL", 1, 'L', {kHalved, kImage, kHalved}},
    {"batchnorm", "BatchNorm", {}, "L", 0, 'L'},
    {"batchnorm backward",
     "_backward_BatchNorm",
     {},
     "PPPL",
     1,
     'L',
     {kImage, kChannels, kChannels}},
    {"prelu", "LeakyReLU", kPrelu, "L", 0, 'L'},
    {"prelu backward", "_backward_LeakyReLU", kPrelu, "LLPL", 0, 'L', {kImage, kImage, kChannels}},
    {"layernorm", "LayerNorm", {{"axis", "1"}}, "L", 0, 'L'},
    {"layernorm backward",
     "_backward_LayerNorm",
     {},
     "LPPPP",
     1,
     'P',
     {kImage, kImage, {6}, kRows, kRows}},
    {"groupnorm", "GroupNorm", {{"num_groups", "2"}}, "L", 0, 'L'},
    {"resampling", "Resize", kSizes, "L", 0, 'L'},
    {"resampling backward", "_backward_Resize", kSizes, "LL", 0, 'L', {kHalved}},
    {"softmax", "softmax", {{"axis", "1"}}, "L", 0, 'L'},
    {"softmax backward", "_backward_softmax", {}, "LP", 1, 'L'},
    {"sdpa", "Attention", {}, "PPP", 0, 'P'},
    {"sdpa backward",
     "_backward_Attention",
     {},
     "PPPPPP",
     0,
     'P',
     {kImage, kImage, kImage, kImage, kImage, {2, 8, 6}}},
    {"binary", "broadcast_mul", {}, "LP", 0, 'L', {kImage, {1, 8, 1, 1}}},
    {"binary", "broadcast_sub", {}, "PL", 1, 'L'},
    {"sum", "add_n", {{"num_args", "3"}}, "PLP", 1, 'P'},
    {"concat", "Concat", kPair, "LL", 0, 'L'},
    {"concat", "Concat", kPair, "PL", 1, 'L'},
    {"shuffle", "channel_shuffle", {{"num_group", "2"}}, "L", 0, 'L'},
    {"reduction", "mean", {{"axis", "3"}, {"keepdims", "True"}}, "L", 0, 'L'},
    {"matmul", "matmul", {{"transpose_b", "True"}}, "PP", 0, 'P'},
    {"gated_mlp", "GatedMLP", {}, "PPPP", 0, 'P', {kImage, {12, 6}, {12, 6}, {6, 12}}},
    {"permute, transpose", "transpose", {{"axes", "(0,2,3,1)"}}, "L", 0, 'V'},
    {"to_group", "Reshape", {{"shape", "(-4,2,-1,-2)"}}, "L", 0, 'V'},
    {"from_group", "Reshape", {{"shape", "(-3,-2)"}}, "P", 0, 'V'},
    {"reshape", "Reshape", {{"shape", "(0,0,-1)"}}, "L", 0, 'V'},
    {"reshape", "Flatten", {}, "L", 1, 'V'},
    {"unsqueeze", "unsqueeze", {{"axes", "(1,)"}}, "L", 0, 'V'},
    {"squeeze", "squeeze", {}, "L", 0, 'V', {kRows}},
    {"reorder, identity", "_copy", {}, "L", 0, 'V'},

    {"mask", "_npi_where", {}, "PLL", 1, 'L'},
    {"host_scalar", "broadcast_mul", {}, "LP", 0, 'L', {kImage, {}}},
};

int CountReorders(const RunReport& report) {
  return static_cast<int>(
      std::count_if(report.steps.begin(), report.steps.end(),
                    [](const RunReport::Step& step) { return step.is_reorder; }));
}

// Operators reorder by themselves what the plan has not, and only the log tells.
std::string HiddenReorders(const Builder& b) {
  const CompiledGraph graph(b.graph);
  graph.Run(b.inputs);
  const SettingsGuard guard;
  std::string lines;
  SetVerbose(1);
  SetLogSink([&](const std::string& line) {
    lines += line.find("; reordered") != std::string::npos ? line : "";
  });
  graph.Run(b.inputs);
  SetLogSink(nullptr);
  return lines;
}

TEST(LayoutRules, InsertReordersOnlyWhereNeighboursDisagree) {
  for (const Row& row : kTable) {
    SCOPED_TRACE(Text(row.name, " on ", row.layouts));
    Builder b;
    std::vector<Symbol> inputs;
    for (size_t i = 0; row.layouts[i] != '\0'; ++i) {
      const TShape shape = i < row.shapes.size() ? row.shapes[i] : kImage;
      inputs.push_back(b.Input(
          ToArray(b.random.Normal(shape, 0.1, 1),
                  row.layouts[i] == 'L' ? Layout::ChannelsLast(shape) : Layout::Plain(shape))));
    }
    for (const Symbol& output : b.AddAll(row.op, inputs, row.attributes)) b.Output(output);
    const RunReport report = b.Check();
    EXPECT_EQ(CountReorders(report), row.reorders);
    EXPECT_EQ(HiddenReorders(b), "");
    // A view that is an output is then copied, to be an array of its own.
    EXPECT_EQ(report.steps.back().op, row.output == 'V' ? "_copy" : DescribeOperator(row.op).name);
    const Layout& layout = report.outputs[0].layout;
    EXPECT_TRUE(row.output == 'L' ? layout.IsChannelsLast() : layout.IsPlain()) << layout;
  }
}

TEST(LayoutRules, ConstantsCostNoStep) {
  Builder b;
  const Symbol x = b.Add("relu", {b.Input(Layout::ChannelsLast(kImage))});
  // constant_filler, gen_index and a plain constant, each beside channels-last data.
  const Symbol filled = b.Add("_full", {}, {{"shape", Text(kImage)}, {"value", "2"}});
  const Symbol indices = b.Add("gen_index", {x}, {{"axis", "2"}, {"dtype", "float32"}});
  b.Output(b.Add("add_n", {x, filled, indices, b.Weight(kImage)}, {{"num_args", "4"}}));
  EXPECT_EQ(OperatorsOf(b.Check()), (std::vector<std::string>{"relu", "add_n"}));
  EXPECT_EQ(HiddenReorders(b), "");
}

// mul_scales, add_zps and sub_zps.
TEST(LayoutRules, QuantizationInherits) {
  Builder b;
  Tensor zero_points(kChannels, 100.0);
  zero_points.dtype = kUint8;
  const Symbol zero = b.Constant(zero_points);
  const Symbol scale = b.Constant({kChannels, 0.1});
  const Symbol integers =
      b.Add("QuantizeLinear", {b.Input(Layout::ChannelsLast(kImage)), scale, zero});
  b.Output(b.Add("DequantizeLinear", {integers, scale, zero}));
  const RunReport report = b.Check();
  EXPECT_EQ(CountReorders(report), 0);
  EXPECT_TRUE(report.outputs[0].layout.IsChannelsLast());
  EXPECT_EQ(HiddenReorders(b), "");
}

TEST(LayoutRules, ReadersShareAReorder) {
  Builder b;
  const Symbol x = b.Input(kImage);
  // bn_folding leaves nothing between the layers.
  b.Output(
      b.Add("Convolution", {b.Add("BatchNorm", {b.Add("Convolution", {x}, kFilters)})}, kFilters));
  b.Output(b.Add("Convolution", {x}, kFilters));
  EXPECT_EQ(OperatorsOf(b.Check()),
            (std::vector<std::string>{"reorder", "Convolution", "Convolution", "Convolution"}));
}

}  // namespace
}  // namespace dnnl_ops::test
