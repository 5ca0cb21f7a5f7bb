// Convolution and FullyConnected on 8-bit data and weights, in both forms.
#include <cmath>

#include "dnnl_ops/ops/quantization.h"
#include "operator/affine.h"
#include "operator/conv/convolution_rules.h"
#include "operator/matmul/fully_connected_rules.h"
#include "operator/prelude.h"
#include "operator/quantization/arguments.h"
#include "operator/quantization/operators.h"
#include "primitive/conv/int8_convolution.h"
#include "primitive/conv/int8_long_sums.h"

namespace dnnl_ops::quantization {
namespace {

using namespace affine;
using int8::FlipOf;

// A layer as the primitive sees it.
struct Geometry {
  ConvShape shape;
  // Of data, weight and output alike.
  Form form;
  int weight_reading;
};

struct Convolution {
  using Param = ConvolutionParam;
  using QuantizedParam = QuantizedConvolutionParam;
  using Rules = ConvolutionRules<ConvolutionParam>;

  static Geometry GeometryOf(const Param& param, const TShape& data, const TShape& output) {
    const int axis = Rules::ChannelAxis(param);
    return {Rules::Geometry(param, data, output), axis == 1 ? Form::ChannelsLast() : Form::Plain(),
            axis};
  }
};

struct FullyConnected {
  using Param = FullyConnectedParam;
  using QuantizedParam = QuantizedFullyConnectedParam;
  using Rules = FullyConnectedRules;

