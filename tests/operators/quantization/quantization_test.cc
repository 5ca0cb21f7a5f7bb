// Quantize, dequantize and requantize, in both forms.
#include "dnnl_ops/ops/quantization.h"

#include <algorithm>

#include "harness/throws.h"
#include "operators/quantization/quantized_values.h"

namespace dnnl_ops::test {
namespace {

const Types kRealTypes = {kFloat32, kBfloat16, kFloat32, kFloat16};

// An array's shape, and the axis that its scales may run along.
struct Channels {
  explicit Channels(Random& random)
      : shape(random.Shape(static_cast<int>(random.Int(1, 5)), 60'000)),
        axis(static_cast<int>(random.Int(0, shape.ndim() - 1))),
        per_channel(!random.OneIn(3)) {
    if (random.OneIn(25)) shape[(axis + 1) % shape.ndim()] = 0;
    attributes["axis"] = Text(random.OneIn(2) ? axis : axis - shape.ndim());
  }

  TShape ParameterShape(Random& random) const {
    return OneOrEach(random, per_channel ? shape[axis] : 1);
  }
  // The tensor of result(index, channel).
  template <typename Result>
  Expected Map(int dtype, const Result& result) const {
    Tensor output = Typed(dtype, Tensor(shape, 0.0));
    const auto inner = static_cast<dim_t>(shape.ProdShape(axis + 1, shape.ndim()));
    for (dim_t i = 0; i < output.size(); ++i) output[i] = result(i, i / inner % shape[axis]);
    return Exactly(output);
  }

  TShape shape;
  int axis;
  bool per_channel;
  Attributes attributes;
};

double ToEven(int dtype, double value, double zero) {
  return std::isnan(value) ? zero : Saturated(dtype, std::nearbyint(value) + zero);
}

Case QuantizeCase(Random& random) {
  Channels channels(random);
  Tensor x = random.Normal(channels.shape);
  if (x.size() > 0 && random.OneIn(3)) random.Poison(&x);
  const int dtype = random.Pick({kInt8, kUint8});
  const Tensor scale = Scales(random, random.Pick<int>({kFloat32, random.dtype()}),
                              channels.ParameterShape(random), 0.02);
  const bool has_zero = !random.OneIn(4);
  const Tensor zero =
      has_zero ? Integers(random, dtype, channels.ParameterShape(random)) : Scalar(dtype, 0);
  const bool reciprocal = random.OneIn(3);
  channels.attributes["use_reciprocal"] = Flag(reciprocal);
  if ((!has_zero && dtype == kInt8) || random.OneIn(2)) {
    channels.attributes["out_type"] = TypeName(dtype);
  }
  Call call{"QuantizeLinear", channels.attributes, DNNLQuantizeForward, {x, scale, zero}, {}};
  if (!has_zero) call.inputs.pop_back();
  call.outputs = {channels.Map(dtype, [&](dim_t i, dim_t c) {
    const double steps = reciprocal ? x[i] * Single(1 / At(scale, c)) : x[i] / At(scale, c);
    return ToEven(dtype, Single(steps), At(zero, c));
  })};
  return {call};
}

// Cases leave these out, because the Bochs emulator's vcvtps2ph rounds them away from zero.
bool IsFloat16Tie(double value) {
  return RoundTo(kFloat16, value * (1 + 0x1p-22)) != RoundTo(kFloat16, value * (1 - 0x1p-22));
}

Case DequantizeCase(Random& random) {
  Channels channels(random);
  Tensor q = Integers(random, random.Pick({kInt8, kUint8, kInt32}), channels.shape);
  const Tensor scale = Scales(random, random.Pick<int>({kFloat32, random.dtype()}),
                              channels.ParameterShape(random), 0.001);
  const bool has_zero = !random.OneIn(4);
  const Tensor zero =
      has_zero ? Integers(random, q.dtype, channels.ParameterShape(random)) : Scalar(q.dtype, 0);
  if (scale.dtype != random.dtype()) channels.attributes["out_type"] = TypeName(random.dtype());
  const Expected x = channels.Map(kCaseType, [&](dim_t i, dim_t c) {
    const double real = Single((q[i] - At(zero, c)) * At(scale, c));
    if (random.dtype() != kFloat16 || !IsFloat16Tie(real)) return RoundTo(random.dtype(), real);
    q[i] = At(zero, c);
    return 0.0;
  });
  Call call{"DequantizeLinear", channels.attributes, DNNLDequantizeForward, {q, scale, zero}, {x}};
  if (!has_zero) call.inputs.pop_back();
  return {call};
}

Case RequantizeCase(Random& random) {
  const Channels channels(random);
  const Tensor q = Integers(random, random.Pick({kInt8, kUint8, kInt32}), channels.shape);
  const int dtype = random.Pick({kInt8, kUint8});
  const Tensor scale =
      Scales(random, kFloat32, channels.ParameterShape(random), 8.0 / Highest(q.dtype));
  const Tensor zero = Integers(random, q.dtype, channels.ParameterShape(random));
  const Tensor to_scale = Scales(random, random.dtype(), channels.ParameterShape(random), 0.1);
  const Tensor to_zero = Integers(random, dtype, channels.ParameterShape(random));
  const Expected y = channels.Map(dtype, [&](dim_t i, dim_t c) {
    const double steps = (q[i] - At(zero, c)) * Single(At(scale, c) / At(to_scale, c));
    return ToEven(dtype, Single(steps), At(to_zero, c));
  });
  return {{"RequantizeLinear",
           channels.attributes,
           DNNLRequantizeForward,
           {q, scale, zero, to_scale, to_zero},
           {y}}};
}

Case DynamicCase(Random& random) {
  Tensor x = random.Normal(Channels(random).shape);
  // Of one sign, all 0, or with NaN or an infinity.
  const int kind = static_cast<int>(random.Int(0, 7));
  for (double& value : x.values)
    value = kind == 0 ? std::abs(value) : kind == 1 ? -std::abs(value) : kind == 2 ? 0 : value;
  if (kind == 3 && x.size() > 0)
    x[random.Int(0, x.size() - 1)] = random.Pick<double>({NAN, NAN, INFINITY, -INFINITY});
  double low = 0;
  double high = 0;
  for (const double value : x.values) {
    low = std::min(low, value);
    high = std::isnan(value) ? value : std::max(high, value);
  }
  const double scale = high == low ? 1 : Single(Single(high - low) / 255);
  const double zero = ToEven(kUint8, Single(-low / scale), 0);
  Tensor q = Typed(kUint8, x);
  for (double& value : q.values) value = ToEven(kUint8, Single(value / scale), zero);
  return {
      {"DynamicQuantizeLinear",
       {},
       DNNLDynamicQuantizeForward,
       {x},
       {Exactly(q), Exactly(Typed(kFloat32, {{}, scale})), Exactly(Typed(kUint8, {{}, zero}))}}};
}

Expected Bound(double value) { return Exactly(Scalar(kFloat32, value)); }

double AwayFromZero(int dtype, double value) {
  if (std::isnan(value)) return 0;
  const double rounded = std::trunc(Single(value + std::copysign(0.5, value)));
  return std::max(-127.0, Saturated(dtype, rounded));
}

// The attributes of a conversion to a range, which is that of `real` unless it is calibrated.
struct Calibration {
  Calibration(Random& random, const Values& real) {
    const bool calibrated = random.OneIn(2);
    if (calibrated) {
      min = random.Pick({-3.0, -0.75, 0.0, 0.25});
      max = random.Pick({0.5, 2.0, 3.96875});
      attributes = {{"min_calib_range", Text(min)}, {"max_calib_range", Text(max)}};
    } else if (!real.empty()) {
      min = *std::min_element(real.begin(), real.end());
      max = *std::max_element(real.begin(), real.end());
    }
    const std::string type = attributes["out_type"] = random.Pick({"int8", "uint8", "auto"});
    dtype = type == "uint8" || (type == "auto" && calibrated && min >= 0) ? kUint8 : kInt8;
  }
  double Magnitude() const { return std::max(std::abs(min), std::abs(max)); }

  Attributes attributes;
  double min = 0;
  double max = 0;
  int dtype;
};

Case QuantizeRangeCase(Random& random) {
  const Channels channels(random);
  const Tensor x = random.Normal(channels.shape);
  const Calibration range(random, x.values);
  const bool symmetric = range.dtype == kInt8;
  const double max = symmetric ? range.Magnitude() : range.max;
  const double min = symmetric ? -max : range.min;
  const double scale = Single(symmetric ? 127 / max : 255 / Single(max - min));
  const Expected q = channels.Map(range.dtype, [&](dim_t i, dim_t) {
    return AwayFromZero(range.dtype, Single(Single(x[i] - (symmetric ? 0 : min)) * scale));
  });
  return {{"_contrib_quantize_v2",
           range.attributes,
           DNNLQuantizeForward,
           {x},
           {q, Bound(min), Bound(max)}}};
}

Case DequantizeRangeCase(Random& random) {
  const Channels channels(random);
  const Tensor q = Integers(random, random.Pick({kInt8, kUint8, kInt32}), channels.shape);
  const double widen = q.dtype == kInt32 ? 2048 : 1;
  const double min = widen * random.Pick({-5.0, -1.0, 0.0});
  const double max = widen * random.Pick({0.5, 3.0});
  Expected x = channels.Map(kCaseType, [&](dim_t i, dim_t) {
    if (q.dtype == kUint8) return q[i] * (max - min) / 255 + min;
    return q[i] * std::max(-min, max) / (q.dtype == kInt8 ? 127 : INT32_MAX);
  });
  x.terms = 1;
  x.magnitude = q.dtype == kUint8 ? -min : 0;
  return {{"_contrib_dequantize",
           {{"out_type", TypeName(random.dtype())}},
           DNNLDequantizeForward,
           {q, Scalar(kFloat32, min), Scalar(kFloat32, max)},
           {x}}};
}

Case RequantizeRangeCase(Random& random) {
  const Channels channels(random);
  const Tensor q = Integers(random, kInt32, channels.shape);
  const auto most = static_cast<double>(random.Int(1000, 9000));
  Values real = q.values;
  for (double& value : real) value = Single(value * (most / Single(INT32_MAX)));
  const Calibration range(random, real);
  const double scale = Single(Highest(range.dtype) / range.Magnitude());
  const Expected y = channels.Map(range.dtype, [&](dim_t i, dim_t) {
    return AwayFromZero(range.dtype, Single(real[i] * scale));
  });
  return {{"_contrib_requantize",
           range.attributes,
           DNNLRequantizeForward,
           {q, Scalar(kFloat32, -most), Scalar(kFloat32, most / 2)},
           {y, Bound(range.dtype == kInt8 ? -range.Magnitude() : 0), Bound(range.Magnitude())}}};
}

SUITE_ON_EACH_ISA(Quantization);

TEST_P(Quantization, Quantize) { ExpectReached(CheckCases(60, QuantizeCase, kRealTypes)); }
TEST_P(Quantization, DynamicQuantize) { ExpectReached(CheckCases(40, DynamicCase, kRealTypes)); }

TEST_P(Quantization, Dequantize) { CheckCases(50, DequantizeCase, kRealTypes); }
TEST_P(Quantization, Requantize) { CheckCases(50, RequantizeCase, kRealTypes); }
TEST_P(Quantization, QuantizeToARange) { CheckCases(40, QuantizeRangeCase, kRealTypes); }
TEST_P(Quantization, DequantizeFromARange) { CheckCases(24, DequantizeRangeCase, kRealTypes); }
TEST_P(Quantization, RequantizeToARange) { CheckCases(30, RequantizeRangeCase, {kFloat32}); }

Tensor Vector(int dtype, const Values& values) {
  return Typed(dtype, Tensor({static_cast<dim_t>(values.size())}, values));
}

TEST_P(Quantization, TiesGoToEvenBeforeTheZeroPointIsAdded) {
  CheckCall({"QuantizeLinear",
             {},
             DNNLQuantizeForward,
             {Vector(kFloat32, {1, 3, 5, -1, -3, 1e30, -1e30, INFINITY, NAN}), Scalar(kFloat32, 2),
              Scalar(kInt8, 1)},
             {Exactly(Vector(kInt8, {1, 3, 3, 1, -1, 127, -128, 127, 1}))}},
            4);
}

TEST_P(Quantization, RangesRoundAwayFromZeroAndLeaveOutNan) {
  CheckCall({"_contrib_quantize_v2",
             {},
             DNNLQuantizeForward,
             {Vector(kFloat32, {NAN, 0.5, 1.5, 2.5, -0.5, -2.5, -127})},
             {Exactly(Vector(kInt8, {0, 1, 2, 3, -1, -3, -127})), Bound(-127), Bound(127)}},
            4);
  CheckCall({"_contrib_quantize_v2",
             {},
             DNNLQuantizeForward,
             {Vector(kFloat32, {0, 0})},
             {Exactly(Vector(kInt8, {0, 0})), Bound(0), Bound(0)}},
            4);
}

TEST_P(Quantization, QuantizedDataPassesThrough) {
  const Tensor q = Vector(kUint8, {1, 200});
  CheckCall(
      {"_contrib_quantize_v2", {}, DNNLQuantizeForward, {q}, {Exactly(q), Bound(0), Bound(255)}});
}

TEST_P(Quantization, RequantizesAsMxnetDoes) {
  const std::vector<Tensor> inputs = {Vector(kInt32, {-1000, 0, 250, 500, 2000}),
                                      Scalar(kFloat32, -0x1p31), Scalar(kFloat32, 0x1p31)};
  CheckCall({"_contrib_requantize",
             {},
             DNNLRequantizeForward,
             inputs,
             {Exactly(Vector(kInt8, {-64, 0, 16, 32, 127})), Bound(-2000), Bound(2000)}},
            4);
  CheckCall({"_contrib_requantize",
             {{"out_type", "uint8"}, {"min_calib_range", "0"}, {"max_calib_range", "1000"}},
             DNNLRequantizeForward,
             inputs,
             {Exactly(Vector(kUint8, {0, 0, 64, 128, 255})), Bound(0), Bound(1000)}},
            4);
}

TEST(QuantizationLayout, IsInherited) {
  const NDArray x = ToArray(Tensor({2, 5, 3, 3}, 1.0), Layout::ChannelsLast({2, 5, 3, 3}));
  const NDArray q = Invoke(MakeAttrs("QuantizeLinear", {}), {}, {x, ToArray(Tensor({5}, 0.5))})[0];
  EXPECT_EQ(q.layout(), x.layout());
}

TEST(QuantizationErrors, NameTheCause) {
  const NDArray x(TShape{2, 3});
  const NDArray one(TShape{1});
  const auto run = [](const char* op, const Attributes& attributes, const Arrays& inputs) {
    Invoke(MakeAttrs(op, attributes), {}, inputs);
  };
  EXPECT_ERROR(run("QuantizeLinear", {}, {x, NDArray(TShape{2})}), "scale",
               "each of the 3 channels");
  EXPECT_ERROR(run("QuantizeLinear", {{"axis", "2"}}, {x, NDArray(TShape{3})}), "axis");
  EXPECT_ERROR(run("QuantizeLinear", {}, {x, one, one}), "zero_point", "int8 or uint8");
  EXPECT_ERROR(run("QuantizeLinear", {{"out_type", "int8"}}, {x, one, NDArray(TShape{1}, kUint8)}),
               "zero_point", "must be int8");
  EXPECT_ERROR(run("DequantizeLinear", {}, {x, one}), "data", "int8, uint8 or int32");
  EXPECT_ERROR(run("_contrib_requantize", {}, {x, one, one}), "data", "int32");
  EXPECT_ERROR(
      run("_contrib_quantize_v2", {{"min_calib_range", "2"}, {"max_calib_range", "1"}}, {x}),
      "min_calib_range=2", "in order");
}

}  // namespace
}  // namespace dnnl_ops::test
