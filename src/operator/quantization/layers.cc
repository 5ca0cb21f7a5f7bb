// Convolution and FullyConnected on 8-bit data and weights, in both forms.
#include <cmath>
#include <cstring>

#include "dnnl_ops/ops/quantization.h"
#include "operator/affine.h"
#include "operator/conv/convolution_rules.h"
#include "operator/fusion.h"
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
  const void* filters = weights.data;
  void* dst = call.Write(0, geometry.form, epilogue.sum != nullptr ? InPlace::kYes : InPlace::kNo);
  // Only the sum may be overwritten in place.
  for (const auto& [input, read] : {std::pair(kData, &data), std::pair(kWeight, &filters)}) {
    if (*read == dst)
      *read = std::memcpy(call.scratch().TakeBytes(call.Size(input)), dst, call.Size(input));
  }
  const int8::Problem problem{shape,
                              shape.src_channels,
                              shape.Taps() * shape.SrcPerGroup(),
                              shape.dst_channels,
                              epilogue.dtype,
                              call.Type(kData),
                              call.Type(kWeight),
                              any_zero != 0 ? 1 : 0,
                              weights.packs ? 1 : 0,
                              epilogue.sum != nullptr ? 1 : 0};
  const int8::Operands operands{static_cast<const uint8_t*>(data),
                                data_zero + FlipOf(call.Type(kData)),
                                static_cast<const uint8_t*>(filters),
                                any_zero != 0 ? weight_zeros : nullptr,
                                bias,
                                epilogue,
                                dst};
  // An int32 output has no room for more than the sum's low 32 bits.
  if (epilogue.dtype != kInt32 && MayOverflowInt32(problem, operands))
    return RunInt8LongSums(problem, operands);
  RunInt8Convolution(problem, operands, weights.packs);
}

// With scales and zero points. These count from FirstExtra.
enum Extra {
  kDataZero,
  kWeightZero,
  kDataScale,
  kWeightScale,
  kOutputScale,
  kOutputZero,
  kByteSum,
  kSumScale,
  kSumZero,
  kProductScale,
  kProductZero,
  kFloatSum = kOutputScale
};
constexpr TypeList kOutputTypes = {kInt32, kFloat32, kInt8, kUint8};

template <typename Param>
int SumInput(const Param& param) {
  if (!param.fusion.with_sum) return kNoSum;
  return FirstExtra(param.no_bias) + (param.out_type == kFloat32 ? kFloatSum : kByteSum);
}

void CheckOutput(const QuantizedOutputParam& param) {
  CheckOutType(param.out_type, kOutputTypes);
  CheckFusion(param.fusion);
  Require(!param.fusion.with_sum || param.out_type != kInt32,
          "with_sum is not for an int32 output");
  Require(param.fusion.activation == fused_enum::kNone ||
              (param.out_type == kFloat32 && !param.with_relu),
          "activation is only for a float32 output without with_relu");
}

template <typename Layer>
std::any ParseLinear(Fields& fields) {
  typename Layer::QuantizedParam param;
  fields.Required("out_type", param.out_type, "The output's type.", ChoicesOf(kOutputTypes));
  fields.Optional("with_relu", param.with_relu, "Raises negative real results to 0.");
  DeclareFusion(fields, param.fusion);
  return Layer::Rules::ParseInto(fields, param);
}

template <typename Layer>
Signature LinearSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<typename Layer::QuantizedParam>(attrs);
  Layer::Rules::Check(param);
  CheckOutput(param);
  const bool adds = param.fusion.with_sum;
  const int first = FirstExtra(param.no_bias);
#define DNNL_OPS_LAYER_PORTS(rest)                                                        \
  (param.no_bias ? "data weight:w data_zero_point weight_zero_point:p data_scale "        \
                   "weight_scale:p " rest                                                 \
                 : "data weight:w bias:p data_zero_point weight_zero_point:p data_scale " \
                   "weight_scale:p " rest)
  const char* names = param.out_type == kFloat32
                          ? DNNL_OPS_LAYER_PORTS("sum:s")
                          : DNNL_OPS_LAYER_PORTS(
                                "output_scale output_zero_point sum:s sum_scale sum_zero_point "
                                "product_scale product_zero_point");
