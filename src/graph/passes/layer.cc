#include "graph/passes/layer.h"

#include "base/element_type.h"
#include "dnnl_ops/ops/fused.h"
#include "dnnl_ops/registry.h"
#include "graph/passes/match.h"

namespace dnnl_ops::graph {
namespace {

// As a vector of `channels` elements in the type that the layer sums in.
Value* AsChannels(Program& program, Value* operand, dim_t channels, int dtype) {
  Value* vector = program.Reshape(program.Cast(operand, ComputeType(dtype)),
                                  {static_cast<dim_t>(operand->size())});
  return vector->shape[0] == channels
             ? vector
             : program.Add("broadcast_to", {vector}, {{"shape", std::to_string(channels)}});
}

// The weight's shape as (groups, outer, channels of a group, inner).
TShape PartsOfWeight(const Layer& layer) {
  const TShape& shape = layer.weight->shape;
  const dim_t channels = layer.output_shape[layer.channel_axis];
  if (layer.op != "Deconvolution")
    return {1, 1, channels, static_cast<dim_t>(shape.Size()) / channels};
  const int axis = layer.channel_axis == 1 ? 1 : shape.ndim() - 1;
  const dim_t groups = channels / shape[axis];
  return {groups, static_cast<dim_t>(shape.ProdShape(0, axis)) / groups, shape[axis],
          static_cast<dim_t>(shape.ProdShape(axis + 1, shape.ndim()))};
}

}  // namespace

std::optional<Layer> Layer::Of(const Value* value) {
  const Node* node = SoleProducer(value);
  return node != nullptr ? Of(*node) : std::nullopt;
}

std::optional<Layer> Layer::Of(const Node& node) {
  constexpr std::string_view kFused = "Fused";
  std::string op = node.attrs.op->name;
  if (op.rfind(kFused, 0) == 0) op.erase(0, kFused.size());
  if (op != "Convolution" && op != "Deconvolution" && op != "FullyConnected") return std::nullopt;

  Layer layer{op,      node.attrs.name,        {}, {}, node.inputs[0], node.inputs[1], nullptr,
              nullptr, node.outputs[0]->shape, 1};
  const std::vector<std::string> ports = ListInputs(node.attrs);
  for (size_t i = 2; i < ports.size(); ++i)
    (ports[i] == "bias" ? layer.bias : layer.sum) = node.inputs[i];
  for (const auto& entry : node.attrs.dict) {
    if (entry.first != "with_sum")
      (entry.first.rfind("activation", 0) == 0 ? layer.activation : layer.attributes).insert(entry);
  }
  if (node.Is("Convolution")) layer.geometry = &node.param<ConvolutionParam>();
  if (node.Is("FusedConvolution")) layer.geometry = &node.param<FusedConvolutionParam>();
  const auto layout = layer.attributes.find("layout");
  if (op == "FullyConnected" ||
      (layout != layer.attributes.end() && layout->second.find("WC") != std::string::npos))
    layer.channel_axis = node.outputs[0]->rank() - 1;
  return layer;
}

bool Layer::IsPerChannel(const Value* operand) const {
  return operand->is_constant && operand->rank() <= output_shape.ndim() &&
         (operand->size() == 1 || LiesAlong(operand, output_shape, channel_axis));
}

Value* Layer::LargestWeights(Program& program) const {
  Value* parts = program.Reshape(weight, PartsOfWeight(*this));
  const Attributes others = {{"axis", "(1,3)"}};
  return program.Add("broadcast_maximum",
                     {program.Add("max", {parts}, others),
                      program.Add("negative", {program.Add("min", {parts}, others)})});
}

void Layer::Scale(Program& program, Value* factors) {
  const int dtype = weight->dtype;
  const dim_t channels = output_shape[channel_axis];
  factors = AsChannels(program, factors, channels, dtype);
  if (bias != nullptr)
    bias = program.Add("broadcast_mul", {AsChannels(program, bias, channels, dtype), factors});

  const TShape shape = weight->shape;
  const TShape parts = PartsOfWeight(*this);
  Value* wide = program.Reshape(program.Cast(weight, ComputeType(dtype)), parts);
  wide = program.Add("broadcast_mul", {wide, program.Reshape(factors, {parts[0], 1, parts[2], 1})});
  weight = program.Cast(program.Reshape(wide, shape), dtype);
}

void Layer::Shift(Program& program, Value* offsets) {
  const dim_t channels = output_shape[channel_axis];
  offsets = AsChannels(program, offsets, channels, weight->dtype);
  bias = bias == nullptr
             ? offsets
             : program.Add("broadcast_add",
                           {AsChannels(program, bias, channels, weight->dtype), offsets});
}

Value* Layer::AddTo(Program& program) const {
  Attributes all = attributes;
  all.insert(activation.begin(), activation.end());
  all["no_bias"] = bias == nullptr ? "True" : "False";
  if (sum != nullptr) all["with_sum"] = "True";
  Values inputs{data, weight};
  for (Value* optional : {bias, sum}) {
    if (optional != nullptr) inputs.push_back(optional);
  }
  NodeAttrs attrs = MakeAttrs(IsLinear() ? op : "Fused" + op, all);
  attrs.name = name;
  return program.Add(attrs, inputs)[0];
}

}  // namespace dnnl_ops::graph
