// Fourier transforms, their windows and filter banks, and the convolution of a stream.
#include <cmath>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

Size OneSize(const Lowering& l, size_t input, const char* name) {
  Require(l.Input(input)->size() == 1, "its ", name, " has shape ", l.Input(input)->shape,
          ", but must be one number");
  return l.program.SizesOf(l.Input(input))[0];
}

Values Dft(const Lowering& l) {
  DFTParam param;
  param.axis = l.Optional(2) != nullptr ? Narrowed(OneSize(l, 2, "axis").Pin(), "axis")
                                        : l.SmallInt("axis", l.opset < 20 ? 1 : -2);
  param.inverse = l.Flag("inverse");
  param.onesided = l.Flag("onesided");
  graph::ComputedAttributes computed;
  if (l.Optional(1) != nullptr) computed.push_back({"length", {OneSize(l, 1, "dft_length")}});
  return {l.Add("dft", {l.Input(0)}, param, computed)};
}

Values Stft(const Lowering& l) {
  Value* signal = l.Input(0);
  // PyTorch's exporter leaves out the last axis of a real signal.
  if (signal->rank() == 2) signal = l.Add("expand_dims", {signal}, ExpandDimParam{2});
  Require(signal->rank() == 3, "its signal ", signal->shape, " must be (batch, samples, 1 or 2)");
  const bool has_length = l.Optional(3) != nullptr;
  const Size length = has_length ? OneSize(l, 3, "frame_length") : signal->shape[1];
  Value* window = l.Optional(2);
  Require(length >= 0, "its frame_length is ", length);
  if (window == nullptr) window = l.program.BroadcastTo(l.Scalar(1, signal->dtype), {length});
  Require(!has_length || window->size() == length, "its window ", window->shape,
          " does not have the frame_length ", length);
  return {l.Add("stft", {signal, window}, STFTParam{1, l.Flag("onesided", true)},
                {{"frame_step", {OneSize(l, 1, "frame_step")}}})};
}

int OutputType(const Lowering& l) { return TypeFlagOfOnnx(l.Int("output_datatype", 1)); }

// The sum of factors[k] cos(2 pi k n / period).
Values CosineWindow(const Lowering& l, const std::vector<double>& factors) {
  const Size size = OneSize(l, 0, "size");
  Require(size >= 0, "its size is ", size);
  Value* period = l.program.ArrayOfSizes({}, {l.Flag("periodic", true) ? size : size - 1});
  Value* turns = l.Add("broadcast_div", {l.program.Cast(l.Positions(0, size), kFloat64), period});
  Value* sum = l.Scalar(factors[0], kFloat64);
  for (size_t k = 1; k < factors.size(); ++k) {
    Value* wave = l.Add("cos", {l.Scaled(turns, 2 * M_PI * static_cast<double>(k))});
    sum = l.Add("broadcast_add", {sum, l.Scaled(wave, factors[k])});
  }
  return {l.program.Cast(sum, OutputType(l))};
}

Values HammingWindow(const Lowering& l) {
  if (l.opset < 29) return CosineWindow(l, {25.0 / 46, -21.0 / 46});
  return CosineWindow(l, {l.Float("alpha", 0.54), -l.Float("beta", 0.46)});
}

