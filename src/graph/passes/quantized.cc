#include "graph/passes/quantized.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "dnnl_ops/ops/movement.h"
#include "graph/passes/match.h"
#include "operator/conv/convolution_rules.h"

namespace dnnl_ops::graph {
namespace {

template <typename Plain, typename Quantized>
QuantizedLayer TakeApart(const Node& node) {
  const auto& param = node.param<Quantized>();
  auto input = node.inputs.begin();
  const auto next = [&](bool is_there = true) { return is_there ? *input++ : nullptr; };
  const bool has_scales = param.out_type != kInt32;
  return {node.name(),
          static_cast<const Plain&>(param),
          static_cast<const QuantizedOutputParam&>(param),
          node.outputs[0]->shape,
          next(),
          next(),
          next(!param.no_bias),
          next(),
          next(),
          next(has_scales),
          next(has_scales),
          Values(input, node.inputs.end())};
}

}  // namespace

std::optional<Quantization> Quantization::Of(Program& program, const Node* node) {
  if (node == nullptr) return std::nullopt;
  const bool quantizes = node->Is(Ops().quantize_linear);
  Value* integers = quantizes ? node->outputs[0] : node->inputs[0];
  const Value* reals = quantizes ? node->inputs[0] : node->outputs[0];
  if (TypeSize(integers->dtype) != 1 || reals->dtype != kFloat32 ||
      node->inputs[1]->dtype != kFloat32)
    return std::nullopt;
  return Quantization{
      integers, node->inputs[1],
      node->inputs.size() > 2 ? node->inputs[2] : program.Numbers({}, {0}, integers->dtype)};
}

std::optional<Quantization> Quantization::Behind(Program& program, const Value* reals) {
  const auto form = Of(program, ProducerOf(reals, Ops().dequantize_linear));
  return form && form->IsPerTensor() ? form : std::nullopt;
}

bool Quantization::IsPerTensor() const {
  return Matches(scale->size(), 1) && Matches(zero_point->size(), 1);
}

bool IsModerate(Program& program, Value* value, double least) {
  if (!value->is_constant) return false;
  const std::vector<double> numbers = program.NumbersOf(value);
  return std::all_of(numbers.begin(), numbers.end(), [&](double number) {
    return number == 0 || (std::abs(number) >= least && std::abs(number) <= 0x1p40);
  });
}

bool IsDivisor(Program& program, Value* scale) {
  return ScalarOf(program, scale).value_or(0) != 0 && IsModerate(program, scale);
}

std::optional<QuantizedLayer> QuantizedLayer::Of(const Node& node) {
  if (node.Is(Ops().quantized_convolution))
    return TakeApart<ConvolutionParam, QuantizedConvolutionParam>(node);
  if (node.Is(Ops().quantized_fully_connected))
    return TakeApart<FullyConnectedParam, QuantizedFullyConnectedParam>(node);
  return std::nullopt;
}

std::optional<QuantizedLayer> QuantizedLayer::Of(const Value* value) {
  const Node* node = SoleProducer(value);
  return node != nullptr ? Of(*node) : std::nullopt;
}

bool QuantizedLayer::IsPerChannel(const Value* operand) const {
  const auto* convolution = std::get_if<ConvolutionParam>(&param);
  const int axis = convolution != nullptr
                       ? ConvolutionRules<ConvolutionParam>::ChannelAxis(*convolution)
                       : output_shape.ndim() - 1;
  return operand->rank() <= output_shape.ndim() &&
         (Matches(operand->size(), 1) || LiesAlong(operand, output_shape, axis));
}

Value* QuantizedLayer::AsChannels(Program& program, Value* operand) const {
  return program.BroadcastTo(program.Reshape(operand, {operand->size()}), {weight->shape[0]});
}

Value* QuantizedLayer::AddTo(Program& program) const {
  Values inputs{data, weight, bias, data_zero_point, weight_zero_point, data_scale, weight_scale};
  inputs.erase(std::remove(inputs.begin(), inputs.end(), nullptr), inputs.end());
  inputs.insert(inputs.end(), rest.begin(), rest.end());
  const auto add = [&](const Op* op, auto whole) {
    whole.no_bias = bias == nullptr;
    NodeAttrs attrs = TypedAttrs(op, whole);
    attrs.name = name;
    return program.Add(attrs, inputs)[0];
  };
  if (const auto* convolution = std::get_if<ConvolutionParam>(&param))
    return add(Ops().quantized_convolution, QuantizedConvolutionParam{*convolution, output});
  return add(Ops().quantized_fully_connected,
             QuantizedFullyConnectedParam{std::get<FullyConnectedParam>(param), output});
}

std::optional<std::string> QuantizedSiblingKey(Program& program, const Node& node) {
  const auto layer =
      node.Is(Ops().quantized_fully_connected) ? QuantizedLayer::Of(node) : std::nullopt;
  if (!layer || layer->output.out_type != kFloat32 || !layer->IsLinear() ||
      layer->data->is_constant || layer->data->rank() != layer->output_shape.ndim())
    return std::nullopt;
  for (const Value* own :
       {layer->weight, layer->bias, layer->weight_zero_point, layer->weight_scale}) {
    if (own != nullptr && !own->is_constant) return std::nullopt;
  }
  std::string key = StrCat(layer->weight->dtype, " ", layer->weight_scale->dtype, " ",
                           layer->bias != nullptr ? layer->bias->dtype : kFloat32);
  for (Value* shared : {layer->data_zero_point, layer->data_scale}) {
    const std::optional<double> number = ScalarOf(program, shared);
    key += number ? StrCat(" =", __builtin_bit_cast(uint64_t, *number))
                  : StrCat(" @", reinterpret_cast<uintptr_t>(shared));
  }
  return key;
}

Value* JoinQuantizedSiblings(Program& program, const std::vector<const Node*>& siblings) {
  std::vector<QuantizedLayer> layers;
  layers.reserve(siblings.size());
  for (const Node* node : siblings) layers.push_back(*QuantizedLayer::Of(*node));
  const auto join = [&](Value* QuantizedLayer::*field) {
    Values parts;
    for (const QuantizedLayer& layer : layers) {
      Value* part = layer.*field != nullptr ? layer.*field : program.Numbers({}, {0}, kFloat32);
      parts.push_back(field == &QuantizedLayer::weight ? part : layer.AsChannels(program, part));
    }
    return program.Add(Ops().concat, parts, ConcatParam{static_cast<int>(parts.size()), 0});
  };
  QuantizedLayer joined = layers[0];
  for (const auto field : {&QuantizedLayer::weight, &QuantizedLayer::bias,
                           &QuantizedLayer::weight_zero_point, &QuantizedLayer::weight_scale})
    joined.*field = join(field);
  std::get<FullyConnectedParam>(joined.param).num_hidden =
      static_cast<int>(joined.weight->shape[0].Pin());
  return joined.AddTo(program);
}

}  // namespace dnnl_ops::graph
