// Makes 8-bit layers with a float32 output: of a layer on dequantized data and weights, and of an
// integer layer whose sums are cast and scaled. Such a layer then takes in what follows it: a bias,
// a residual sum and an activation, or a bias, a relu and a quantization.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/axes.h"
#include "base/element_type.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/passes/quantized.h"

namespace dnnl_ops::graph {
namespace {

// Per tensor or per filter. The weight of a matrix product is transposed after it is dequantized.
std::optional<Quantization> QuantizedWeight(Program& program, const Value* weight) {
  const auto axes = weight->producer != nullptr ? PermutationOf(*weight->producer) : std::nullopt;
  if (axes) weight = weight->producer->inputs[0];
  const Node* node = ProducerOf(weight, Ops().dequantize_linear);
  std::optional<Quantization> form = Quantization::Of(program, node);
  if (!form ||
      (!form->IsPerTensor() && CheckedAxis(node->param<DequantizeLinearParam>().axis,
                                           weight->shape.Example()) != (axes ? (*axes)[0] : 0)))
    return std::nullopt;
  if (axes) form->integers = program.Transpose(form->integers, *axes);
  return form;
}

// Quantizers store a bias as int32 in the units of the sums, which can then start from it. They
// give a filter that has died a bias near 2^31, which would force sums of 64 bits, so such a bias
// is better added as float32.
bool LeavesRoomForSums(const std::vector<double>& bias) {
  return std::all_of(bias.begin(), bias.end(),
                     [](double units) { return std::abs(units) <= 0x1p30; });
}

Value* BiasInUnits(Program& program, const QuantizedLayer& layer, Value* bias) {
  const Node* node = ProducerOf(bias, Ops().dequantize_linear);
  const auto data_scale = ScalarOf(program, layer.data_scale);
  if (node == nullptr || !bias->is_constant || node->inputs[0]->dtype != kInt32 || !data_scale ||
      !layer.weight_scale->is_constant)
    return bias;
  const std::vector<double> integers = program.NumbersOf(node->inputs[0]);
  const std::vector<double> reals = program.NumbersOf(bias);
  const std::vector<double> scales = program.NumbersOf(layer.weight_scale);
  for (size_t i = 0; i < integers.size(); ++i) {
    if (!IsClose(reals[i], integers[i] * *data_scale * scales[i % scales.size()], kFloat32))
      return bias;
  }
  return LeavesRoomForSums(integers) ? node->inputs[0] : bias;
}

Value* DequantizeLargeBias(Program& program, QuantizedLayer layer) {
  if (layer.output.out_type == kInt32 || layer.bias == nullptr || layer.bias->dtype != kInt32 ||
      !layer.bias->is_constant || LeavesRoomForSums(program.NumbersOf(layer.bias)))
    return nullptr;
  const auto scale = [&](Value* value) {
    return layer.AsChannels(program, program.Cast(value, kFloat32));
  };
  layer.bias = program.Add(
      Ops().broadcast_mul,
      {scale(layer.bias),
       program.Add(Ops().broadcast_mul, {scale(layer.data_scale), scale(layer.weight_scale)})});
  // The layer would refuse a bias that its output's scale takes past float32.
  const bool to_floats = layer.output.out_type == kFloat32;
  return IsModerate(program, layer.bias, 0) &&
                 (to_floats || (!layer.output.fusion.with_sum && IsDivisor(program, layer.rest[0])))
             ? layer.AddTo(program)
             : nullptr;
}

Value* QuantizeLayer(Program& program, const Layer& layer) {
  if (layer.forms->quantized == nullptr || !layer.IsLinear()) return nullptr;
  const auto data = Quantization::Behind(program, layer.data);
  const auto weight = data ? QuantizedWeight(program, layer.weight) : std::nullopt;
  if (!weight) return nullptr;
  for (Value* scale : {data->scale, weight->scale}) {
    if (scale->is_constant && !IsModerate(program, scale)) return nullptr;
  }
  QuantizedLayer quantized{
      layer.name,       {},      {kFloat32},       layer.output_shape, data->integers,
      weight->integers, nullptr, data->zero_point, weight->zero_point, data->scale,
      weight->scale};
  if (const auto* param = layer.As<ConvolutionParam>()) quantized.param = *param;
  if (const auto* param = layer.As<FullyConnectedParam>()) quantized.param = *param;
  if (layer.bias != nullptr)
    quantized.bias = quantized.AsChannels(program, BiasInUnits(program, quantized, layer.bias));
  return quantized.AddTo(program);
}

// Layers that quantize the same data dynamically share the first one's node.
class SharedQuantizations {
 public:
  void Share(Value** value) {
    const Node* node = (*value)->producer;
    if (node == nullptr || !node->Is(Ops().dynamic_quantize_linear) || node->inputs[0]->is_modified)
      return;
    const Node*& first = firsts_[node->inputs[0]];
    if (first == nullptr || first->is_dead) first = node;
    *value = first->outputs[(*value)->index];
  }