  static Geometry GeometryOf(const Param& param, const TShape& data, const TShape& /*output*/) {
    const int axis = Rules::FeatureAxis(param, data);
    const auto rows = static_cast<int64_t>(data.ProdShape(0, axis));
    const auto depth = static_cast<int64_t>(data.ProdShape(axis, data.ndim()));
    return {ProductAsConvolution(rows, param.num_hidden, depth), Form::Plain(), 0};
  }
};

template <typename Layer>
Geometry GeometryOf(const Call& call, const typename Layer::Param& param) {
  return Layer::GeometryOf(param, call.Shape(kData), *call.FindOutputShape(0));
}

// The inputs after the bias.
int FirstExtra(bool no_bias) { return no_bias ? kBias : kBias + 1; }

// The zero points are those of the arrays' own types. `weight_zeros` may be null.
void Multiply(Call& call, const Geometry& geometry, int32_t data_zero, int32_t* weight_zeros,
              const int8::Sum* bias, const int8::Epilogue& epilogue) {
  const ConvShape& shape = geometry.shape;
  // The kernels take uint8 data and int8 weights, and most such weights have no zero point.
  const int32_t shift = call.Type(kWeight) == kUint8 ? int8::kByteSign : 0;
  int32_t any_zero = 0;
  if (weight_zeros != nullptr) {
#pragma omp simd reduction(| : any_zero)
    for (int64_t i = 0; i < shape.dst_channels; ++i) any_zero |= weight_zeros[i] -= shift;
  }
  const Weights weights = call.Size(kWeight) == 0
                              ? Weights{}
                              : call.ReadWeights(kWeight, geometry.form, geometry.weight_reading);
  const void* data = call.Size(kData) == 0 ? nullptr : call.Read(kData, geometry.form);
  const int8::Problem problem{shape,
                              shape.src_channels,
                              shape.Taps() * shape.SrcPerGroup(),
                              shape.dst_channels,
                              epilogue.dtype,
                              call.Type(kData),
                              call.Type(kWeight),
                              any_zero != 0 ? 1 : 0,
                              weights.packs ? 1 : 0};
  const int8::Operands operands{static_cast<const uint8_t*>(data),
                                data_zero + FlipOf(call.Type(kData)),
                                static_cast<const uint8_t*>(weights.data),
                                any_zero != 0 ? weight_zeros : nullptr,
                                bias,
                                epilogue,
                                call.Write(0, geometry.form)};
  // An int32 output has no room for more than the sum's low 32 bits.
  if (epilogue.dtype != kInt32 && MayOverflowInt32(problem, operands))
    return RunInt8LongSums(problem, operands);
  RunInt8Convolution(problem, operands, weights.packs);
}

// With scales and zero points. These count from FirstExtra.
enum Extra { kDataZero, kWeightZero, kDataScale, kWeightScale, kOutputScale, kOutputZero };
constexpr TypeList kOutputTypes = {kInt32, kFloat32, kInt8, kUint8};

template <typename Layer>
std::any ParseLinear(Fields& fields) {
  typename Layer::QuantizedParam param;
  fields.Required("out_type", param.out_type, "The output's type.", ChoicesOf(kOutputTypes));
  fields.Optional("with_relu", param.with_relu, "Raises negative real results to 0.");
  return Layer::Rules::ParseInto(fields, param);
}

template <typename Layer>
Signature LinearSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<typename Layer::QuantizedParam>(attrs);
  Layer::Rules::Check(param);
  CheckOutType(param.out_type, kOutputTypes);
  const int extras = param.out_type == kInt32     ? kDataScale
                     : param.out_type == kFloat32 ? kOutputScale
                                                  : kOutputZero + 1;
  const char* names = param.no_bias
                          ? "data weight:w data_zero_point weight_zero_point:p data_scale "
                            "weight_scale:p output_scale output_zero_point"
                          : "data weight:w bias:p data_zero_point weight_zero_point:p "
                            "data_scale weight_scale:p output_scale output_zero_point";
  return {{names, FirstExtra(param.no_bias) + extras}, {"output", 1}};
}

template <typename Layer>
void LinearShapes(Node& node) {
  const auto& param = node.param<typename Layer::QuantizedParam>();
  Layer::Rules::ForwardShapesOf(param, node);
  const int first = FirstExtra(param.no_bias);
  for (int i = first; i < node.input_count(); ++i) {
    const bool of_weight = i == first + kWeightZero || i == first + kWeightScale;
    HasOneOrEach(node, i, of_weight ? node.Shape(kWeight)[0] : 1);
  }
}

template <typename Layer>
void LinearTypes(Node& node) {
  const auto& param = node.param<typename Layer::QuantizedParam>();
  const int first = FirstExtra(param.no_bias);
  node.InputTypeIs(first + kDataZero, TypeAmong(node, kData, kByteTypes));
  node.InputTypeIs(first + kWeightZero, TypeAmong(node, kWeight, kByteTypes, kInt8));
  if (!param.no_bias) {
    param.out_type == kInt32 ? TypeAmong(node, kBias, {kInt32}, kInt32)
                             : TypeAmong(node, kBias, {kInt32, kFloat32}, kInt32);
  }
  for (int i = first + kDataScale; i < node.input_count(); ++i) {
    i == first + kOutputZero ? TypeAmong(node, i, {param.out_type}, param.out_type)
                             : TypeAmong(node, i, kRealTypes, kFloat32);
  }
  node.OutputTypeIs(0, param.out_type);
}

// Multiplies by `factor` and divides by `divisor`. Returns the largest magnitude, or NaN.
float Rescale(float* values, int64_t count, float factor, float divisor) {
  int32_t largest_bits = 0;
#pragma omp simd reduction(max : largest_bits)
  for (int64_t i = 0; i < count; ++i) {
    values[i] = values[i] * factor / divisor;
    const int32_t bits = __builtin_bit_cast(int32_t, values[i]) & INT32_MAX;
    largest_bits = bits > largest_bits ? bits : largest_bits;
  }
  return __builtin_bit_cast(float, largest_bits);
}

int8::Epilogue ReadEpilogue(Call& call, const QuantizedOutputParam& param, int first,
                            int64_t channels) {
  int8::Epilogue epilogue{param.out_type, param.with_relu};
  if (param.out_type == kInt32) return epilogue;
  const bool to_bytes = param.out_type != kFloat32;
  const float signed_scale = to_bytes ? ReadScale(call, first + kOutputScale) : 1;
  // The sign is applied last, so that the relu sees that of the real result.
  const float output_scale = std::abs(signed_scale);
  epilogue.negates = signed_scale < 0;
  if (to_bytes) epilogue.zero = ReadInteger(call, first + kOutputZero);
  float* scales = ReadScales(call, first + kWeightScale, channels);
  epilogue.scales = scales;
  const float largest =
      Rescale(scales, channels, ReadScale(call, first + kDataScale), output_scale);
  if (to_bytes && !std::isfinite(largest)) {
    call.Refuse("data_scale * weight_scale / output_scale must be finite for an 8-bit output");
  }
  if (first > kBias && call.Type(kBias) == kFloat32) {
    float* biases = ReadScales(call, kBias, channels);
    epilogue.biases = biases;
    if (to_bytes && !std::isfinite(Rescale(biases, channels, 1, output_scale))) {
      call.Refuse("bias / output_scale must be finite for an 8-bit output");
    }
  } else if (to_bytes && largest >= 1) {
    epilogue.biases = Zeros<float>(call, channels);
  }
  return epilogue;
}

void MultiplyLinear(Call& call, const Geometry& geometry, const QuantizedOutputParam& param,
                    int first) {
  const int64_t channels = geometry.shape.dst_channels;
  const int8::Sum* bias = first > kBias && call.Type(kBias) == kInt32
                              ? reinterpret_cast<int8::Sum*>(ReadIntegers(call, kBias, channels))
                              : Zeros<int8::Sum>(call, channels);
  Multiply(call, geometry, ReadInteger(call, first + kDataZero),
           ReadIntegers(call, first + kWeightZero, channels), bias,
           ReadEpilogue(call, param, first, channels));
}

template <typename Layer>
constexpr Op LinearOp(const char* name, const char* description) {
  const auto run = [](Call& call) {
    const auto& param = call.param<typename Layer::QuantizedParam>();
    MultiplyLinear(call, GeometryOf<Layer>(call, param), param, FirstExtra(param.no_bias));
  };
  return {name,
          "",
          description,
          Layer::Rules::template TraitsOf<typename Layer::QuantizedParam>(),
          ParseLinear<Layer>,
          LinearSignature<Layer>,
          LinearShapes<Layer>,
          LinearTypes<Layer>,
          run,
          run};
}

// With ranges: two inputs for each of data, weight and bias.
template <typename Layer>
Signature RangeSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<typename Layer::Param>(attrs);
  Layer::Rules::Check(param);
  const char* names = param.no_bias ? "data weight:w min_data max_data min_weight:p max_weight:p"
                                    : "data weight:w bias:p min_data max_data min_weight:p "
                                      "max_weight:p min_bias:p max_bias:p";
  return {{names, 3 * FirstExtra(param.no_bias)}, {"output min_output max_output", 3}};
}

