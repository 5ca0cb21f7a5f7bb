// Convolution and FullyConnected on 8-bit data, in both forms.
#include <array>

#include "dnnl_ops/ops/quantization.h"
#include "harness/throws.h"
#include "operators/quantization/quantized_layer_case.h"

namespace dnnl_ops::test {
namespace {

using namespace quantized;

Case RangeCase(Random& random, const Layer& layer) {
  const dim_t filters = layer.groups * layer.filters;
  const bool no_bias = random.OneIn(3);
  Call call =
      layer.MakeCall("_contrib_quantized_conv", "_contrib_quantized_fully_connected", no_bias);
  call.inputs = {Integers(random, random.Pick({kUint8, kInt8}), layer.DataShape()),
                 Integers(random, kInt8, layer.WeightShape()), Integers(random, kInt8, {filters})};
  call.inputs.resize(no_bias ? 2 : 3);
  Values steps;
  for (size_t i = 0; i < (no_bias ? 2U : 3U); ++i) {
    const auto min = static_cast<double>(random.Int(-5, 0));
    const auto max = static_cast<double>(random.Int(1, 5));
    steps.push_back(Single(std::max(-min, max) / Highest(call.inputs[i].dtype)));
    call.inputs.insert(call.inputs.end(), {Scalar(kFloat32, min), Scalar(kFloat32, max)});
  }
  const double step = Single(steps[0] * steps[1]);
  Tensor y = Sums(layer, call.inputs[0], 0, call.inputs[1], Scalar(kInt8, 0));
  const dim_t pixels = layer.Pixels();
  for (dim_t i = 0; i < y.size() && !no_bias; ++i) {
    y[i] += std::trunc(Single(Single(call.inputs[2][i / pixels % filters] * steps[2]) / step));
  }
  call.outputs = {Exactly(y),
                  {Scalar(kFloat32, -step * INT32_MAX), 1},
                  {Scalar(kFloat32, step * INT32_MAX), 1}};
  return {call};
}

Layer NarrowGroups(Random& random) {
  return Affordable(1'000'000, [&] {
    const dim_t channels = random.Pick({1, 2, 3, 4, 4, 8, 8, 16, 16});
    return Layer{random.Int(1, 2),
                 1 + random.Size(36),
                 channels,
                 random.OneIn(3) ? random.Int(1, 9) : channels,
                 {AnyWindow(random, 12), AnyWindow(random, 40)}};
  });
}

Layer ThreeByThree(Random& random) {
  return Affordable(12'000'000, [&] {
    Layer layer{random.Int(1, 2),
                1,
                random.OneIn(4) ? random.Int(220, 470) : 31 + random.Size(70),
                12 + random.Size(70),
                {}};
    for (int i = 0; i < 2; ++i) {
      layer.windows.push_back({2 + random.Size(30), 3, 1, 1, random.Int(0, 2), random.Int(0, 2)});
    }
    return layer;
  });
}

Layer DepthwiseThreeByThree(Random& random) {
  return Affordable(500'000, [&] {
    Layer layer{random.Int(1, 2), 7 + random.Size(140), 1, 1, {}};
    for (int i = 0; i < 2; ++i) {
      layer.windows.push_back(
          {2 + random.Size(24), 3, random.Int(1, 2), 1, random.Int(0, 3), random.Int(0, 3)});
    }
    return layer;
  });
}

Coverage CheckLayers(int count, const std::function<Layer(Random&)>& draw) {
  return CheckCases(count, [&](Random& random) { return LinearCase(random, draw(random)); },
                    {kFloat32});
}

SUITE_ON_EACH_BYTE_PRODUCT(QuantizedLayer);

TEST_P(QuantizedLayer, AnyConvolution) {
  ExpectReached(CheckLayers(70, [](Random& random) { return AnyConvolution(random, false); }));
}

TEST_P(QuantizedLayer, SumsPastAnInt32) {
  CheckLayers(6, [](Random& random) {
    if (random.OneIn(2)) return Layer{random.Pick({1, 5}), 1, random.Int(140'000, 140'100), 2, {}};
    return Layer{1, random.Int(1, 2), random.Int(47'000, 47'100), 2, {{4, 3, 1, 1, 1, 0}}};
  });
}

TEST_P(QuantizedLayer, ABiasThatTakesASumPastAnInt32) {
  const Tensor zero = Scalar(kInt8, 0);
  const Tensor one = Scalar(kFloat32, 1);
  const Tensor x = Typed(kInt8, {{1, 1}, 1.0});
  CheckCall({"QuantizedFullyConnected",
             {{"num_hidden", "1"}, {"out_type", "float32"}},
             DNNLQuantizedFCForward,
             {x, x, Scalar(kInt32, INT32_MAX), zero, zero, one, one},
             {Exactly(Typed(kFloat32, {{1, 1}, 0x1p31}))}});
}

TEST_P(QuantizedLayer, Depthwise) {
  ExpectReached(CheckLayers(40, [](Random& random) { return AnyConvolution(random, true); }),
                {"int8-depthwise"});
}

TEST_P(QuantizedLayer, DepthwiseThreeByThree) {
  ExpectReached(CheckLayers(50, DepthwiseThreeByThree), {"int8-sliding"});
}

TEST_P(QuantizedLayer, NarrowGroups) {
  const Coverage coverage = CheckLayers(40, NarrowGroups);
  ExpectReached(coverage, {ByteProduct() == "vnni" ? "int8-banded" : "int8-depthwise"});
}

// With VNNI, such outputs are cut into pieces of lines, into lines and into runs of images.
TEST_P(QuantizedLayer, ManyOutputs) {
  const auto draw = [](Random& random) {
    const auto [batch, height, width] = random.Pick<std::array<dim_t, 3>>(
        {{2, 2, random.Int(400, 900)}, {1, random.Int(25, 40), 23}, {random.Int(8, 20), 7, 7}});
    const dim_t taps = random.Int(2, 3);
    return Layer{batch,
                 1,
                 random.Size(8),
                 random.Size(70),
                 {{height, taps, 1, 1, 1, random.Int(0, 2)}, {width, taps, 1, 1, 1, 1}}};
  };
  const Coverage coverage = CheckLayers(12, draw);
  if (ByteProduct() == "vnni" && !HasAmx()) ExpectReached(coverage, {"int8-banded"});
}

TEST_P(QuantizedLayer, ThreeByThree) {
  const Coverage coverage = CheckLayers(40, ThreeByThree);
  if (HasAmx()) return ExpectReached(coverage, {"int8-amx"});
  if (ByteProduct().empty()) ExpectReached(coverage, {"int8-tiles-2x2", "int8-tiles-4x4"});
}

// Large enough that tiles beat VNNI's bytes too, though not AMX or Arm's.
TEST_P(QuantizedLayer, WideThreeByThree) {
  const auto draw = [](Random& random) {
    return Layer{1,
                 1,
                 random.OneIn(3) ? random.Int(228, 240) : random.Int(64, 90),
                 random.Int(60, 80),
                 {{random.Pick({15, 16}), 3, 1, 1, 1, 1}, {random.Pick({12, 16}), 3, 1, 1, 1, 1}}};
  };
  const bool tiles_win = ByteProduct().empty() || ByteProduct() == "vnni";
  const std::string kernel = HasAmx() ? "amx" : tiles_win ? "tiles-4x4" : ByteProduct();
  const Coverage coverage = CheckLayers(10, draw);
  // With VNNI, tiles lose where their larger pack comes from memory.
  if (ByteProduct() != "vnni" || std::string(GetTuning()) != "tiny")
    ExpectReached(coverage, {"int8-" + kernel});
}

// With AMX, the taps of such layers are read from a padded copy of the input's lines.
TEST_P(QuantizedLayer, ChannelsInWholeRegisters) {
  CheckLayers(30, [](Random& random) {
    return Affordable(8'000'000, [&] {
      Layer layer{random.Int(1, 2),
                  random.Pick<dim_t>({1, 1, 2}),
                  random.Pick<dim_t>({64, 64, 128}),
                  random.Size(70),
                  {AnyWindow(random, 24), AnyWindow(random, 40)}};
      layer.windows[1].src += random.Pick({3, 10}) * layer.windows[1].stride;
      return layer;
    });
  });
}

// With products of bytes, rows of whole lanes are read in place.
TEST_P(QuantizedLayer, PointwiseInWholeLanes) {
  CheckLayers(40, [](Random& random) {
    return Layer{random.Int(1, 2),
                 random.Pick<dim_t>({1, 1, 3}),
                 4 * random.Int(1, 20),
                 random.Size(140),
                 {{random.Int(1, 7), 1}, {random.Int(1, 9), 1}}};
  });
}

TEST_P(QuantizedLayer, FullyConnected) {
  ExpectReached(CheckLayers(70, AnyProduct), {"int8-dots"});
}

TEST_P(QuantizedLayer, WithRanges) {
  const auto draw = [](Random& random) {
    return RangeCase(random, random.OneIn(2) ? AnyProduct(random) : AnyConvolution(random, false));
  };
  CheckCases(20, draw, {kFloat32});
}

TEST_P(QuantizedLayer, EmptyArrays) {
  CheckLayers(24, [](Random& random) {
    return random.Pick<Layer>({{0, 1, 3, 3, {{3, 3}, {3, 3}}},
                               {2, 1, 0, 5, {{4, 3}, {4, 3}}},
                               {2, 3, 1, 1, {{0, 2, 1, 1, 2, 2}}},
                               {1, 1, 40, 9, {{0, 3, 1, 1, 2, 2}, {5, 3}}},
                               {4, 1, 0, 5, {}},
                               {0, 1, 7, 5, {}}});
  });
}

// The int32 output for data and weights of one value each.
Values UniformSums(const Layer& layer, const NDArray& w, int data_type, double data) {
  Call call = layer.MakeCall("QuantizedConvolution", "QuantizedFullyConnected", true);
  call.attributes["out_type"] = "int32";
  return ValuesOf(
      Invoke(MakeAttrs(call.op, call.attributes), {},
             {ToArray(Tensor(layer.DataShape(), data), data_type), w,
              ToArray(Tensor({1}, 0.0), data_type), ToArray(Tensor({1}, 0.0), kInt8)})[0]);
}

void ExpectUniformSums(const Layer& layer, int data_type, double data, double weight) {
  const NDArray w = ToArray(Tensor(layer.WeightShape(), weight), kInt8);
  const double sum = RoundTo(kInt32, data * weight * static_cast<double>(layer.Depth()));
  EXPECT_EQ(UniformSums(layer, w, data_type, data), Values(layer.OutputShape().Size(), sum))
      << layer.DataShape() << " of " << data << " with weights of " << weight;
}

TEST_P(QuantizedLayer, ExtremeProductsDoNotSaturate) {
  const Layer four{1, 1, 4, 1, {}};
  EXPECT_EQ(UniformSums(four, ToArray(Tensor({1, 4}, 127.0), kInt8), kUint8, 255), Values{129540});
  const Window three{10, 3};
  // The tiles have to take these channels in chunks, which are as long as they may be.
  for (const Layer& layer :
       {Layer{7, 1, 300, 20, {}}, Layer{1, 1, 300, 20, {}}, Layer{1, 20, 1, 1, {three, three}},
        Layer{3, 1, 226, 32, {three, three}}, Layer{3, 1, 228, 32, {three, three}},
        Layer{1, 1, 3700, 16, {{4, 3}, {14, 3}}}}) {
    ExpectUniformSums(layer, kUint8, 255, 127);
    ExpectUniformSums(layer, kUint8, 255, -128);
    ExpectUniformSums(layer, kInt8, -128, -128);
  }
}

TEST_P(QuantizedLayer, SumsWrapAtThirtyTwoBits) {
  for (const dim_t rows : {1, 5}) ExpectUniformSums({rows, 1, 70'000, 2, {}}, kUint8, 255, 127);
}

// These signs take each point of the transformed tile and filter to its largest magnitude.
TEST_P(QuantizedLayer, TransformsFitTheirWords) {
  const Layer layer{4, 1, 32, 48, {{10, 3}, {10, 3}}};
  const auto pattern = [](const TShape& shape, Random& random) {
    Tensor tensor = Typed(kInt8, Tensor(shape, 0.0));
    const uint64_t down = random.Bits();
    const uint64_t across = random.Bits();
    for (dim_t i = 0; i < tensor.size(); ++i) {
      const dim_t channel = i / (shape[2] * shape[3]) % 32;
      const uint64_t sign =
          down >> (channel + i / shape[3] % shape[2]) ^ across >> (channel + i % shape[3]);
      tensor[i] = sign % 2 == 0 ? 127 : -128;
    }
    return tensor;
  };
  CheckCases(6,
             [&](Random& random) {
               Call call = layer.MakeCall("QuantizedConvolution", "", true);
               call.attributes["out_type"] = "int32";
               const Tensor zero = Scalar(kInt8, 0);
               call.inputs = {pattern(layer.DataShape(), random),
                              pattern(layer.WeightShape(), random), zero, zero};
               call.outputs = {Exactly(Sums(layer, call.inputs[0], 0, call.inputs[1], zero))};
               call.is_train = false;
               return Case{call};
             },
             {kFloat32});
}

TEST_P(QuantizedLayer, PacksAreNeverStale) {
  const Window three{14, 3};
  for (const Layer& layer : {Layer{6, 1, 4, 1, {}}, Layer{1, 1, 32, 32, {three, three}},
                             Layer{1, 8, 1, 1, {three, three}}}) {
    NDArray w = ToArray(Tensor(layer.WeightShape(), 1.0), kInt8);
    EXPECT_EQ(UniformSums(layer, w, kUint8, 1)[0], layer.Depth());
    const std::vector<int8_t> twos(layer.Depth(), 2);
    w.Slice(0, 1).SyncCopyFromCPU(twos.data(), twos.size());
    EXPECT_EQ(UniformSums(layer, w, kUint8, 1)[0], 2 * layer.Depth());
  }
}

TEST_P(QuantizedLayer, PacksHoldNoZeroPoint) {
  for (const Layer& layer : {Layer{6, 1, 4, 1, {}}, Layer{1, 8, 1, 1, {{9, 3}}}}) {
    Call call = layer.MakeCall("QuantizedConvolution", "QuantizedFullyConnected", true);
    call.attributes["out_type"] = "int32";
    const NDArray x = ToArray(Tensor(layer.DataShape(), 9.0), kUint8);
    const NDArray w = ToArray(Tensor(layer.WeightShape(), 5.0), kInt8);
    for (const double zero : {0.0, 1.0, 2.0, 0.0}) {
      const Arrays y =
          Invoke(MakeAttrs(call.op, call.attributes), {},
                 {x, w, ToArray(Tensor({1}, zero), kUint8), ToArray(Tensor({1}, zero), kInt8)});
      EXPECT_EQ(ValuesOf(y[0])[0], (9 - zero) * (5 - zero) * layer.Depth());
    }
  }
}

TEST(QuantizedLayerErrors, NameTheCause) {
  const auto array = [](const TShape& shape, int dtype, double value = 1) {
    return ToArray(Tensor(shape, value), dtype);
  };
  const Arrays valid = {array({2, 4}, kUint8), array({3, 4}, kInt8), array({3}, kFloat32),
                        array({1}, kUint8),    array({1}, kInt8),    array({1}, kFloat32),
                        array({3}, kFloat32),  array({1}, kFloat32), array({1}, kUint8)};
  const NDArray y = array({2, 3}, kUint8, 7);
  const auto run = [&](size_t input, const NDArray& replacement) {
    Arrays inputs = valid;
    inputs[input] = replacement;
    DNNLQuantizedFCForward(
        MakeAttrs("QuantizedFullyConnected", {{"num_hidden", "3"}, {"out_type", "uint8"}}), {},
        inputs, {kWriteTo}, {y});
  };
  EXPECT_ERROR(run(0, array({2, 4}, kFloat32)), "data", "int8 or uint8");
  EXPECT_ERROR(run(1, array({3, 5}, kInt8)), "weight", "must have shape");
  EXPECT_ERROR(run(2, array({3}, kInt8)), "bias", "int32 or float32");
  EXPECT_ERROR(run(2, array({3}, kFloat32, NAN)), "bias", "finite");
  EXPECT_ERROR(run(3, array({1}, kInt8)), "data_zero_point", "uint8");
  EXPECT_ERROR(run(5, array({3}, kFloat32)), "data_scale", "one element");
  EXPECT_ERROR(run(6, array({2}, kFloat32)), "weight_scale", "3 channels");
  EXPECT_ERROR(run(7, array({1}, kFloat32, 0)), "QuantizedFullyConnected", "output_scale",
               "finite");
  EXPECT_ERROR(run(8, array({1}, kInt8)), "output_zero_point", "must be uint8");
  EXPECT_EQ(ValuesOf(y), Values(6, 7));
  const auto parse = [](const char* out_type, const char* key, const char* value) {
    MakeAttrs("QuantizedFullyConnected",
              {{"num_hidden", "3"}, {"out_type", out_type}, {key, value}});
  };
  EXPECT_ERROR(parse("int32", "with_sum", "True"), "with_sum", "int32");
  EXPECT_ERROR(parse("uint8", "activation", "gelu"), "activation", "float32");
}

}  // namespace
}  // namespace dnnl_ops::test