// The corners of the triangles are whole bins, which ONNX's reference code finds in this way.
Values MelWeightMatrix(const Lowering& l) {
  constexpr dim_t kMostWeights = dim_t{1} << 24;
  const dim_t bands = OneSize(l, 0, "num_mel_bins").Pin(),
              length = OneSize(l, 1, "dft_length").Pin();
  const dim_t rate = OneSize(l, 2, "sample_rate").Pin(), bins = length / 2 + 1;
  Require(bands >= 1 && length >= 1 && rate >= 1 && bands <= kMostWeights / bins, "num_mel_bins ",
          bands, ", dft_length ", length, " and sample_rate ", rate,
          " must be positive, and give at most ", kMostWeights, " weights");
  const auto mel_of = [&](const char* name, size_t input) {
    const double hertz = l.FloatFrom(name, input).value_or(NAN);
    Require(hertz >= 0 && hertz < HUGE_VAL, "its ", name, " must be a frequency, not ", hertz);
    return std::log1p(hertz / 700);
  };
  const double low = mel_of("lower_edge_hertz", 3), high = mel_of("upper_edge_hertz", 4);
  const auto corner = [&](dim_t index) {
    const double mel =
        low + (high - low) / static_cast<double>(bands + 2) * static_cast<double>(index);
    const double bin =
        static_cast<double>(length + 1) * 700 * std::expm1(mel) / static_cast<double>(rate);
    Require(low <= high && bin < static_cast<double>(bins),
            "its edges must rise, and lie below half the sample_rate ", rate);
    return static_cast<dim_t>(bin);
  };
  std::vector<double> weights(bins * bands);
  for (dim_t band = 0; band < bands; ++band) {
    const dim_t left = corner(band), centre = corner(band + 1), right = corner(band + 2);
    for (dim_t bin = left; bin <= right; ++bin) {
      const dim_t foot = bin < centre ? left : right;
      weights[bin * bands + band] = bin == centre
                                        ? 1
                                        : static_cast<double>(std::abs(bin - foot)) /
                                              static_cast<double>(std::abs(centre - foot));
    }
  }
  return {l.program.Numbers({bins, bands}, weights, OutputType(l))};
}

Values CausalConvWithState(const Lowering& l) {
  Value* x = l.Input(0);
  const TShape weight = l.Input(1)->shape.Pin();
  Require(x->rank() == 3 && weight.ndim() == 3 && weight[2] >= 1, "its input ", x->shape,
          " and weight ", weight, " must be (batch, channels, length) and (channels, 1, taps)");
  const int dilation = l.SmallInt("dilation", 1);
  Require(dilation >= 1, "its dilation must be at least 1, not ", dilation);
  const SizeList state_shape{x->shape[0], x->shape[1], Size(weight[2] - 1) * dilation};
  Value* past = l.Optional(3) != nullptr
                    ? l.Input(3)
                    : l.program.BroadcastTo(l.Scalar(0, x->dtype), state_shape);
  Require(past->shape == state_shape, "its past_state ", past->shape, " must have the shape ",
          state_shape);
  if (x->shape[2] == 0) return {x, past};

  Value* stream = l.Concat({past, x}, 2);
  ConvolutionParam param;
  param.kernel = {weight[2]};
  param.dilate = {dim_t{dilation}};
  param.num_filter = param.num_group = Narrowed(weight[0], "number of channels");
  param.no_bias = l.Optional(2) == nullptr;
  Values arguments{l.Widened(stream), l.Widened(l.Input(1))};
  if (!param.no_bias) arguments.push_back(l.Widened(l.Input(2)));
  Value* y = l.Add("Convolution", arguments, param);
  if (l.Text("activation", "none") != "none") y = l.Add("silu", {y});
  return {l.program.Cast(y, x->dtype),
          l.Add("slice_axis", {stream}, SliceAxisParam{2, 0, std::nullopt, true},
                {{"begin", {x->shape[2]}}})};
}

}  // namespace

LoweringRules SignalRules() {
  using L = const Lowering&;
  return {
      {"BlackmanWindow", 1, "output_datatype=type periodic",
       [](L l) {
         return CosineWindow(l, {0.42, -0.5, 0.08});
       }},
      {"CausalConvWithState", 4, "activation=none|silu|swish dilation", CausalConvWithState},
      {"DFT", 3, "axis inverse onesided", Dft},
      {"HammingWindow", 1, "alpha beta output_datatype=type periodic", HammingWindow},
      {"HannWindow", 1, "output_datatype=type periodic",
       [](L l) {
         return CosineWindow(l, {0.5, -0.5});
       }},
      {"MelWeightMatrix", 5, "output_datatype=type", MelWeightMatrix},
      {"STFT", 4, "onesided", Stft},
  };
}

}  // namespace dnnl_ops::io::onnx
