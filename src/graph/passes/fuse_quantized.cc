// Turns a layer on dequantized data and weights into an 8-bit one, which then takes in a relu and
// the quantization that follow. A pair that undoes itself, perhaps round a max pooling, is dropped.
#include <algorithm>
#include <cmath>

#include "base/axes.h"
#include "base/element_type.h"
#include "dnnl_ops/ops/pooling.h"
#include "dnnl_ops/ops/quantization.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/program/views.h"

namespace dnnl_ops::graph {
namespace {

struct Quantization {
  Value* integers;
  Value* scale;
  Value* zero_point;
};

// For either direction, between 8 bits and float32.
std::optional<Quantization> QuantizationOf(Program& program, const Node* node) {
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

bool IsPerTensor(const std::optional<Quantization>& form) {
  return form && Matches(form->scale->size(), 1) && Matches(form->zero_point->size(), 1);
}

// Whether a constant's magnitudes are at most 2^40, and 0 or at least `least`. Products and
// quotients of three such scales stay within float32.
bool IsModerate(Program& program, Value* value, double least = 0x1p-40) {
  if (!value->is_constant) return false;
  const std::vector<double> numbers = program.NumbersOf(value);
  return std::all_of(numbers.begin(), numbers.end(), [&](double number) {
    return number == 0 || (std::abs(number) >= least && std::abs(number) <= 0x1p40);
  });
}

// Per tensor or per filter. The weight of a matrix product is transposed after it is dequantized.
std::optional<Quantization> QuantizedWeight(Program& program, const Value* weight) {
  const auto axes = weight->producer != nullptr ? PermutationOf(*weight->producer) : std::nullopt;
  if (axes) weight = weight->producer->inputs[0];
  const Node* node = ProducerOf(weight, Ops().dequantize_linear);
  std::optional<Quantization> form = QuantizationOf(program, node);
  if (!form ||
      (!IsPerTensor(form) && CheckedAxis(node->param<DequantizeLinearParam>().axis,
                                         weight->shape.Example()) != (axes ? (*axes)[0] : 0)))
    return std::nullopt;
  if (axes) form->integers = program.Transpose(form->integers, *axes);
  return form;
}

Value* QuantizeLayer(Program& program, const Layer& layer) {
  if (layer.forms->quantized == nullptr || !layer.IsLinear()) return nullptr;
  const auto data = QuantizationOf(program, ProducerOf(layer.data, Ops().dequantize_linear));
  const auto weight = IsPerTensor(data) ? QuantizedWeight(program, layer.weight) : std::nullopt;
  if (!weight) return nullptr;
  for (Value* scale : {data->scale, weight->scale}) {
    if (scale->is_constant && !IsModerate(program, scale)) return nullptr;
  }
  Values inputs{data->integers, weight->integers};
  if (layer.bias != nullptr)
    inputs.push_back(program.Reshape(layer.bias, {layer.weight->shape[0]}));
  inputs.insert(inputs.end(), {data->zero_point, weight->zero_point, data->scale, weight->scale});
  const QuantizedOutputParam output{kFloat32};
  if (const auto* param = layer.As<ConvolutionParam>())
    return program.Add(layer.forms->quantized, inputs, QuantizedConvolutionParam{*param, output});
  return program.Add(layer.forms->quantized, inputs,
                     QuantizedFullyConnectedParam{*layer.As<FullyConnectedParam>(), output});
}

// The 8-bit layer whose float32 output this is, if nothing else reads that.
const Node* QuantizedLayerOf(const Value* reals) {
  const Node* layer = SoleProducer(reals);
  return layer != nullptr &&
                 layer->IsAny({Ops().quantized_convolution, Ops().quantized_fully_connected}) &&
                 reals->dtype == kFloat32
             ? layer
             : nullptr;
}

// A layer with an 8-bit output divides its scales and its bias by the output's scale, and refuses
// a quotient that is not finite. QuantizeLinear would saturate.
bool CanQuantizeOutput(Program& program, const Node& layer, Value* scale) {
  if (!IsModerate(program, scale) || ScalarOf(program, scale) == 0.0) return false;
  return std::all_of(layer.inputs.begin(), layer.inputs.end(), [&](Value* input) {
    return !IsFloat(input->dtype) || IsModerate(program, input, 0);
  });
}

// Adds the layer anew, after change(QuantizedOutputParam&).
template <typename Change>
Value* ExtendLayer(Program& program, const Node* layer, const Values& more_inputs,
                   const Change& change) {
  std::any param = layer->attrs().parsed;
  if (auto* convolution = std::any_cast<QuantizedConvolutionParam>(&param)) {
    change(*convolution);
  } else {
    change(std::any_cast<QuantizedFullyConnectedParam&>(param));
  }
  Values inputs = layer->inputs;
  inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
  program.NameNextNodes(layer->name());
  return program.Add(layer->op(), inputs, param);
}

Value* CancelPair(Program& program, const Value* reals, const Quantization& after) {
  const Node* between = reals->producer;
  if (between == nullptr) return nullptr;
  const bool pools = between->Is(Ops().pooling) &&
                     between->param<PoolingParam>().pool_type == pool_enum::kMaxPooling &&
                     reals->index == 0;
  const bool moves = pools || KeepsPlainOrder(*between) || PermutationOf(*between);
  const auto before = QuantizationOf(
      program, ProducerOf(moves ? between->inputs[0] : reals, Ops().dequantize_linear));
  if (!IsPerTensor(before) || before->integers->dtype != after.integers->dtype) return nullptr;
  const double scale = ScalarOf(program, after.scale).value_or(0);
  const auto zero_point = ScalarOf(program, after.zero_point);
  if (!(scale > 1e-30 && scale < 1e30) || ScalarOf(program, before->scale) != scale ||
      !zero_point || ScalarOf(program, before->zero_point) != zero_point)
    return nullptr;
  if (KeepsPlainOrder(*between)) return program.Reshape(before->integers, reals->shape);
  return moves ? program.AddLike(*between, {before->integers}) : before->integers;
}

Value* Fuse(Program& program, const Node& node) {
  if (const std::optional<Layer> layer = Layer::Of(node)) return QuantizeLayer(program, *layer);
  const Node* before = node.inputs.empty() ? nullptr : QuantizedLayerOf(node.inputs[0]);
  if (before != nullptr && ActivationOf(node).activation == fused_enum::kReLU)
    return ExtendLayer(program, before, {},
                       [](QuantizedOutputParam& param) { param.with_relu = true; });
  const auto output =
      node.Is(Ops().quantize_linear) ? QuantizationOf(program, &node) : std::nullopt;
  if (!IsPerTensor(output)) return nullptr;
  if (before == nullptr) return CancelPair(program, node.inputs[0], *output);
  if (!CanQuantizeOutput(program, *before, output->scale)) return nullptr;
  return ExtendLayer(
      program, before, {output->scale, output->zero_point},
      [&](QuantizedOutputParam& param) { param.out_type = output->integers->dtype; });
}

}  // namespace

void FuseQuantized(Program& program) {
  program.Rewrite([&](const Node& node) { return Fuse(program, node); });
}

}  // namespace dnnl_ops::graph
