#include "primitive/conv/inverted_residual.h"

#include <algorithm>

#include "dnnl_ops/ops/inverted_residual.h"
#include "operator/conv/convolution_rules.h"
#include "operator/fusion.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

using Param = FusedInvertedResidualParam;
using Rules = ConvolutionRules<ConvolutionParam>;

constexpr int kData = 0;
constexpr int kSum = 1 + 2 * kBlockLayers;
constexpr int WeightOf(int layer) { return 1 + 2 * layer; }
constexpr int BiasOf(int layer) { return 2 + 2 * layer; }

std::any Parse(Fields& fields) {
  Param param;
  fields.Required("kernel", param.kernel, "The depthwise window, of 1 to 3 spatial axes.");
  fields.Optional("stride", param.stride, "The window's step. Empty means ones.");
  fields.Optional("dilate", param.dilate, "The distance between taps. Empty means ones.");
  fields.Optional("pad", param.pad, "The padding at both ends. Empty means zeros.");
  fields.Optional("pad_end", param.pad_end,
                  "The padding at the high end, where it differs from pad.");
  fields.Required("num_expanded", param.num_expanded, "The channels of the depthwise convolution.");
  fields.Required("num_filter", param.num_filter, "The number of output channels.");
  affine::DeclareFusion(fields, param);
  fields.Fill(param);
  return param;
}

ConvolutionParam DepthwiseOf(const Param& param) {
  return {param.kernel,       param.stride, param.dilate, param.pad,    param.num_expanded,
          param.num_expanded, false,        std::nullopt, param.pad_end};
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  Require(param.num_expanded >= 1, "num_expanded must be at least 1, not ", param.num_expanded);
  Require(param.num_filter >= 1, "num_filter must be at least 1, not ", param.num_filter);
  Rules::Check(DepthwiseOf(param));
  affine::CheckFusion(param);
  return {
      {"data expand_weight:w expand_bias:p depthwise_weight:w depthwise_bias:p project_weight:w "
       "project_bias:p sum:s",
       kSum + (param.with_sum ? 1 : 0)},
      {"output", 1}};
}

void Shapes(Node& node) {
  const auto& param = node.param<Param>();
  const TShape& data = node.Shape(kData);
  const int rank = param.kernel.ndim() + 2;
  Require(data.ndim() == rank, "data ", data, " must have rank ", rank, " to suit kernel ",
          param.kernel);
  Require(std::find(data.begin() + 1, data.end(), 0) == data.end(), "only the batch of data ", data,
          " may be empty");
  const dim_t ins[kBlockLayers] = {data[1], 1, param.num_expanded};
  const dim_t outs[kBlockLayers] = {param.num_expanded, param.num_expanded, param.num_filter};
  for (int layer = 0; layer < kBlockLayers; ++layer) {
    TShape weight{outs[layer], ins[layer]};
    for (const dim_t taps : param.kernel) weight.push_back(layer == kDepthwiseLayer ? taps : 1);
    node.InputShapeIs(WeightOf(layer), weight);
    node.InputShapeIs(BiasOf(layer), {outs[layer]});
  }
  const ConvolutionParam depthwise = DepthwiseOf(param);
  TShape output{data[0], param.num_filter};
  for (int axis = 2; axis < rank; ++axis) {
    output.push_back(ConvolutionOutputSize(depthwise, axis - 2, data));
  }
  if (param.with_sum) node.InputShapeIs(kSum, output);
  node.OutputShapeIs(0, output);
}

void Types(Node& node) {
  const int dtype = node.FloatType(kData);
  for (int layer = 0; layer < kBlockLayers; ++layer) {
    node.InputTypeIs(WeightOf(layer), dtype);
    node.ParameterType(BiasOf(layer), dtype, dtype);
  }
  if (node.input_count() > kSum) node.InputTypeIs(kSum, dtype);
  node.OutputTypeIs(0, dtype);
}

void Forward(Call& call) {
  const auto& param = call.param<Param>();
  const TShape& data = call.Shape(kData);
  InvertedResidualDesc desc{Rules::Geometry(DepthwiseOf(param), data, *call.FindOutputShape(0)),
                            data[1], param.num_filter, call.dtype()};
  desc.depthwise.src_channels = desc.depthwise.dst_channels = param.num_expanded;

  const Form form = Form::ChannelsLast();
  InvertedResidualArgs args{};
  args.src = call.Read(kData, form);
  for (int layer = 0; layer < kBlockLayers; ++layer) {
    args.weights[layer] = call.ReadWeights(WeightOf(layer), Form::Plain(), 1);
    args.biases[layer] = call.Read(BiasOf(layer), Form::Plain());
  }
  Activation activation{};
  if (param.activation != fused_enum::kNone) {
    activation = affine::ActivationOf(param, call.dtype());
    args.activation = &activation;
  }
  if (param.with_sum) args.sum = call.Read(kSum, form);
  args.dst = call.Write(0, form);
  RunInvertedResidual(desc, args);
}

}  // namespace

// Its output does not take the sum's memory: a block reads the rows around those that it writes,
// and the sum is most often its data.
constexpr Op kInvertedResidualOp = {
    "FusedInvertedResidual",
    "",
    "project(activation(depthwise(activation(expand(data))))) + sum, without a gradient. expand "
    "and project are convolutions of one tap, and all three have a bias. Large images go row by "
    "row, so that the expanded arrays never leave the cache. An output that overlaps an input "
    "costs a copy. 16-bit results are rounded once, at the end.",
    traits::kChannelsLast,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Widened<Forward>};

OpList InvertedResidualOperators() { return {&kInvertedResidualOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLFusedInvertedResidualForward, kInvertedResidualOp)

}  // namespace dnnl_ops
