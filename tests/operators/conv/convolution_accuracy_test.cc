// What fast math promises of convolutions on data that is far from normal: an output's error
// follows its own window, zeros and counts stay exact, and samples do not affect one another.
#include <algorithm>
#include <cmath>

#include "harness/harness.h"
#include "harness/layers.h"
#include "operators/conv/convolution_geometry.h"

namespace dnnl_ops::test {
namespace {

constexpr double kMostError = 1e-4;

// The three passes in fast math, as one of the two operators. The one that it runs forward is
// inference, with kept packs.
Passes Compute(Random& random, const Geometry& geometry, bool transposed, const Passes& given,
               Coverage* coverage = nullptr) {
  const std::string op = transposed ? "Deconvolution" : "Convolution";
  const Attributes attributes = AttributesOf(random, geometry, transposed, false);
  const auto run = [&](const std::string& name, bool trains, const Arrays& inputs) {
    OpContext context{trains, trains};
    context.math_mode = MathMode::kFast;
    const Arrays outputs = Invoke(MakeAttrs(name, attributes), context, inputs);
    for (const std::string& kernel : LastKernels()) {
      if (coverage != nullptr) coverage->kernels.insert(kernel);
    }
    std::vector<Tensor> results;
    for (const NDArray& output : outputs) results.emplace_back(output.shape(), ValuesOf(output));
    return results;
  };
  const NDArray x = ToArray(transposed ? given.dst : given.src);
  const NDArray dy = ToArray(transposed ? given.src : given.dst);
  const NDArray weight = ToArray(given.weight);
  const Tensor y = run(op, false, {x, weight})[0];
  const std::vector<Tensor> gradients = run("_backward_" + op, true, {dy, x, weight});
  return transposed ? Passes{y, gradients[1], gradients[0]} : Passes{gradients[0], gradients[1], y};
}

Passes Reference(const Geometry& geometry, const Passes& given) {
  return Reference(geometry, given.src, given.weight, given.dst);
}

Passes Normal(Random& random, const Geometry& geometry) {
  return {random.Normal(geometry.SrcShape()), random.Normal(geometry.WeightShape()),
          random.Normal(geometry.DstShape())};
}

Passes Filled(const Geometry& geometry, double activations, double weights) {
  return {{geometry.SrcShape(), activations},
          {geometry.WeightShape(), weights},
          {geometry.DstShape(), activations}};
}

Geometry Square(dim_t batch, dim_t channels, dim_t filters, dim_t side, dim_t taps = 3) {
  const Axis axis{side, taps, 1, 1, taps / 2};
  return {batch, 1, channels, filters, {axis, axis}};
}

Geometry AnyAlgorithm(Random& random) {
  return random.Pick({Winograd3x3, Winograd3x3, WinogradOtherKernels, WinogradOtherKernels,
                      WinogradOtherKernels, WinogradNarrowGroups, AnyKind, AnyKind})(random);
}

// Calls body(random) for each case, until one fails.
template <typename Body>
bool ForEachCase(int count, const Body& body) {
  const std::vector<int> numbers = CaseNumbers(count);
  for (const int number : numbers) {
    SCOPED_TRACE(RerunCommand(number));
    Random random(CaseSeed(number));
    body(random);
    if (testing::Test::HasFailure()) return false;
  }
  return static_cast<int>(numbers.size()) >= count;
}

// Results for which `exposure` is 0 must be close, beside the largest of them.
void ExpectCloseWhereUnexposed(const char* name, const Tensor& actual, const Tensor& expected,
                               const Tensor& exposure) {
  double largest = 0;
  for (dim_t i = 0; i < expected.size(); ++i) {
    if (exposure[i] == 0) largest = std::max(largest, std::abs(expected[i]));
  }
  for (dim_t i = 0; i < expected.size(); ++i) {
    if (exposure[i] == 0) {
      ASSERT_NEAR(actual[i], expected[i], kMostError * largest) << name << " " << i;
    }
  }
}

// `outliers` is 1 for each in the source and the destination, and 0 elsewhere.
void ExpectAccurate(Random& random, const Geometry& geometry, bool transposed, const Passes& given,
                    const Passes& outliers, Coverage* coverage = nullptr) {
  const Passes actual = Compute(random, geometry, transposed, given, coverage);
  const Passes expected = Reference(geometry, given);
  const Passes ones = Filled(geometry, 1, 1);
  const Passes from_src = Reference(geometry, outliers.src, ones.weight, ones.dst);
  Passes from_dst = Reference(geometry, ones.src, ones.weight, outliers.dst);
  for (dim_t i = 0; i < ones.weight.size(); ++i) from_dst.weight[i] += from_src.weight[i];
  ExpectCloseWhereUnexposed("destination", actual.dst, expected.dst, from_src.dst);
  ExpectCloseWhereUnexposed("source", actual.src, expected.src, from_dst.src);
  ExpectCloseWhereUnexposed("weight", actual.weight, expected.weight, from_dst.weight);
  // Random terms cancel nowhere, so these are the windows of zeros.
  for (const auto member : {&Passes::src, &Passes::dst}) {
    for (dim_t i = 0; i < (expected.*member).size(); ++i) {
      if ((expected.*member)[i] == 0) {
        ASSERT_EQ((actual.*member)[i], 0) << i;
      }
    }
  }
}

// Scales the channels of one side by up to 2^±12, and the weights may undo that.
void ScaleChannels(Random& random, const Geometry& geometry, bool of_src, Passes* given) {
  Tensor& data = of_src ? given->src : given->dst;
  Values scales;
  for (dim_t channel = 0; channel < data.shape[1]; ++channel) {
    scales.push_back(std::ldexp(1, static_cast<int>(random.Int(-12, 12))));
  }
  const dim_t pixels = data.shape.ProdShape(2, data.shape.ndim());
  for (dim_t i = 0; i < data.size(); ++i) data[i] *= scales[i / pixels % data.shape[1]];
  if (random.OneIn(2)) return;
  for (dim_t i = 0; i < given->weight.size(); ++i) {
    const dim_t filter = i / geometry.Taps() / geometry.src_channels;
    const dim_t channel = filter / geometry.dst_channels * geometry.src_channels +
                          i / geometry.Taps() % geometry.src_channels;
    given->weight[i] /= scales[of_src ? channel : filter];
  }
}

// Single elements, whole pixels and regions, with a liking for the borders.
void AddOutliers(Random& random, int most_decades, Tensor* data, Tensor* marks) {
  const TShape& shape = data->shape;
  const TShape strides = PlainStrides(shape);
  for (dim_t left = random.Int(1, 4); left > 0; --left) {
    const dim_t channels = random.OneIn(2) ? 1 : shape[1];
    const dim_t channel = random.Int(0, shape[1] - channels);
    dim_t pixel = random.Int(0, shape[0] - 1) * strides[0] + channel * strides[1];
    for (int axis = 2; axis < shape.ndim(); ++axis) {
      const dim_t last = shape[axis] - 1;
      pixel +=
          random.Pick({dim_t{0}, last, random.Int(0, last), random.Int(0, last)}) * strides[axis];
    }
    // Those just too small to be noticed do the most harm.
    const double decades = random.OneIn(2) ? static_cast<double>(random.Int(10, 25)) / 10
                                           : static_cast<double>(random.Int(1, most_decades));
    for (const dim_t at : random.OneIn(3) ? DrawBox(random, shape, channel, channels)
                                          : Offsets({channels}, {strides[1]}, pixel)) {
      if ((*marks)[at] == 0) (*data)[at] = RoundTo(kFloat32, (*data)[at] * std::pow(10, decades));
      (*marks)[at] = 1;
    }
  }
}

SUITE_ON_EACH_ISA(FastConvolution);

TEST_P(FastConvolution, ErrorFollowsTheWindow) {
  Coverage coverage;
  const bool complete = ForEachCase(60, [&](Random& random) {
    const Geometry geometry = AnyAlgorithm(random);
    Passes given = Normal(random, geometry);
    Passes outliers = Filled(geometry, 0, 0);
    const bool scaled = random.OneIn(3);
    if (scaled) ScaleChannels(random, geometry, random.OneIn(2), &given);
    for (const auto side : {&Passes::src, &Passes::dst}) {
      Tensor& data = given.*side;
      if (random.OneIn(2)) {
        for (const dim_t at : DrawBox(random, data.shape, 0, data.shape[1])) data[at] = 0;
      }
      if (!random.OneIn(3)) AddOutliers(random, 30, &data, &(outliers.*side));
    }
    ExpectAccurate(random, geometry, random.OneIn(2), given, outliers, &coverage);
  });
  if (!complete) return;
  for (const char* kernel : {"winograd:", "winograd-weights", "uneven", "direct:", "gather"}) {
    EXPECT_TRUE(coverage.Ran(kernel)) << kernel;
  }
}

TEST_P(FastConvolution, NoDataPixelStaysInItsWindow) {
  const Geometry geometry = Square(1, 13, 64, 32);
  for (const double no_data : {-9999.0, 1e20, -3.4e38}) {
    Random random(1);
    Passes given = Normal(random, geometry);
    Passes outliers = Filled(geometry, 0, 0);
    for (const dim_t at : Offsets({13}, {32 * 32}, 10 * 32 + 13)) {
      given.src[at] = RoundTo(kFloat32, no_data);
      outliers.src[at] = 1;
    }
    ExpectAccurate(random, geometry, false, given, outliers);

    // A loss that leaves out the outputs round the pixel makes every weight's gradient ordinary.
    for (const dim_t at : Offsets({64, 3, 3}, {32 * 32, 32, 1}, 9 * 32 + 12)) given.dst[at] = 0;
    ExpectCloseWhereUnexposed("weight", Compute(random, geometry, false, given).weight,
                              Reference(geometry, given).weight, outliers.weight);
  }
}

TEST_P(FastConvolution, CausalLayerIgnoresLouderLaterSamples) {
  const Geometry geometry{1, 1, 64, 64, {{200, 3, 1, 1, 2, 0, -2}}};
  for (const double gain : {10.0, 30.0, 1e4}) {
    Random random(1);
    Passes given = Normal(random, geometry);
    Passes outliers = Filled(geometry, 0, 0);
    for (const dim_t at : Offsets({64, 99}, {200, 1}, 101)) {
      given.src[at] = RoundTo(kFloat32, given.src[at] * gain);
      outliers.src[at] = 1;
    }
    ExpectAccurate(random, geometry, false, given, outliers);
  }
}

TEST_P(FastConvolution, WindowOfZerosGivesExactlyTheBias) {
  Random random(1);
  Tensor x = random.Normal({1, 32, 24, 24});
  for (const dim_t at : Offsets({32, 7, 9}, {24 * 24, 24, 1}, 5 * 24 + 6)) x[at] = 0;
  const Tensor bias = random.Normal({32});
  SetMathMode(MathMode::kFast);
  const Values y =
      ValuesOf(Invoke(MakeAttrs("Convolution", SquareKernel(3, 32)), {},
                      {ToArray(x), ToArray(random.Normal({32, 32, 3, 3})), ToArray(bias)})[0]);
  EXPECT_TRUE(LastCallRan("winograd"));
  for (const dim_t at : Offsets({32, 5, 7}, {24 * 24, 24, 1}, 6 * 24 + 7)) {
    ASSERT_EQ(y[at], bias[at / 24 / 24]) << at;
  }
}

TEST_P(FastConvolution, MaskOfAPartialConvolutionCountsExactly) {
  const Geometry geometry = Square(1, 64, 16, 32);
  Passes given = Filled(geometry, 1, 1);
  for (const dim_t at : Offsets({64, 13, 15}, {32 * 32, 32, 1}, 7 * 32 + 5)) given.src[at] = 0;
  Random random(1);
  EXPECT_EQ(Compute(random, geometry, false, given).dst.values,
            Reference(geometry, given).dst.values);
}

TEST_P(FastConvolution, WholeNumbersGiveExactSums) {
  ForEachCase(12, [&](Random& random) {
    const Geometry geometry = AnyWinograd(random);
    Passes given = Filled(geometry, 0, 0);
    const dim_t most = random.Pick({1, 127, 20'000});
    const double unit = most > 127 ? 1 : random.Pick({1.0, 1.0 / 256});
    for (double& value : given.weight.values) {
      // Large weights are few, so that the sums stay within float32's whole numbers.
      value =
          unit * static_cast<double>(random.OneIn(20) ? random.Int(-most, most) : random.Int(0, 1));
    }
    for (double& value : given.src.values) value = static_cast<double>(random.Int(1, 9));
    for (double& value : given.dst.values) value = static_cast<double>(random.Int(-3, 3));
    const Passes actual = Compute(random, geometry, random.OneIn(2), given);
    const Passes expected = Reference(geometry, given);
    for (const auto pass : {&Passes::src, &Passes::weight, &Passes::dst}) {
      EXPECT_EQ(Mismatch((actual.*pass).values, Exactly(expected.*pass), kFloat32), "");
    }
  });
}

TEST_P(FastConvolution, RandomWeightsOf16BitsAreNotTakenForCounts) {
  SetMathMode(MathMode::kFast);
  for (const int dtype : {kBfloat16, kFloat16}) {
    Random random(1, dtype);
    Layer layer("Convolution", SquareKernel(3, 32), {{1, 32, 24, 24}});
    layer.inputs[1] = ToArray(random.Normal({32, 32, 3, 3}));
    layer.Infer();
    EXPECT_TRUE(LastCallRan("winograd") && !LastCallRan("direct"));
  }
}

// As in an autoregressive model, whose output must not know the pixels that follow.
TEST_P(FastConvolution, MaskedTapsIgnoreTheirInputs) {
  const Geometry geometry = Square(1, 32, 32, 20, 5);
  Random random(1);
  Passes given = Normal(random, geometry);
  for (const dim_t at : Offsets({32 * 32, 13}, {25, 1}, 12)) given.weight[at] = 0;
  const Tensor before = Compute(random, geometry, false, given).dst;
  constexpr dim_t kChanged = 9 * 20 + 10;
  for (const dim_t at : Offsets({32, 400 - kChanged}, {400, 1}, kChanged)) given.src[at] *= -2;
  const Tensor after = Compute(random, geometry, false, given).dst;
  for (const dim_t at : Offsets({32, kChanged + 1}, {400, 1}))
    ASSERT_EQ(before[at], after[at]) << at;
}

TEST_P(FastConvolution, NoSampleChangesTheBitsOfAnother) {
  ForEachCase(16, [&](Random& random) {
    Geometry geometry = AnyAlgorithm(random);
    geometry.batch = 3;
    const bool transposed = random.OneIn(2);
    Passes given = Normal(random, geometry);
    Passes marks = Filled(geometry, 0, 0);
    AddOutliers(random, 6, &given.src, &marks.src);
    AddOutliers(random, 6, &given.dst, &marks.dst);
    const Passes before = Compute(random, geometry, transposed, given);
    for (Tensor* data : {&given.src, &given.dst}) {
      const dim_t size = data->size() / 3;
      for (dim_t left = random.Int(1, 5); left > 0; --left) {
        (*data)[size + random.Int(0, size - 1)] =
            random.Pick<double>({NAN, INFINITY, 0x1p100, 4096});
      }
    }
    Passes after = Compute(random, geometry, transposed, given);
    for (const auto side : {&Passes::src, &Passes::dst}) {
      const dim_t size = (before.*side).size() / 3;
      std::copy_n(&(before.*side).values[size], size, &(after.*side).values[size]);
      EXPECT_EQ(BitMismatch((after.*side).values, (before.*side).values), "");
    }
  });
}

// The transforms make values larger, which must not overflow where the sums themselves do not.
TEST_P(FastConvolution, TakesTheWholeRangeOfFloat32) {
  const Geometry geometry = Square(1, 32, 32, 16);
  for (const int exponent : {124, -100}) {
    Random random(1);
    Passes given = Normal(random, geometry);
    for (double& value : given.src.values) value = std::ldexp(value, exponent);
    for (Tensor* other : {&given.weight, &given.dst}) {
      for (double& value : other->values) value = std::ldexp(value, exponent > 0 ? -40 : 40);
    }
    ExpectAccurate(random, geometry, false, given, Filled(geometry, 0, 0));
  }
}

}  // namespace
}  // namespace dnnl_ops::test
