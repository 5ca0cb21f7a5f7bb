// Convolution and FullyConnected on 8-bit data, in both forms.
#include <array>

#include "dnnl_ops/ops/quantization.h"
#include "harness/throws.h"
#include "operators/quantization/quantized_values.h"

namespace dnnl_ops::test {
namespace {

struct Window {
  dim_t src = 1, taps = 1, stride = 1, dilation = 1, pad = 0, pad_end = 0;

  dim_t dst() const { return (src + pad + pad_end - dilation * (taps - 1) - 1) / stride + 1; }
};

// Without windows it is a FullyConnected. Channels are those of one group.
struct Layer {
  dim_t batch = 1, groups = 1, channels = 1, filters = 1;
  std::vector<Window> windows;

  template <typename Field>
  TShape Tuple(Field field, TShape leading = {}) const {
    for (const Window& window : windows) leading.push_back(std::invoke(field, window));
    return leading;
  }
  TShape DataShape() const { return Tuple(&Window::src, {batch, groups * channels}); }
  TShape WeightShape() const { return Tuple(&Window::taps, {groups * filters, channels}); }
  TShape OutputShape() const { return Tuple(&Window::dst, {batch, groups * filters}); }
  dim_t Pixels() const { return Tuple(&Window::dst).Size(); }
  dim_t Depth() const { return channels * Tuple(&Window::taps).Size(); }