template <typename Layer>
void RangeLayerShapes(Node& node) {
  Layer::Rules::ForwardShapesOf(node.param<typename Layer::Param>(), node);
  RangeShapes(node, node.input_count() / 3);
}

void RangeLayerTypes(Node& node) {
  const int first = node.input_count() / 3;
  TypeAmong(node, kData, kByteTypes);
  for (int i = kWeight; i < first; ++i) TypeAmong(node, i, {kInt8}, kInt8);
  node.OutputTypeIs(0, kInt32);
  RangeTypes(node, first);
}

template <typename Layer>
void MultiplyInRanges(Call& call) {
  const int first = call.input_count() / 3;
  const auto step_of = [&](int input) {
    return ReadBounds(call, first + 2 * input).Step(call.Type(input));
  };
  const float step = step_of(kData) * step_of(kWeight);
  if (call.Wants(0)) {
    const Geometry geometry = GeometryOf<Layer>(call, call.param<typename Layer::Param>());
    const int64_t channels = geometry.shape.dst_channels;
    int8::Sum* bias = Zeros<int8::Sum>(call, channels);
    if (first > kBias && step != 0) {
      const int32_t* given = ReadIntegers(call, kBias, channels);
      const float bias_step = step_of(kBias);
      for (int64_t i = 0; i < channels; ++i) {
        bias[i] = Saturate<int32_t>(static_cast<float>(given[i]) * bias_step / step);
      }
    }
    Multiply(call, geometry, 0, nullptr, bias, {});
  }
  const float most = step * Bounds::LargestOf(kInt32);
  WriteBounds(call, {-most, most});
}

template <typename Layer>
constexpr Op RangeOp(const char* name, const char* description) {
  return {name,
          "",
          description,
          Layer::Rules::template TraitsOf<typename Layer::Param>(),
          Layer::Rules::Parse,
          RangeSignature<Layer>,
          RangeLayerShapes<Layer>,
          RangeLayerTypes,
          MultiplyInRanges<Layer>,
          MultiplyInRanges<Layer>};
}

}  // namespace

const Op kConvolutionLinear = LinearOp<Convolution>(
    "QuantizedConvolution",
    "Convolution of int8 or uint8 data and weight, each less its zero point. Padding counts as the "
    "data's zero point. The sum, with an int32 bias, is exact. An int32 output is its low 32 bits. "
    "A float32 output takes two more inputs, and is sum * (data_scale * weight_scale), "
    "plus a float32 bias. An 8-bit output takes four more: both terms are divided by output_scale, "
    "and the result is rounded with ties to even, moved by output_zero_point and saturated. Zero "
    "points have their array's type. The weight's scale and zero point have one element or one for "
    "each filter, and the others one.");

const Op kFullyConnectedLinear = LinearOp<FullyConnected>(
    "QuantizedFullyConnected",
    "FullyConnected with the inputs, types and arithmetic of QuantizedConvolution. Each row of the "
    "weight is a filter.");

const Op kConvolutionRange = RangeOp<Convolution>(
    "_contrib_quantized_conv",
    "Convolution of int8 or uint8 data with an int8 weight and bias, to int32. A unit of each is "
    "worth the larger magnitude of its bounds over 127, or over 255 for uint8. A unit of the "
    "output is worth the product of the data's and the weight's, and its range is 2^31 - 1 units "
    "either way. The bias is converted to those units, rounding towards zero.");

const Op kFullyConnectedRange = RangeOp<FullyConnected>(
    "_contrib_quantized_fully_connected",
    "FullyConnected with the inputs, types and arithmetic of _contrib_quantized_conv.");

}  // namespace dnnl_ops::quantization