#undef DNNL_OPS_LAYER_PORTS
  const int last = param.out_type == kInt32     ? kWeightZero
                   : param.out_type == kFloat32 ? (adds ? kFloatSum : kWeightScale)
                                                : (adds ? kProductZero : kOutputZero);
  return {{names, first + last + 1}, {"output", 1}};
}

template <typename Layer>
void LinearShapes(Node& node) {
  const auto& param = node.param<typename Layer::QuantizedParam>();
  Layer::Rules::ForwardShapesOf(param, node, SumInput(param));
  const int first = FirstExtra(param.no_bias);
  for (int i = first; i < node.input_count(); ++i) {
    const bool of_weight = i == first + kWeightZero || i == first + kWeightScale;
    if (i != SumInput(param)) HasOneOrEach(node, i, of_weight ? node.Shape(kWeight)[0] : 1);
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
    const int extra = i - first;
    i == SumInput(param) || extra == kOutputZero || extra == kSumZero || extra == kProductZero
        ? TypeAmong(node, i, {param.out_type}, param.out_type)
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
  const bool adds_bytes = to_bytes && param.fusion.with_sum;
  const int rounding_scale = first + (adds_bytes ? kProductScale : kOutputScale);
  const float output_scale = to_bytes ? std::abs(ReadScale(call, rounding_scale)) : 1;
  if (to_bytes) epilogue.bytes = ReadByteForm(call, rounding_scale, param.with_relu && !adds_bytes);
  if (adds_bytes) {
    const float total_scale = ReadScale(call, first + kOutputScale);
    epilogue.addition = {{ReadTerm(call, first + kProductScale, total_scale),
                          ReadTerm(call, first + kSumScale, total_scale)},
                         ReadByteForm(call, first + kOutputScale, param.with_relu)};
  }
  float* scales = ReadScales(call, first + kWeightScale, channels);
  epilogue.scales = scales;
  const float largest =
      Rescale(scales, channels, ReadScale(call, first + kDataScale), output_scale);
  if (to_bytes && !std::isfinite(largest)) {
    call.Refuse(StrCat("data_scale * weight_scale / ", call.InputName(rounding_scale),
                       " must be finite for an 8-bit output"));
  }
  if (first > kBias && call.Type(kBias) == kFloat32) {
    float* biases = ReadScales(call, kBias, channels);
    epilogue.biases = biases;
    if (to_bytes && !std::isfinite(Rescale(biases, channels, 1, output_scale))) {
      call.Refuse(
          StrCat("bias / ", call.InputName(rounding_scale), " must be finite for an 8-bit output"));
    }
  } else if (to_bytes && largest >= 1) {
    epilogue.biases = Zeros<float>(call, channels);
  }
  return epilogue;
}

void MultiplyLinear(Call& call, const Geometry& geometry, const QuantizedOutputParam& param,
                    int first, int sum) {
  const int64_t channels = geometry.shape.dst_channels;
  int8::Epilogue epilogue = ReadEpilogue(call, param, first, channels);
  if (sum != kNoSum) epilogue.sum = call.Read(sum, geometry.form);
  Activation activation{};
  if (param.fusion.activation != fused_enum::kNone) {
    activation = ActivationOf(param.fusion, kFloat32);
    epilogue.activation = &activation;
  }
  const int8::Sum* bias = first > kBias && call.Type(kBias) == kInt32
                              ? reinterpret_cast<int8::Sum*>(ReadIntegers(call, kBias, channels))
                              : Zeros<int8::Sum>(call, channels);
  Multiply(call, geometry, ReadInteger(call, first + kDataZero),
           ReadIntegers(call, first + kWeightZero, channels), bias, epilogue);
}

template <typename Layer>
constexpr Op LinearOp(const char* name, const char* description) {
  const auto run = [](Call& call) {
    const auto& param = call.param<typename Layer::QuantizedParam>();
    MultiplyLinear(call, GeometryOf<Layer>(call, param), param, FirstExtra(param.no_bias),
                   SumInput(param));
  };
  return {name,
          "",
          description,
          Layer::Rules::template TraitsOf<typename Layer::QuantizedParam>().With(
              &Traits::overwrites, Overwrites::kSum),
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
    "each filter, and the others one. with_sum adds an array of the output's type before the relu "
    "or "
    "the activation. With 8 bits, the product is first rounded to product_scale and "
    "product_zero_point, and the addition is QuantizedAdd's.");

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
