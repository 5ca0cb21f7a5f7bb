// Addition and average pooling that read 8 bits, with no array of real numbers in between.
#include "dnnl_ops/ops/quantization.h"
#include "operator/prelude.h"
#include "operator/quantization/arguments.h"
#include "operator/quantization/operators.h"
#include "operator/window/pooling.h"
#include "primitive/quantization/quantize.h"

namespace dnnl_ops::quantization {
namespace {

// An array is followed by its scale and its zero point, and the last two inputs are the output's.
constexpr int kLhs = 0;
constexpr int kRhs = 3;
constexpr int kSumScale = 6;
constexpr int kAverageScale = 3;

void ArrayTypes(Node& node, int array) {
  node.InputTypeIs(array + 2, TypeAmong(node, array, kByteTypes));
  TypeAmong(node, array + 1, kRealTypes, kFloat32);
}

void OutputTypes(Node& node, int scale) {
  TypeAmong(node, scale, kRealTypes, kFloat32);
  node.OutputTypeIs(0, TypeAmong(node, scale + 1, kByteTypes, node.Type(0)));
}

std::any ParseAdd(Fields& fields) {
  QuantizedAddParam param;
  fields.Optional("with_relu", param.with_relu, "Raises negative real results to 0.");
  fields.Fill(param);
  return param;
}

Signature AddSignature(const NodeAttrs& attrs) {
  ParamOf<QuantizedAddParam>(attrs);
  return {{"lhs lhs_scale lhs_zero_point rhs rhs_scale rhs_zero_point output_scale "
           "output_zero_point",
           8},
          {"output", 1}};
}

void AddShapes(Node& node) {
  for (int i = 1; i < node.input_count(); ++i)
    i == kRhs ? node.InputShapeIs(i, node.Shape(kLhs)) : HasOneOrEach(node, i);
  node.OutputShapeIs(0, node.Shape(kLhs));
}

void AddTypes(Node& node) {
  for (const int array : {kLhs, kRhs}) ArrayTypes(node, array);
  OutputTypes(node, kSumScale);
}

void Add(Call& call) {
  const float scale = ReadScale(call, kSumScale);
  const int8::ByteAddition addition{
      {ReadTerm(call, kLhs + 1, scale), ReadTerm(call, kRhs + 1, scale)},
      ReadByteForm(call, kSumScale, call.param<QuantizedAddParam>().with_relu)};
  const Form form = call.CommonForm();
  const auto* lhs = static_cast<const uint8_t*>(call.Read(kLhs, form));
  const auto* rhs = static_cast<const uint8_t*>(call.Read(kRhs, form));
  RunByteAddition(addition, lhs, rhs, static_cast<uint8_t*>(call.Write(0, form, InPlace::kYes)),
                  call.Size(kLhs));
}

Signature PoolingSignature(const NodeAttrs& attrs) {
  const PoolingParam& param = pooling::CheckedParam(attrs);
  Require(param.pool_type == pool_enum::kAvgPooling || param.pool_type == pool_enum::kSumPooling,
          "pool_type must be avg or sum; Pooling itself takes the maxima of 8-bit data");
  return {{"data scale zero_point output_scale output_zero_point", 5, kAverageScale},
          {"output", 1}};
}

void PoolingShapes(Node& node) {
  const Spatial spatial = pooling::Describe(node.param<PoolingParam>(), node.Shape(0));
  double taps = 1;
  for (const AxisMap& axis : spatial.problem.axes) taps *= static_cast<double>(axis.MostTaps());
  Require(taps <= int8::kMostWindowTaps, "a window in data ", node.Shape(0), " has more than ",
          int8::kMostWindowTaps, " taps");
  for (int i = 1; i < node.input_count(); ++i) HasOneOrEach(node, i);
  node.OutputShapeIs(0, spatial.OutputShape());
}

void PoolingTypes(Node& node) {
  ArrayTypes(node, 0);
  node.input_count() > kAverageScale ? OutputTypes(node, kAverageScale)
                                     : node.OutputTypeIs(0, kFloat32);
}

bool HasChannelsLastAxes(const PoolingParam& param) {
  return param.layout == kNWC || param.layout == kNHWC || param.layout == kNDHWC;
}

LayoutRule PoolingLayout(const NodeAttrs& attrs) {
  return HasChannelsLastAxes(ParamOf<PoolingParam>(attrs)) ? LayoutRule::kPlain
                                                           : LayoutRule::kChannelsLast;
}

void Pool(Call& call) {
  const auto& param = call.param<PoolingParam>();
  const bool to_bytes = call.input_count() > kAverageScale;
  const int8::ByteTerm term = ReadTerm(call, 1, to_bytes ? ReadScale(call, kAverageScale) : 1);
  const int8::ByteForm bytes =
      to_bytes ? ReadByteForm(call, kAverageScale, false) : int8::ByteForm();
  const Form form = HasChannelsLastAxes(param) ? Form::Plain() : Form::ChannelsLast();
  const auto* src = static_cast<const uint8_t*>(call.Read(0, form));
  RunByteAverages(pooling::Describe(param, call.Shape(0)).problem, src, term,
                  to_bytes ? &bytes : nullptr, call.Write(0, form));
}

}  // namespace

const Op kAddLinear = {
    "QuantizedAdd",
    "",
    "The sum of two int8 or uint8 arrays of one shape. Each term is (value - zero_point) * (scale "
    "/ output_scale) in float32. Their sum is rounded with ties to even, moved by "
    "output_zero_point and saturated to its type. Each scale and zero point has one element.",
    traits::kElementwise,
    ParseAdd,
    AddSignature,
    AddShapes,
    AddTypes,
    Add};

const Op kPoolingLinear = {
    "QuantizedPooling",
    "",
    "Pooling's average or sum of int8 or uint8 data less its zero point, in which padding counts "
    "as 0. A window's sum, of up to 2^23 taps, is exact, and is multiplied by scale / divisor. "
    "That is the float32 output. With the last two inputs, the factor is also divided by "
    "output_scale, and the result is rounded as by QuantizedAdd.",
    {PoolingLayout, Overwrites::kNothing},
    [](Fields& fields) { return pooling::ParseWithType(fields, pool_enum::kAvgPooling); },
    PoolingSignature,
    PoolingShapes,
    PoolingTypes,
    Pool};

}  // namespace dnnl_ops::quantization
