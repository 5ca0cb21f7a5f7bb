#include "graph/passes/layer.h"

#include "base/element_type.h"
#include "base/error.h"
#include "dnnl_ops/ops/reduction.h"
#include "graph/passes/match.h"
#include "operator/attributes.h"
#include "operator/conv/convolution_rules.h"
#include "operator/matmul/block_quantized.h"

namespace dnnl_ops::graph {
namespace {

// As a vector of `channels` elements in the type that the layer sums in.
Value* AsChannels(Program& program, Value* operand, const Size& channels, int dtype) {
  Value* vector = program.Reshape(program.Cast(operand, ComputeType(dtype)), {operand->size()});
  return program.BroadcastTo(vector, {channels});
}

// The shape of a constant weight as (groups, outer, channels of a group, inner).
TShape PartsOfWeight(const Layer& layer) {
  const TShape shape = layer.weight->shape.Pin();
  const dim_t channels = layer.output_shape[layer.channel_axis].Pin();
  if (layer.As<DeconvolutionParam>() == nullptr)
    return {1, 1, channels, static_cast<dim_t>(shape.Size()) / channels};
  const int axis = layer.channel_axis == 1 ? 1 : shape.ndim() - 1;
  const dim_t groups = channels / shape[axis];
  return {groups, static_cast<dim_t>(shape.ProdShape(0, axis)) / groups, shape[axis],
          static_cast<dim_t>(shape.ProdShape(axis + 1, shape.ndim()))};
}

FusedConvolutionParam Fused(const ConvolutionParam& plain, const FusionParam& fusion) {
  return {plain, fusion};
}
FusedDeconvolutionParam Fused(const DeconvolutionParam& plain, const FusionParam& fusion) {
  return {plain, fusion};
}
FusedFullyConnectedParam Fused(const FullyConnectedParam& plain, const FusionParam& fusion) {
  return {plain, fusion};
}
BlockQuantizedFullyConnectedParam Fused(BlockQuantizedFullyConnectedParam param,
                                        const FusionParam& fusion) {
  static_cast<FusionParam&>(param) = fusion;
  return param;
}

// Takes the node's struct, if that is Param or its fused form.
template <typename Param>
void TakeAttributes(const Node& node, Layer* layer) {
  using FusedParam = decltype(Fused(Param(), FusionParam()));
  if (const auto* plain = std::any_cast<Param>(&node.attrs().parsed)) layer->param = *plain;
  if (const auto* fused = std::any_cast<FusedParam>(&node.attrs().parsed)) {
    layer->param = static_cast<const Param&>(*fused);
    layer->activation = static_cast<const FusionParam&>(*fused);
  }
}

int ChannelAxisOf(const Layer& layer) {
  if (const auto* param = layer.As<ConvolutionParam>())
    return ConvolutionRules<ConvolutionParam>::ChannelAxis(*param);
  if (const auto* param = layer.As<DeconvolutionParam>())
    return ConvolutionRules<DeconvolutionParam>::ChannelAxis(*param);
  return layer.output_shape.ndim() - 1;
}

// The inputs that follow the data.
void AppendArrays(const Layer& layer, Values* inputs) {
  inputs->push_back(layer.weight);
  inputs->insert(inputs->end(), layer.block_arrays.begin(), layer.block_arrays.end());
  for (Value* optional : {layer.bias, layer.sum}) {
    if (optional != nullptr) inputs->push_back(optional);
  }
}

}  // namespace

std::optional<Layer> Layer::Of(const Value* value) {
  const Node* node = SoleProducer(value);
  return node != nullptr ? Of(*node) : std::nullopt;
}

std::optional<Layer> Layer::Of(const Node& node) {
  if (node.traits().layer == nullptr || !node.has_fixed_attributes()) return std::nullopt;
  Layer layer{node.traits().layer,
              node.name(),
              {},
              {},
              node.InputWith(PortRole::kData),
              node.InputWith(PortRole::kWeight),
              {},
              node.InputWith(PortRole::kParameter),
              node.InputWith(PortRole::kSum),
              node.outputs[0]->shape,
              0};
  TakeAttributes<ConvolutionParam>(node, &layer);
  TakeAttributes<DeconvolutionParam>(node, &layer);
  TakeAttributes<FullyConnectedParam>(node, &layer);
  TakeAttributes<BlockQuantizedFullyConnectedParam>(node, &layer);
  if (const auto* blocks = layer.As<BlockQuantizedFullyConnectedParam>()) {
    const auto scale = node.inputs.begin() + 2;
    layer.block_arrays.assign(scale, scale + (blocks->with_zero_point ? 2 : 1));
  }
  layer.channel_axis = ChannelAxisOf(layer);
  return layer;
}

bool Layer::IsPerChannel(const Value* operand) const {
  return operand->is_constant && operand->rank() <= output_shape.ndim() &&
         (operand->size() == 1 || LiesAlong(operand, output_shape, channel_axis));
}

Value* Layer::LargestWeights(Program& program) const {
  Value* parts = program.Reshape(weight, PartsOfWeight(*this));
  const auto reduced = [&](const Op* op) {
    auto reduction = std::any_cast<ReduceParam>(DefaultAttributes(*op));
    reduction.axis = TShape{1, 3};
    return program.Add(op, {parts}, reduction);
  };
  return program.Add(Ops().broadcast_maximum,
                     {reduced(Ops().max), program.Add(Ops().negative, {reduced(Ops().min)})});
}

void Layer::Scale(Program& program, Value* factors) {
  const int dtype = weight->dtype;
  const Size channels = output_shape[channel_axis].Pin();
  factors = AsChannels(program, factors, channels, dtype);
  if (bias != nullptr)
    bias = program.Add(Ops().broadcast_mul, {AsChannels(program, bias, channels, dtype), factors});

  const SizeList shape = weight->shape;
  const TShape parts = PartsOfWeight(*this);
  Value* wide = program.Reshape(program.Cast(weight, ComputeType(dtype)), parts);
  wide = program.Add(Ops().broadcast_mul,
                     {wide, program.Reshape(factors, {parts[0], 1, parts[2], 1})});
  weight = program.Cast(program.Reshape(wide, shape), dtype);
}

void Layer::Shift(Program& program, Value* offsets) {
  const Size channels = output_shape[channel_axis];
  offsets = AsChannels(program, offsets, channels, data->dtype);
  bias = bias == nullptr ? offsets
                         : program.Add(Ops().broadcast_add,
                                       {AsChannels(program, bias, channels, data->dtype), offsets});
}

Value* Layer::AddTo(Program& program) const {
  Values inputs{data};
  AppendArrays(*this, &inputs);
  FusionParam fusion = activation;
  fusion.with_sum = sum != nullptr;
  const auto attrs_for = [&](auto plain) {
    plain.no_bias = bias == nullptr;
    return IsLinear() && forms->plain != nullptr ? TypedAttrs(forms->plain, plain)
                                                 : TypedAttrs(forms->fused, Fused(plain, fusion));
  };
  NodeAttrs attrs = std::visit(attrs_for, param);
  attrs.name = name;
  return program.Add(attrs, inputs)[0];
}

bool IsProjection(const std::optional<Layer>& layer) {
  return layer && (layer->As<FullyConnectedParam>() != nullptr || layer->HasBlocks()) &&
         layer->IsLinear() && layer->data->rank() == layer->output_shape.ndim() &&
         !layer->data->shape.HasZero();
}

std::string JoiningKey(const Layer& layer) {
  const auto* param = layer.As<BlockQuantizedFullyConnectedParam>();
  if (param == nullptr) return "";
  const bool has_packed_zeros = layer.block_arrays.back()->dtype == kUint8;
  std::string key = StrCat(param->bits, " ", param->block_size, " ", param->with_zero_point,
                           has_packed_zeros, param->quantize_data, layer.bias != nullptr);
  for (const double value : param->code_values) key += " " + ExactText(value);
  return key;
}

Value* JoinBlockLayers(Program& program, const std::vector<Layer>& layers,
                       const FusionParam& gate) {
  JoinedBlockQuantizedParam param{Fused(*layers[0].As<BlockQuantizedFullyConnectedParam>(), gate),
                                  static_cast<int>(layers.size()),
                                  gate.activation != fused_enum::kNone};
  param.no_bias = layers[0].bias == nullptr;
  Values inputs{layers[0].data};
  for (const Layer& layer : layers) AppendArrays(layer, &inputs);
  return program.Add(&kJoinedBlockQuantizedOp, inputs, param);
}

}  // namespace dnnl_ops::graph
