#include "operators/quantization/quantized_layer_case.h"

#include <array>

#include "operators/fusion_case.h"

namespace dnnl_ops::test::quantized {
namespace {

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
void Rearrange(Random& random, const Layer& layer, Call& call, Tensor* sum) {
  Tensor& x = call.inputs[0];
  Tensor& y = call.outputs[0].tensor;
  if (!layer.windows.empty()) {
    call.attributes["layout"] = std::array{"NWC", "NHWC", "NDHWC"}[layer.windows.size() - 1];
    for (Tensor* tensor : {&x, &call.inputs[1], &y}) *tensor = ChannelsLast(*tensor);
    if (sum != nullptr) *sum = ChannelsLast(*sum);
  } else if (random.OneIn(2)) {
    x.shape = {layer.batch, 1, layer.channels};
  } else {
    call.attributes["flatten"] = Flag(false);
    x.shape = {1, layer.batch, layer.channels};
    y.shape = {1, layer.batch, layer.filters};
    if (sum != nullptr) sum->shape = y.shape;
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

// Makes `y` the byte sum of itself and a new last input, in a new form.
void AddBytes(Random& random, bool relu, Call& call, Tensor& y) {
  const ByteForm product(call.inputs.end()[-2], call.inputs.back());
  const ByteForm other(random, y.dtype, std::abs(product.scale[0]));
  const ByteForm output(random, y.dtype, 2 * std::abs(product.scale[0]));
  const Tensor sum = Integers(random, y.dtype, y.shape);
  for (dim_t i = 0; i < y.size(); ++i)
    y[i] = output.Rounded(product.StepsOf(y[i], output) + other.StepsOf(sum[i], output), relu);
  call.inputs.resize(call.inputs.size() - 2);
  call.inputs.insert(call.inputs.end(), {output.scale, output.zero, sum, other.scale, other.zero,
                                         product.scale, product.zero});
}

// The harness seldom draws an output that is exactly the sum and needs no reorder.
void ExpectRightOverSum(const Call& call, size_t sum) {
  Arrays inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(ToArray(input, input.dtype));
  const Tensor& given = call.inputs[sum];
  if (call.attributes.count("kernel") > 0 && call.attributes.count("layout") == 0)
    inputs[sum] = ToArray(given, Layout::ChannelsLast(given.shape), given.dtype);
  Invoke(MakeAttrs(call.op, call.attributes), {}, inputs, {kWriteInplace}, {inputs[sum]});
  EXPECT_EQ(Mismatch(ValuesOf(inputs[sum]), call.outputs[0], given.dtype, Algorithm::kTextbook), "")
      << "over the sum, in " << Describe(call);
}

}  // namespace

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

Case LinearCase(Random& random, const Layer& layer, double weight_deviation) {
  constexpr dim_t kLongDepth = 100'000;
  const bool is_long = layer.Depth() >= kLongDepth;
  const dim_t filters = layer.groups * layer.filters;
  Tensor x = Integers(random, random.Pick({kUint8, kInt8}), layer.DataShape());
  Tensor w = Integers(random, random.Pick({kInt8, kInt8, kUint8}), layer.WeightShape());
  if (weight_deviation > 0) {
    w.values = random.Normal(w.shape).values;
    for (double& value : w.values)
      value =
          Saturated(w.dtype, std::round(value * weight_deviation) + (w.dtype == kInt8 ? 0 : 128));
  }
  Tensor x_zero = Integers(random, x.dtype, OneOrEach(random, 1));
  // As after a relu, where kernels may leave the padding out.
  if (random.OneIn(3)) x_zero[0] = static_cast<double>(Lowest(x.dtype));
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
  const bool with_sum = dtype != kInt32 && random.OneIn(3);

  Tensor y = Typed(dtype, Sums(layer, x, x_zero[0], w, w_zero));
  const dim_t pixels = layer.Pixels();
  for (dim_t i = 0; i < y.size(); ++i) {
    const dim_t c = i / pixels % filters;
    if (!real_bias) y[i] += At(bias, c);
    if (dtype != kInt32) {
      y[i] = Single(Single(y[i]) * Single(Single(x_scale[0] * At(w_scale, c)) / y_scale[0]));
    }
    if (real_bias) y[i] = Single(y[i] + Single(At(bias, c) / y_scale[0]));
    if (to_bytes) y[i] = ByteForm(y_scale, y_zero).Rounded(y[i], relu && !with_sum);
  }
  Call call = layer.MakeCall("QuantizedConvolution", "QuantizedFullyConnected", no_bias);
  call.attributes.insert({{"out_type", TypeName(dtype)}, {"with_relu", Flag(relu)}});
  call.inputs = {x, w, bias, x_zero, w_zero, x_scale, w_scale, y_scale, y_zero};
  call.inputs.resize(to_bytes ? 9 : dtype == kFloat32 ? 7 : 5);
  if (no_bias) call.inputs.erase(call.inputs.begin() + 2);
  if (with_sum) call.attributes["with_sum"] = Flag(true);
  const size_t sum = call.inputs.size();
  if (with_sum && to_bytes) AddBytes(random, relu, call, y);
  if (with_sum && !to_bytes) call.inputs.push_back(Typed(kFloat32, random.Normal(y.shape)));
  for (dim_t i = 0; !to_bytes && i < y.size(); ++i) {
    if (with_sum) y[i] = Single(y[i] + Single(call.inputs[sum][i]));
    if (relu) y[i] = std::max(0.0, y[i]);
  }
  call.outputs = {Exactly(y)};
  if (dtype == kFloat32 && !relu && random.OneIn(2)) {
    const auto activation = DrawActivation(random, &call.attributes);
    for (double& value : y.values) value = activation(value);
    call.outputs = {{y, 1, 1}};
  }
  if (random.OneIn(5)) Rearrange(random, layer, call, with_sum ? &call.inputs[sum] : nullptr);
  if (with_sum) ExpectRightOverSum(call, sum);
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

Layer AnyProduct(Random& random) {
  const dim_t rows = random.OneIn(3) ? random.Int(1, 5) : random.Size(200);
  return Affordable(3'000'000, [&] {
    return Layer{rows, 1, random.Size(1100), random.Size(300), {}};
  });
}

}  // namespace dnnl_ops::test::quantized
