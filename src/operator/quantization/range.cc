// MXNet's conversions, in which a quantized array comes with the range that it stands for.
#include <cmath>

#include "dnnl_ops/ops/quantization.h"
#include "operator/prelude.h"
#include "operator/quantization/arguments.h"
#include "operator/quantization/operators.h"
#include "primitive/quantization/quantize.h"

namespace dnnl_ops::quantization {
namespace {

enum Input { kData, kMin };
constexpr int32_t kNoZero = 0;
constexpr Ports kWithRange = {"data min_range max_range", 3};
constexpr Ports kOutputWithRange = {"output min_output max_output", 3};

template <typename Param>
std::any ParseCalibrated(Fields& fields) {
  Param param;
  fields.Optional("out_type", param.out_type,
                  "auto is uint8 if both bounds are given and neither is negative, and else int8.",
                  {{"auto", kQuantizeAuto}, {"int8", kQuantizeInt8}, {"uint8", kQuantizeUint8}});
  fields.Optional("min_calib_range", param.min_calib_range,
                  "With max_calib_range, the range to use in place of the data's own extremes.");
  fields.Optional("max_calib_range", param.max_calib_range, "The upper bound of that range.");
  fields.Fill(param);
  return param;
}

std::any ParseDequantize(Fields& fields) {
  DequantizeParam param;
  fields.Optional("out_type", param.out_type, "The output's type.", ChoicesOf(kRealTypes));
  fields.Fill(param);
  return param;
}

std::optional<Bounds> Calibration(const QuantizeV2Param& param) {
  if (!param.min_calib_range || !param.max_calib_range) return std::nullopt;
  return Bounds{*param.min_calib_range, *param.max_calib_range};
}

Signature CalibratedSignature(const QuantizeV2Param& param, Ports inputs) {
  Require(param.out_type >= kQuantizeAuto && param.out_type <= kQuantizeUint8, "out_type ",
          param.out_type, " is not a QuantizeOutType");
  if (const std::optional<Bounds> range = Calibration(param)) {
    Require(std::isfinite(range->min) && std::isfinite(range->max) && range->min <= range->max,
            "min_calib_range=", range->min, " and max_calib_range=", range->max,
            " must be finite and in order");
  }
  return {inputs, kOutputWithRange};
}

int OutputType(const QuantizeV2Param& param) {
  if (param.out_type != kQuantizeAuto) return param.out_type == kQuantizeInt8 ? kInt8 : kUint8;
  const std::optional<Bounds> range = Calibration(param);
  return range && range->min >= 0 ? kUint8 : kInt8;
}

void Shapes(Node& node) {
  node.OutputShapeIs(0, node.Shape(kData));
  RangeShapes(node, kMin);
}

void QuantizeTypes(Node& node) {
  const int dtype = TypeAmong(node, kData, {kFloat32, kFloat16, kBfloat16, kInt8, kUint8});
  node.OutputTypeIs(0, IsFloat(dtype) ? OutputType(node.param<QuantizeV2Param>()) : dtype);
  RangeTypes(node, kMin);
}

void DequantizeTypes(Node& node) {
  TypeAmong(node, kData, kIntegerTypes);
  node.OutputTypeIs(0, node.param<DequantizeParam>().out_type);
  RangeTypes(node, kMin);
}

void RequantizeTypes(Node& node) {
  TypeAmong(node, kData, {kInt32}, kInt32);
  node.OutputTypeIs(0, OutputType(node.param<RequantizeParam>()));
  RangeTypes(node, kMin);
}

Bounds ExtremesOfData(Call& call) {
  if (call.Size(kData) == 0) return {0, 0};
  const void* data = call.Read(kData, call.FormOf(kData));
  const int8::Extremes extremes = FindExtremes(call.Type(kData), data, call.Size(kData));
  return {extremes.least, extremes.most};
}

void Convert(Call& call, std::optional<int8::Mapping> src, std::optional<int8::Mapping> dst) {
  if (!call.Wants(0)) return;
  const Form form = call.FormOf(kData);
  const void* data = call.Read(kData, form);
  RunConversion({{1, 1, call.Size(kData)},
                 call.Type(kData),
                 src,
                 *call.FindOutputType(0),
                 dst,
                 int8::Rounding::kMultiplyAway},
                data, call.Write(0, form));
}

void PassThrough(Call& call) {
  if (call.Wants(0)) {
    const Sink sink = call.WriteOrAdd(0, call.FormOf(kData));
    call.ReadInto(kData, sink.data, *sink.layout, sink.accumulate);
  }
  const Bounds whole = call.Type(kData) == kInt8 ? Bounds{-127, 127} : Bounds{0, 255};
  WriteBounds(call, Calibration(call.param<QuantizeV2Param>()).value_or(whole));
}

void Quantize(Call& call) {
  if (!IsFloat(call.Type(kData))) return PassThrough(call);
  const auto& param = call.param<QuantizeV2Param>();
  const std::optional<Bounds> calibration = Calibration(param);
  Bounds range = calibration ? *calibration : ExtremesOfData(call);
  const bool is_signed = OutputType(param) == kInt8;
  if (is_signed) range = {-range.Magnitude(), range.Magnitude()};
  const float scale = is_signed ? 127 / range.max : 255 / (range.max - range.min);
  Convert(call, std::nullopt, int8::Mapping{&scale, &kNoZero, is_signed ? 0 : range.min});
  WriteBounds(call, range);
}

void Dequantize(Call& call) {
  const Bounds range = ReadBounds(call, kMin);
  const int dtype = call.Type(kData);
  const float scale = dtype == kUint8 ? (range.max - range.min) / 255 : range.Step(dtype);
  Convert(call, int8::Mapping{&scale, &kNoZero, dtype == kUint8 ? range.min : 0}, std::nullopt);
}

void Requantize(Call& call) {
  const auto& param = call.param<RequantizeParam>();
  const float step = ReadBounds(call, kMin).Step(kInt32);
  const std::optional<Bounds> calibration = Calibration(param);
  const float most =
      calibration ? calibration->Magnitude() : ExtremesOfData(call).Magnitude() * step;
  const int dtype = OutputType(param);
  const float scale = Bounds::LargestOf(dtype) / most;
  Convert(call, int8::Mapping{&step, &kNoZero}, int8::Mapping{&scale, &kNoZero});
  WriteBounds(call, {dtype == kInt8 ? -most : 0, most});
}

}  // namespace

const Op kQuantizeRange = {
    "_contrib_quantize_v2",
    "",
    "Quantizes float32, float16 or bfloat16 to a range: the calibrated one, or else the data's "
    "extremes without NaN. int8 is data * (127 / M), within -127 to 127, where M is the larger "
    "magnitude of the bounds; its range is -M to M. uint8 is (data - min) * (255 / (max - min)), "
    "saturated. Ties go away from zero, and NaN gives 0. 8-bit data is copied in its own type, "
    "with the calibrated range, or else -127 to 127 or 0 to 255.",
    traits::kInherit,
    ParseCalibrated<QuantizeV2Param>,
    [](const NodeAttrs& attrs) {
      return CalibratedSignature(ParamOf<QuantizeV2Param>(attrs), {"data", 1});
    },
    Shapes,
    QuantizeTypes,
    Quantize,
    Quantize};

const Op kDequantizeRange = {
    "_contrib_dequantize",
    "",
    "The real values of quantized data. With M the larger magnitude of the bounds, int8 gives "
    "data * (M / 127) and int32 data * (M / (2^31 - 1)). uint8 gives data * ((max - min) / 255) + "
    "min.",
    traits::kInherit,
    ParseDequantize,
    [](const NodeAttrs& attrs) {
      CheckOutType(ParamOf<DequantizeParam>(attrs).out_type, kRealTypes);
      return Signature{kWithRange, {"output", 1}};
    },
    Shapes,
    DequantizeTypes,
    Dequantize};

const Op kRequantizeRange = {
    "_contrib_requantize",
    "",
    "Narrows int32 data, whose real values are data * (M / (2^31 - 1)) with M the larger magnitude "
    "of its bounds. With N that of the calibrated bounds, or else of the real values, int8 is "
    "real * (127 / N) within -127 to 127, for the range -N to N, and uint8 is real * (255 / N), "
    "saturated, for 0 to N. Ties go away from zero.",
    traits::kInherit,
    ParseCalibrated<RequantizeParam>,
    [](const NodeAttrs& attrs) {
      return CalibratedSignature(ParamOf<RequantizeParam>(attrs), kWithRange);
    },
    Shapes,
    RequantizeTypes,
    Requantize,
    Requantize};

}  // namespace dnnl_ops::quantization
