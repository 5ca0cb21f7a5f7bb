// FusedInvertedResidual, against three plain convolutions in float64.
#include "dnnl_ops/ops/inverted_residual.h"

#include <cmath>

#include "harness/harness.h"
#include "harness/throws.h"
#include "operators/conv/convolution_case.h"
#include "operators/fusion_case.h"

namespace dnnl_ops::test {
namespace {

Geometry Pointwise(const Geometry& depthwise, const TShape& sizes, dim_t ins, dim_t outs) {
  Geometry geometry{depthwise.batch, 1, ins, outs, {}};
  for (const dim_t size : sizes) geometry.axes.push_back({size});
  return geometry;
}

Case BlockCase(Random& random, const Geometry& depthwise, bool poisoned) {
  const dim_t expanded = depthwise.groups;
  const dim_t ins = random.Size(20);
  const dim_t outs = random.Size(30);
  Call call{"FusedInvertedResidual",
            {{"kernel", Text(depthwise.Tuple(&Axis::taps))},
             {"stride", Text(depthwise.Tuple(&Axis::stride))},
             {"dilate", Text(depthwise.Tuple(&Axis::dilation))},
             {"pad", Text(depthwise.Tuple(&Axis::pad))},
             {"pad_end", Text(depthwise.Tuple(&Axis::pad_end))},
             {"num_expanded", Text(expanded)},
             {"num_filter", Text(outs)}},
            DNNLFusedInvertedResidualForward,
            {},
            {}};
  const auto activation = DrawActivation(random, &call.attributes);
  const Geometry layers[] = {Pointwise(depthwise, depthwise.Tuple(&Axis::src), ins, expanded),
                             depthwise,
                             Pointwise(depthwise, depthwise.Tuple(&Axis::dst), expanded, outs)};
  Tensor y = random.Normal(layers[0].SrcShape());
  if (poisoned) random.Poison(&y);
  call.inputs = {y};
  dim_t terms = 0;
  for (const Geometry& layer : layers) {
    // These weights keep the values near 1, so that the errors of the layers just add up.
    const dim_t depth = layer.src_channels * layer.Taps();
    const Tensor weight = random.Normal(layer.WeightShape(), 1 / std::sqrt(depth));
    Tensor bias = random.Normal({weight.shape[0]});
    if (TypeSize(random.dtype()) == 2 && random.OneIn(2)) bias.dtype = kFloat32;
    y = Convolve(layer, y, weight);
    const dim_t pixels = layer.Tuple(&Axis::dst).Size();
    for (dim_t i = 0; i < y.size(); ++i) {
      y[i] += bias[i / pixels % bias.size()];
      if (&layer != &layers[2]) y[i] = activation(y[i]);
    }
    call.inputs.insert(call.inputs.end(), {weight, bias});
    terms += depth + 1;
  }
  if (random.OneIn(2)) {
    call.attributes["with_sum"] = Flag(true);
    const Tensor& sum = call.inputs.emplace_back(random.Normal(y.shape));
    for (dim_t i = 0; i < y.size(); ++i) y[i] += sum[i];
  }
  // Three biases of deviation 1 join the data.
  call.outputs = {{y, terms, 2}};
  return {call};
}

Axis DrawAxis(Random& random, dim_t dst) {
  Axis axis{dst, random.Pick({3, 3, 3, 5, 1, 2}), random.Pick({1, 1, 2, 3}),
            random.Pick({1, 1, 1, 2})};
  axis.pad = random.Int(0, axis.taps * axis.dilation);
  axis.skew = random.Int(-axis.pad, 1);
  axis.extra = random.Int(0, axis.stride - 1);
  if (axis.src() < 1) axis.pad = axis.skew = 0;
  return axis;
}

Coverage CheckImages(int count, bool poisoned) {
  return CheckCases(count, [&](Random& random) {
    const Geometry depthwise{
        random.Int(1, 2),
        1 + random.Size(40),
        1,
        1,
        {DrawAxis(random, random.Int(10, 18)), DrawAxis(random, random.Int(20, 26))}};
    return BlockCase(random, depthwise, poisoned);
  });
}

SUITE_ON_EACH_PATH(InvertedResidual);

TEST_P(InvertedResidual, Images) { ExpectReached(CheckImages(14, false), {"block-by-rows"}); }
TEST_P(InvertedResidual, NonFiniteData) { CheckImages(5, true); }

TEST_P(InvertedResidual, SmallArraysOfEachRank) {
  CheckCases(20, [](Random& random) {
    Geometry depthwise{random.Int(0, 3), random.Size(24), 1, 1, {}};
    for (dim_t rank = random.Int(1, 3); rank > 0; --rank) {
      depthwise.axes.push_back(DrawAxis(random, random.Int(1, 3)));
    }
    return BlockCase(random, depthwise, false);
  });
}

TEST(InvertedResidualRules, ErrorsNameTheCause) {
  const auto run = [](const char* expanded, const TShape& data) {
    Arrays inputs;
    for (const TShape& shape : {data, TShape{4, 2, 1}, TShape{4}, TShape{4, 1, 3}, TShape{4},
                                TShape{5, 4, 1}, TShape{5}}) {
      inputs.push_back(ToArray(Tensor(shape, 1.0)));
    }
    const Attributes attributes = {
        {"kernel", "(3,)"}, {"num_expanded", expanded}, {"num_filter", "5"}};
    return ValuesOf(Invoke(MakeAttrs("FusedInvertedResidual", attributes), {}, inputs)[0]);
  };
  EXPECT_EQ(run("4", {1, 2, 3}), Values(5, 4 * (3 * (2 + 1) + 1) + 1));
  EXPECT_ERROR(run("0", {1, 2, 3}), "num_expanded", "at least 1");
  EXPECT_ERROR(run("6", {1, 2, 3}), "expand_weight");
  EXPECT_ERROR(run("4", {1, 2, 3, 3}), "rank 3");
  EXPECT_ERROR(run("4", {1, 2, 2}), "does not fit");
  EXPECT_ERROR(run("4", {1, 0, 3}), "empty");
}

}  // namespace
}  // namespace dnnl_ops::test
