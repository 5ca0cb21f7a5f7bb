// Known answers and errors of the fused operators. Their random cases are with the plain ones'.
#include "dnnl_ops/ops/fused.h"

#include <cmath>

#include "harness/harness.h"
#include "harness/layers.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_PATH(Fused);

// The calls share a primitive and a pack, and nothing of one epilogue may stay in them.
TEST_P(Fused, EachEpilogueGivesItsOwnResultInAnyOrder) {
  const std::pair<Attributes, double> epilogues[] = {
      {{{"activation", "relu"}}, 0},
      {{{"activation", "tanh"}}, -0.76159416},
      {{{"activation", "leaky"}, {"activation_slope", "0.1"}}, -0.1},
      {{{"activation", "leaky"}}, -0.25},
      {{{"activation", "clip"}, {"activation_min", "-0.5"}}, -0.5},
      {{{"activation", "clip"}, {"activation_min", "3"}, {"activation_max", "2"}}, 2},
      {{}, -1}};
  struct Kind {
    const char* kernel;
    int side, channels, groups, filters;
  };
  Random random(1);
  for (const Kind& kind : {Kind{"gemm", 1, 32, 1, 32}, Kind{"winograd", 3, 32, 1, 32},
                           Kind{"depthwise", 3, 32, 32, 32}, Kind{"gather", 3, 3, 1, 32},
                           Kind{"scatter", 3, 32, 1, 2}, Kind{"direct", 3, 32, 1, 32}}) {
    SetMathMode(kind.kernel == std::string("direct") ? MathMode::kStrict : MathMode::kFast);
    const Arrays inputs = {
        ToArray(Tensor({1, kind.channels, 16, 16}, 1.0)),
        ToArray(Tensor({kind.filters, kind.channels / kind.groups, kind.side, kind.side}, 0.0)),
        ToArray(Tensor({kind.filters}, -1.0))};
    for (const dim_t draw : random.Permutation(8)) {
      auto [attributes, result] = epilogues[draw % std::size(epilogues)];
      attributes["num_group"] = Text(kind.groups);
      const NodeAttrs attrs =
          MakeAttrs("FusedConvolution", SquareKernel(kind.side, kind.filters, attributes));
      const NDArray y = Invoke(attrs, {}, inputs)[0];
      EXPECT_TRUE(LastCallRan(kind.kernel)) << kind.kernel;
      EXPECT_EQ(Mismatch(ValuesOf(y), {Tensor(y.shape(), result), 1}, kFloat32), "") << kind.kernel;
    }
  }
}

TEST_P(Fused, OutputMayBeBothDataAndSum) {
  const NodeAttrs attrs = MakeAttrs(
      "FusedConvolution", SquareKernel(3, 24, {{"no_bias", "True"}, {"with_sum", "True"}}));
  const TShape shape = {1, 24, 3, 3};
  const NDArray a = ToArray(Tensor(shape, 1.0), Layout::ChannelsLast(shape));
  SetMathMode(MathMode::kStrict);
  Invoke(attrs, {}, {a, ToArray(Tensor({24, 24, 3, 3}, 1.0)), a}, {kWriteInplace}, {a});
  Values expected;
  for (int channel = 0; channel < 24; ++channel) {
    for (const int taps : {4, 6, 4, 6, 9, 6, 4, 6, 4}) expected.push_back(24 * taps + 1);
  }
  EXPECT_EQ(ValuesOf(a), expected);
}

TEST(FusedRules, InfersTheSum) {
  const NodeAttrs attrs = MakeAttrs(
      "FusedFullyConnected", {{"num_hidden", "5"}, {"no_bias", "True"}, {"with_sum", "True"}});
  const Layer layer("FusedFullyConnected", attrs.dict, {{2, 3}});
  ASSERT_EQ(layer.inputs.size(), 3U);
  EXPECT_EQ(layer.inputs[2].shape(), TShape({2, 5}));
}

TEST(FusedRules, ErrorsNameTheCause) {
  const NDArray x = ToArray(Tensor({2, 3}, 1.0));
  const NDArray weight = ToArray(Tensor({5, 3}, 1.0));
  const auto run = [&](Attributes attributes, const Arrays& inputs) {
    attributes.insert({{"num_hidden", "5"}, {"no_bias", "True"}});
    Invoke(MakeAttrs("FusedFullyConnected", attributes), {}, inputs);
  };
  const Attributes with_sum = {{"with_sum", "True"}};
  EXPECT_ERROR(run(with_sum, {x, weight}), "FusedFullyConnected", "sum");
  EXPECT_ERROR(run(with_sum, {x, weight, x}), "sum", "shape");
  EXPECT_ERROR(run(with_sum, {x, weight, ToArray(Tensor({2, 5}, 1.0), kFloat64)}), "sum",
               "float64");
  EXPECT_ERROR(run({{"activation", "swish"}}, {x, weight}), "swish", "relu");
  EXPECT_ERROR(run({{"activation", "relu"}, {"activation_max", "6"}}, {x, weight}),
               "activation_max", "clip");
  EXPECT_ERROR(run({{"activation_slope", "0.1"}}, {x, weight}), "activation_slope", "leaky");
}

}  // namespace
}  // namespace dnnl_ops::test
