// Conversions by scales and zero points, for a whole array or along one axis.
#include <cmath>

#include "base/element_type.h"
#include "dnnl_ops/ops/quantization.h"
#include "operator/prelude.h"
#include "operator/quantization/arguments.h"
#include "operator/quantization/operators.h"
#include "primitive/quantization/quantize.h"

namespace dnnl_ops::quantization {
namespace {

enum Input { kData, kScale, kZeroPoint, kOutputScale, kOutputZeroPoint };

void DeclareAxis(Fields& fields, int& axis) {
  fields.Optional("axis", axis,
                  "The axis of the channels, where a scale or zero point has several elements.");
}

std::any ParseQuantize(Fields& fields) {
  QuantizeLinearParam param;
  DeclareAxis(fields, param.axis);
  fields.Optional("out_type", param.out_type,
                  "The output's type. None means the zero point's, or else uint8.",
                  ChoicesOf(kByteTypes));
  fields.Optional("use_reciprocal", param.use_reciprocal,
                  "Multiplies by the rounded 1 / scale, as PyTorch does, instead of dividing.");
  fields.Fill(param);
  return param;
}

std::any ParseDequantize(Fields& fields) {
  DequantizeLinearParam param;
  DeclareAxis(fields, param.axis);
  fields.Optional("out_type", param.out_type, "The output's type. None means the scale's.",
                  ChoicesOf(kRealTypes));
  fields.Fill(param);
  return param;
}

std::any ParseRequantize(Fields& fields) {
  RequantizeLinearParam param;
  DeclareAxis(fields, param.axis);
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const std::optional<int>& out_type, TypeList types) {
  if (out_type) CheckOutType(*out_type, types);
  return {{"data scale zero_point", 3, 2}, {"output", 1}};
}

// Empty if every scale and zero point has one element.
template <typename Param>
std::optional<int> ChannelAxis(const Node& node) {
  for (int i = kScale; i < node.input_count(); ++i) {
    const TShape* shape = node.FindShape(i);
    if (shape && shape->Size() != 1)
      return CheckedAxis(node.param<Param>().axis, node.Shape(kData));
  }
  return std::nullopt;
}

template <typename Param>
void Shapes(Node& node) {
  const TShape& shape = node.Shape(kData);
  const std::optional<int> axis = ChannelAxis<Param>(node);
  for (int i = kScale; i < node.input_count(); ++i) HasOneOrEach(node, i, axis ? shape[*axis] : 1);
  node.OutputShapeIs(0, shape);
}

void QuantizeTypes(Node& node) {
  TypeAmong(node, kData, kRealTypes);
  TypeAmong(node, kScale, kRealTypes, kFloat32);
  const std::optional<int>& wanted = node.param<QuantizeLinearParam>().out_type;
  const int usual = wanted.value_or(kUint8);
  if (node.input_count() <= kZeroPoint) return node.OutputTypeIs(0, usual);
  node.OutputTypeIs(0, wanted ? TypeAmong(node, kZeroPoint, {usual}, usual)
                              : TypeAmong(node, kZeroPoint, kByteTypes, usual));
}

// Returns the scale's type.
int QuantizedInputTypes(Node& node) {
  const int dtype = TypeAmong(node, kData, kIntegerTypes);
  if (node.input_count() > kZeroPoint) node.InputTypeIs(kZeroPoint, dtype);
  return TypeAmong(node, kScale, kRealTypes, kFloat32);
}

void DequantizeTypes(Node& node) {
  const int scale_type = QuantizedInputTypes(node);
  node.OutputTypeIs(0, node.param<DequantizeLinearParam>().out_type.value_or(scale_type));
}

void RequantizeTypes(Node& node) {
  QuantizedInputTypes(node);
  TypeAmong(node, kOutputScale, kRealTypes, kFloat32);
  node.OutputTypeIs(0, TypeAmong(node, kOutputZeroPoint, kByteTypes, kUint8));
}

// A call's conversion, up to its mappings.
class Converter {
 public:
  Converter(Call& call, std::optional<int> axis)
      : call_(call), form_(axis ? call.FormOf(kData).Unblocked() : call.FormOf(kData)) {
    conversion.shape =
        axis ? form_.RowsAlong(call.Shape(kData), *axis) : AxisShape{1, 1, call.Size(kData)};
    conversion.src_dtype = call.Type(kData);
    conversion.dst_dtype = *call.FindOutputType(0);
  }

  int64_t channels() const { return conversion.shape.axis; }
  float* Scales(int input) const { return ReadScales(call_, input, channels()); }
  const int32_t* ZeroPoints(int input) const {
    return input < call_.input_count() ? ReadIntegers(call_, input, channels())
                                       : Zeros<int32_t>(call_, channels());
  }
  void Run() const {
    const void* src = call_.Read(kData, form_);
    RunConversion(conversion, src, call_.Write(0, form_, InPlace::kYes));
  }

  Conversion conversion{};