 private:
  std::unordered_map<const Value*, const Node*> firsts_;
};

// float(sums) * (data_scale * weight_scale), which is also the order of the layer's own arithmetic.
Value* FuseScale(Program& program, const Node& node, SharedQuantizations& shared) {
  for (const auto& [sums, factor] : EitherOrder(node)) {
    const Node* cast = SoleProducer(sums);
    if (cast == nullptr || !cast->Is(Ops().cast) || sums->dtype != kFloat32 ||
        factor->dtype != kFloat32)
      continue;
    std::optional<QuantizedLayer> layer = QuantizedLayer::Of(cast->inputs[0]);
    if (!layer || layer->output.out_type != kInt32 || !layer->IsLinear() ||
        !layer->IsPerChannel(factor))
      continue;
    layer->data_scale = program.Numbers({}, {1}, kFloat32);
    layer->weight_scale = factor;
    if (const Node* product = ProducerOf(factor, Ops().broadcast_mul)) {
      for (const auto& [single, other] : EitherOrder(*product)) {
        if (!Matches(single->size(), 1) || single->is_constant || single->dtype != kFloat32 ||
            other->dtype != kFloat32)
          continue;
        layer->data_scale = single;
        layer->weight_scale = other;
      }
    }
    layer->weight_scale = program.Reshape(layer->weight_scale, {layer->weight_scale->size()});
    for (Value** input : {&layer->data, &layer->data_scale, &layer->data_zero_point})
      shared.Share(input);
    layer->output.out_type = kFloat32;
    return layer->AddTo(program);
  }
  return nullptr;
}

std::optional<QuantizedLayer> LayerToFloats(const Value* reals) {
  return reals->dtype == kFloat32 ? QuantizedLayer::Of(reals) : std::nullopt;
}

Value* FuseAddition(Program& program, const Node& node) {
  for (const auto& [product, other] : EitherOrder(node)) {
    std::optional<QuantizedLayer> layer = LayerToFloats(product);
    if (!layer || !layer->IsLinear()) continue;
    if (layer->bias == nullptr && other->is_constant && layer->IsPerChannel(other)) {
      layer->bias = layer->AsChannels(program, other);
    } else if (Matches(other->shape, product->shape)) {
      layer->output.fusion.with_sum = true;
      layer->rest = {other};
    } else {
      continue;
    }
    return layer->AddTo(program);
  }
  return nullptr;
}

Value* FuseActivation(Program& program, QuantizedLayer layer, FusionParam activation) {
  if (activation.activation == fused_enum::kNone || layer.Activates()) return nullptr;
  activation.with_sum = layer.output.fusion.with_sum;
  // Only with_relu serves an 8-bit output too.
  layer.output.with_relu = activation.activation == fused_enum::kReLU;
  if (!layer.output.with_relu) layer.output.fusion = activation;
  return layer.AddTo(program);
}

Value* FuseQuantization(Program& program, QuantizedLayer layer, const Node& node) {
  const auto output = Quantization::Of(program, &node);
  const FusionParam& fusion = layer.output.fusion;
  if (!output || !output->IsPerTensor() || !IsDivisor(program, output->scale) || fusion.with_sum ||
      fusion.activation != fused_enum::kNone)
    return nullptr;
  for (Value* factor : {layer.bias, layer.data_scale, layer.weight_scale}) {
    if (factor != nullptr && IsFloat(factor->dtype) && !IsModerate(program, factor, 0))
      return nullptr;
  }
  layer.output.out_type = output->integers->dtype;
  layer.rest = {output->scale, output->zero_point};
  return layer.AddTo(program);
}

}  // namespace

void FuseQuantized(Program& program) {
  SharedQuantizations shared;
  program.Rewrite([&](const Node& node) -> Value* {
    if (const std::optional<Layer> layer = Layer::Of(node)) return QuantizeLayer(program, *layer);
    if (const auto layer = QuantizedLayer::Of(node)) return DequantizeLargeBias(program, *layer);
    if (node.Is(Ops().broadcast_mul)) return FuseScale(program, node, shared);
    if (IsAddition(node)) return FuseAddition(program, node);
    const auto before = node.inputs.empty() ? std::nullopt : LayerToFloats(node.inputs[0]);
    if (!before) return nullptr;
    return node.Is(Ops().quantize_linear) ? FuseQuantization(program, *before, node)
                                          : FuseActivation(program, *before, ActivationOf(node));
  });
}

}  // namespace dnnl_ops::graph