  Call MakeCall(const char* convolution, const char* product, bool no_bias) const {
    if (windows.empty()) {
      return {product,
              {{"num_hidden", Text(filters)}, {"no_bias", Flag(no_bias)}},
              DNNLQuantizedFCForward,
              {},
              {}};
    }
    return {convolution,
            {{"kernel", Text(Tuple(&Window::taps))},
             {"stride", Text(Tuple(&Window::stride))},
             {"dilate", Text(Tuple(&Window::dilation))},
             {"pad", Text(Tuple(&Window::pad))},
             {"pad_end", Text(Tuple(&Window::pad_end))},
             {"num_filter", Text(groups * filters)},
             {"num_group", Text(groups)},
             {"no_bias", Flag(no_bias)}},
            DNNLQuantizedConvolutionForward,
            {},
            {}};
  }
};

// The source pixel under a tap of an output pixel, or -1 in the padding.
dim_t SourcePixel(const Layer& layer, dim_t pixel, dim_t tap) {
  dim_t source = 0;
  dim_t step = 1;
  for (auto window = layer.windows.rbegin(); window != layer.windows.rend(); ++window) {
    const dim_t at = pixel % window->dst() * window->stride +
                     tap % window->taps * window->dilation - window->pad;
    if (at < 0 || at >= window->src) return -1;
    source += at * step;
    step *= window->src;
    pixel /= window->dst();
    tap /= window->taps;
  }
  return source;
}

Tensor Sums(const Layer& layer, const Tensor& x, double x_zero, const Tensor& w,
            const Tensor& w_zero) {
  Tensor sums = Typed(kInt32, Tensor(layer.OutputShape(), 0.0));
  const dim_t taps = layer.Tuple(&Window::taps).Size();
  const dim_t sources = layer.Tuple(&Window::src).Size();
  const dim_t pixels = layer.Pixels();
  for (dim_t pair = 0; pair < pixels * taps; ++pair) {
    const dim_t source = SourcePixel(layer, pair / taps, pair % taps);
    for (dim_t group = 0; source >= 0 && group < layer.batch * layer.groups; ++group) {
      const double* data = x.values.data() + group * layer.channels * sources + source;
      for (dim_t f = 0; f < layer.filters; ++f) {
        const dim_t filter = group % layer.groups * layer.filters + f;
        const double* weights = w.values.data() + filter * layer.channels * taps + pair % taps;
        const double zero = At(w_zero, filter);
        double sum = 0;
        for (dim_t c = 0; c < layer.channels; ++c) {
          sum += (data[c * sources] - x_zero) * (weights[c * taps] - zero);
        }
        sums[(group * layer.filters + f) * pixels + pair / taps] += sum;
      }
    }
  }
  return sums;
}

Tensor ChannelsLast(const Tensor& tensor) {
  TShape order{0};
  for (int axis = 2; axis < tensor.shape.ndim(); ++axis) order.push_back(axis);
  order.push_back(1);
  Tensor moved = Typed(tensor.dtype, Tensor(Permute(tensor.shape, order), 0.0));
  dim_t at = 0;
  for (const dim_t offset : Offsets(moved.shape, Permute(PlainStrides(tensor.shape), order))) {
    moved[at++] = tensor[offset];
  }
  return moved;
}

// Gives the arrays other axes, with the attribute that says so.
void Rearrange(Random& random, const Layer& layer, Call& call) {
  Tensor& x = call.inputs[0];
  Tensor& y = call.outputs[0].tensor;
  if (!layer.windows.empty()) {
    call.attributes["layout"] = std::array{"NWC", "NHWC", "NDHWC"}[layer.windows.size() - 1];
    for (Tensor* tensor : {&x, &call.inputs[1], &y}) *tensor = ChannelsLast(*tensor);
  } else if (random.OneIn(2)) {
    x.shape = {layer.batch, 1, layer.channels};
  } else {
    call.attributes["flatten"] = Flag(false);
    x.shape = {1, layer.batch, layer.channels};
    y.shape = {1, layer.batch, layer.filters};
  }
}

// Moves most elements to the end of their type's range that is far from the zero point.
void PushFromZero(Random& random, const Tensor& zero, Tensor& tensor) {
  const double middle = tensor.dtype == kInt8 ? 0 : 128;
  const dim_t run = tensor.size() / zero.size();
  for (dim_t i = 0; i < tensor.size(); ++i) {
    if (!random.OneIn(16)) tensor[i] = zero[i / run] < middle ? middle + 127 : middle - 128;
  }
}

Case LinearCase(Random& random, const Layer& layer) {
  constexpr dim_t kLongDepth = 100'000;
  const bool is_long = layer.Depth() >= kLongDepth;
  const dim_t filters = layer.groups * layer.filters;
  Tensor x = Integers(random, random.Pick({kUint8, kInt8}), layer.DataShape());
  Tensor w = Integers(random, random.Pick({kInt8, kInt8, kUint8}), layer.WeightShape());
  const Tensor x_zero = Integers(random, x.dtype, OneOrEach(random, 1));
  const Tensor w_zero = random.OneIn(3) ? Integers(random, w.dtype, OneOrEach(random, filters))
                                        : Scalar(w.dtype, w.dtype == kInt8 ? 0 : 128);
  if (is_long) {
    PushFromZero(random, x_zero, x);
    PushFromZero(random, w_zero, w);
  }
  const int dtype = is_long ? random.Pick({kFloat32, kInt8, kUint8})
                            : random.Pick({kInt32, kInt32, kFloat32, kInt8, kUint8, kUint8});
  const bool to_bytes = dtype == kInt8 || dtype == kUint8;
  const bool no_bias = random.OneIn(4);
  const bool real_bias = dtype != kInt32 && random.OneIn(2);
  Tensor bias = Scalar(kInt32, 0);
  if (!no_bias) {
    bias =
        real_bias ? Typed(kFloat32, random.Normal({filters})) : Integers(random, kInt32, {filters});
    for (double& value : bias.values) value = real_bias ? value : std::trunc(value / 64);
  }
  const double deviation =
      is_long ? 2e4 * static_cast<double>(layer.Depth()) : 8000 * std::sqrt(layer.Depth() + 1);
  const Tensor x_scale = Scales(random, kFloat32, {1}, 0.03);
  const Tensor w_scale = Scales(random, kFloat32, OneOrEach(random, filters), 30 / deviation);
  Tensor y_scale =
      to_bytes ? Scales(random, kFloat32, {}, random.OneIn(8) ? 1e-10 : 0.02) : Scalar(kFloat32, 1);
  if (to_bytes && random.OneIn(3)) y_scale[0] = -y_scale[0];
  const Tensor y_zero = Integers(random, dtype, {1});
  const bool relu = random.OneIn(3);

  Tensor y = Typed(dtype, Sums(layer, x, x_zero[0], w, w_zero));
  const dim_t pixels = layer.Pixels();
  for (dim_t i = 0; i < y.size(); ++i) {
    const dim_t c = i / pixels % filters;
    if (!real_bias) y[i] += At(bias, c);
    if (dtype != kInt32) {
      y[i] = Single(Single(y[i]) * Single(Single(x_scale[0] * At(w_scale, c)) / y_scale[0]));
    }
    if (real_bias) y[i] = Single(y[i] + Single(At(bias, c) / y_scale[0]));
    if (relu) y[i] = y_scale[0] > 0 ? std::max(0.0, y[i]) : std::min(0.0, y[i]);
    if (to_bytes) y[i] = Saturated(dtype, std::nearbyint(y[i]) + y_zero[0]);
  }
  Call call = layer.MakeCall("QuantizedConvolution", "QuantizedFullyConnected", no_bias);
  call.attributes.insert({{"out_type", TypeName(dtype)}, {"with_relu", Flag(relu)}});
  call.inputs = {x, w, bias, x_zero, w_zero, x_scale, w_scale, y_scale, y_zero};
  call.inputs.resize(to_bytes ? 9 : dtype == kFloat32 ? 7 : 5);
  if (no_bias) call.inputs.erase(call.inputs.begin() + 2);
  call.outputs = {Exactly(y)};
  if (random.OneIn(5)) Rearrange(random, layer, call);
  return {call};
}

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

Window AnyWindow(Random& random, dim_t most_size) {
  Window window{random.Size(most_size), random.Pick<dim_t>({1, 2, 3, 3, 4, 5, 7}),
                random.Pick<dim_t>({1, 1, 1, 2, 2, 3, 4}), random.Pick<dim_t>({1, 1, 1, 2, 3})};
  window.pad = random.Pick<dim_t>({0, window.taps / 2, random.Int(0, window.taps + 1)});
  window.pad_end = random.OneIn(3) ? random.Int(0, 3) : window.pad;
  const dim_t reach = window.dilation * (window.taps - 1) + 1;
  window.src = std::max(window.src, reach - window.pad - window.pad_end);
  return window;
}

// Draws layers until one has few enough products.
template <typename Draw>
Layer Affordable(dim_t most_products, const Draw& draw) {
  for (;;) {
    Layer layer = draw();
    const auto outputs = static_cast<dim_t>(layer.OutputShape().Size());
    const auto inputs = static_cast<dim_t>(layer.DataShape().Size());
    if (outputs * layer.Depth() <= most_products && outputs + inputs <= 60'000) return layer;
  }
}

Layer AnyConvolution(Random& random, bool depthwise) {
  const dim_t rank = random.Pick({1, 2, 2, 2, 3});
  return Affordable(1'500'000, [&] {
    Layer layer{
        random.Int(1, 3), random.Pick<dim_t>({1, 1, 2, 5}), random.Size(70), random.Size(90), {}};
    if (depthwise) layer = {layer.batch, 1 + random.Size(140), 1, 1, {}};
    for (dim_t i = 0; i < rank; ++i)
      layer.windows.push_back(AnyWindow(random, i + 1 < rank ? 20 : 70));
    return layer;
  });
}

Layer NarrowGroups(Random& random) {
  return Affordable(1'000'000, [&] {
    const dim_t channels = random.Pick({1, 2, 3, 4, 4, 8, 8});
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

Layer AnyProduct(Random& random) {
  const dim_t rows = random.OneIn(3) ? random.Int(1, 5) : random.Size(200);
  return Affordable(3'000'000, [&] {
    return Layer{rows, 1, random.Size(1100), random.Size(300), {}};
  });
}

Coverage CheckLayers(int count, const std::function<Layer(Random&)>& draw) {
  return CheckCases(count, [&](Random& random) { return LinearCase(random, draw(random)); },
                    {kFloat32});
}

SUITE_ON_EACH_ISA(QuantizedLayer);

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
  ExpectReached(CheckLayers(40, NarrowGroups), {"int8-depthwise"});
}

TEST_P(QuantizedLayer, ThreeByThree) {
  const Coverage coverage = CheckLayers(40, ThreeByThree);
  if (HasAmx()) return ExpectReached(coverage, {"int8-amx"});
  if (!coverage.Ran("int8-vnni")) ExpectReached(coverage, {"int8-tiles-2x2", "int8-tiles-4x4"});
}

// Large enough that tiles beat VNNI's bytes too, though not AMX.
TEST_P(QuantizedLayer, WideThreeByThree) {
  const auto draw = [](Random& random) {
    return Layer{1,
                 1,
                 random.OneIn(3) ? random.Int(228, 240) : random.Int(64, 90),
                 random.Int(60, 80),
                 {{random.Pick({15, 16}), 3, 1, 1, 1, 1}, {random.Pick({12, 16}), 3, 1, 1, 1, 1}}};
  };
  ExpectReached(CheckLayers(10, draw), {HasAmx() ? "int8-amx" : "int8-tiles-4x4"});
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

// With VNNI, rows of whole lanes are read in place.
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
}

}  // namespace
}  // namespace dnnl_ops::test