 private:
  Call& call_;
  Form form_;
};

void Quantize(Call& call) {
  Converter converter(call, ChannelAxis<QuantizeLinearParam>(call));
  float* scales = converter.Scales(kScale);
  if (call.param<QuantizeLinearParam>().use_reciprocal) {
    for (int64_t i = 0; i < converter.channels(); ++i) scales[i] = 1 / scales[i];
  } else {
    converter.conversion.rounding = int8::Rounding::kDivideToEven;
  }
  converter.conversion.dst = {scales, converter.ZeroPoints(kZeroPoint)};
  converter.Run();
}

void Dequantize(Call& call) {
  Converter converter(call, ChannelAxis<DequantizeLinearParam>(call));
  converter.conversion.src = {converter.Scales(kScale), converter.ZeroPoints(kZeroPoint)};
  converter.Run();
}

// The first step does all the scaling, so that it is rounded as in the quantized layers.
void Requantize(Call& call) {
  Converter converter(call, ChannelAxis<RequantizeLinearParam>(call));
  float* scales = converter.Scales(kScale);
  float* output_scales = converter.Scales(kOutputScale);
  for (int64_t i = 0; i < converter.channels(); ++i) {
    scales[i] /= output_scales[i];
    output_scales[i] = 1;
  }
  converter.conversion.src = {scales, converter.ZeroPoints(kZeroPoint)};
  converter.conversion.dst = {output_scales, converter.ZeroPoints(kOutputZeroPoint)};
  converter.Run();
}

void DynamicShapes(Node& node) {
  node.OutputShapeIs(kData, node.Shape(kData));
  for (const int output : {kScale, kZeroPoint}) node.OutputShapeIs(output, TShape());
}

void DynamicTypes(Node& node) {
  TypeAmong(node, kData, kRealTypes);
  for (const int output : {kData, kScale, kZeroPoint})
    node.OutputTypeIs(output, output == kScale ? kFloat32 : kUint8);
}

void QuantizeDynamically(Call& call) {
  const int64_t count = call.Size(kData);
  const Form form = count > 0 ? call.FormOf(kData) : Form::Plain();
  const void* src = count > 0 ? call.Read(kData, form) : nullptr;
  const int8::Extremes extremes = FindExtremes(call.Type(kData), src, count);
  const float low = std::min(extremes.least, 0.0f);
  const float span = extremes.has_nan ? NAN : std::max(extremes.most, 0.0f) - low;
  const float scale = span == 0 ? 1 : span / UINT8_MAX;
  const int32_t zero = Saturate<uint8_t>(std::nearbyint(-low / scale));
  if (void* dst = call.Write(kData, form)) {
    RunConversion({{1, 1, count},
                   call.Type(kData),
                   std::nullopt,
                   kUint8,
                   int8::Mapping{&scale, &zero},
                   int8::Rounding::kDivideToEven},
                  src, dst);
  }
  if (void* to = call.Write(kScale, Form::Plain())) *static_cast<float*>(to) = scale;
  if (void* to = call.Write(kZeroPoint, Form::Plain()))
    *static_cast<uint8_t*>(to) = static_cast<uint8_t>(zero);
}

}  // namespace

const Op kDynamicQuantizeLinear = {
    "DynamicQuantizeLinear",
    "",
    "QuantizeLinear to uint8 by the range of the whole array, widened to hold 0. The float32 scale "
    "is that range over 255, or 1 if it is 0, and NaN if any element is. The zero point is "
    "-least / scale, rounded likewise. Both are outputs without axes.",
    traits::kInherit,
    [](Fields& fields) -> std::any {
      DynamicQuantizeLinearParam param;
      fields.Fill(param);
      return param;
    },
    [](const NodeAttrs& attrs) {
      ParamOf<DynamicQuantizeLinearParam>(attrs);
      return Signature{{"data", 1}, {"output scale zero_point", 3}};
    },
    DynamicShapes,
    DynamicTypes,
    QuantizeDynamically,
    QuantizeDynamically};

const Op kQuantizeLinear = {
    "QuantizeLinear",
    "",
    "round(data / scale) + zero_point, saturated to int8 or uint8. Ties go to even, and NaN gives "
    "the zero point. Data and scale are float32, float16 or bfloat16, and the division is in "
    "float32. The scale and the optional zero point, which has the output's type, each have one "
    "element or one for each position on `axis`.",
    traits::kInherit,
    ParseQuantize,
    [](const NodeAttrs& attrs) {
      return SignatureOf(ParamOf<QuantizeLinearParam>(attrs).out_type, kByteTypes);
    },
    Shapes<QuantizeLinearParam>,
    QuantizeTypes,
    Quantize};

const Op kDequantizeLinear = {
    "DequantizeLinear",
    "",
    "(data - zero_point) * scale, from int8, uint8 or int32 to float32, float16 or bfloat16. The "
    "difference is taken in int32 and the product in float32. The scale and the optional zero "
    "point, which has the data's type, each have one element or one for each position on `axis`.",
    traits::kInherit,
    ParseDequantize,
    [](const NodeAttrs& attrs) {
      return SignatureOf(ParamOf<DequantizeLinearParam>(attrs).out_type, kRealTypes);
    },
    Shapes<DequantizeLinearParam>,
    DequantizeTypes,
    Dequantize};

const Op kRequantizeLinear = {
    "RequantizeLinear",
    "",
    "round((data - zero_point) * (scale / output_scale)) + output_zero_point in float32, from "
    "int8, uint8 or int32, saturated to the type of output_zero_point: int8 or uint8. Ties go to "
    "even. Each scale and zero point has one element or one for each position on `axis`.",
    traits::kInherit,
    ParseRequantize,
    [](const NodeAttrs& attrs) {
      ParamOf<RequantizeLinearParam>(attrs);
      return Signature{{"data scale zero_point output_scale output_zero_point", 5}, {"output", 1}};
    },
    Shapes<RequantizeLinearParam>,
    RequantizeTypes,
    Requantize};

}  // namespace dnnl_ops::quantization
