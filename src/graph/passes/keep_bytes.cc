// Keeps arrays in 8 bits through what lies between a dequantization and a quantization: additions,
// which move into the 8-bit layer before them, pooling, joining, reshaping and transposing.
#include <algorithm>

#include "base/axes.h"
#include "dnnl_ops/ops/pooling.h"
#include "dnnl_ops/ops/reduction.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/passes/quantized.h"
#include "kernels/quantization/epilogue.h"

namespace dnnl_ops::graph {
namespace {

std::optional<Quantization> ModerateBytes(Program& program, const Value* reals) {
  const auto form = Quantization::Behind(program, reals);
  return form && IsDivisor(program, form->scale) ? form : std::nullopt;
}

bool AreAlike(Program& program, const Quantization& a, const Quantization& b) {
  const auto zero_point = ScalarOf(program, a.zero_point);
  return a.integers->dtype == b.integers->dtype && zero_point &&
         ScalarOf(program, b.zero_point) == zero_point &&
         ScalarOf(program, a.scale) == ScalarOf(program, b.scale);
}

Value* Requantized(Program& program, const Quantization& from, const Quantization& to) {
  if (AreAlike(program, from, to)) return from.integers;
  return program.Add(Ops().requantize_linear,
                     {from.integers, from.scale, from.zero_point, to.scale, to.zero_point});
}

// For a node that only moves or chooses elements, so that rounding may as well come before it.
Value* MoveBytes(Program& program, const Node& node, const Quantization& output) {
  const bool pools = node.Is(Ops().pooling) &&
                     node.param<PoolingParam>().pool_type == pool_enum::kMaxPooling &&
                     ScalarOf(program, output.scale) > 0.0;
  const bool joins = node.Is(Ops().concat);
  if (!pools && !joins && !KeepsPlainOrder(node) && !PermutationOf(node)) return nullptr;
  Values inputs;
  for (size_t i = 0; i < (joins ? node.inputs.size() : 1); ++i) {
    const auto input = ModerateBytes(program, node.inputs[i]);
    if (!input) return nullptr;
    inputs.push_back(Requantized(program, *input, output));
  }
  return KeepsPlainOrder(node) ? program.Reshape(inputs[0], node.outputs[0]->shape)
                               : program.AddLike(node, inputs);
}

// The product is still rounded to 8 bits before the addition, as the model says.
Value* AddInLayer(Program& program, const Value* reals, const Quantization& product,
                  const Quantization& other, const Quantization& output, bool with_relu) {
  std::optional<QuantizedLayer> layer =
      SoleProducer(reals) != nullptr ? QuantizedLayer::Of(product.integers) : std::nullopt;
  const int dtype = output.integers->dtype;
  if (!layer || !layer->IsLinear() || layer->output.out_type != dtype ||
      other.integers->dtype != dtype ||
      !AreAlike(program, product, {product.integers, layer->rest[0], layer->rest[1]}))
    return nullptr;
  layer->output.with_relu = with_relu;
  layer->output.fusion.with_sum = true;
  layer->rest = {output.scale,     output.zero_point, other.integers,    other.scale,
                 other.zero_point, product.scale,     product.zero_point};
  return layer->AddTo(program);
}

Value* AddBytes(Program& program, const Node* node, const Quantization& output) {
  const bool with_relu = ActivationOf(*node).activation == fused_enum::kReLU;
  if (with_relu) node = SoleProducer(node->inputs[0]);
  if (node == nullptr || !IsAddition(*node)) return nullptr;
  const auto lhs = ModerateBytes(program, node->inputs[0]);
  const auto rhs = ModerateBytes(program, node->inputs[1]);
  if (!lhs || !rhs || !Matches(lhs->integers->shape, rhs->integers->shape)) return nullptr;
  if (Value* sum = AddInLayer(program, node->inputs[0], *lhs, *rhs, output, with_relu)) return sum;
  if (Value* sum = AddInLayer(program, node->inputs[1], *rhs, *lhs, output, with_relu)) return sum;
  return program.Add(Ops().quantized_add,
                     {lhs->integers, lhs->scale, lhs->zero_point, rhs->integers, rhs->scale,
                      rhs->zero_point, output.scale, output.zero_point},
                     QuantizedAddParam{with_relu});
}

// The struct of an average pooling, or of one that equals a mean over all spatial axes.
std::optional<PoolingParam> AverageOf(const Node& node) {
  if (node.Is(Ops().pooling) && node.param<PoolingParam>().pool_type == pool_enum::kAvgPooling)
    return node.param<PoolingParam>();
  if (!node.Is(Ops().mean) || node.outputs[0]->dtype != kFloat32) return std::nullopt;
  const auto& mean = node.param<ReduceParam>();
  const SizeList& shape = node.inputs[0]->shape;
  const auto is_spatial = [&](dim_t axis) { return CheckedAxis(axis, shape.Example()) >= 2; };
  // A mean over the last axis of three is more likely that of a norm, whose data is plain.
  if (shape.ndim() < 4 || shape.ndim() > 5 || mean.exclude || !mean.axis ||
      mean.axis->ndim() != shape.ndim() - 2 ||
      !std::all_of(mean.axis->begin(), mean.axis->end(), is_spatial) || shape.HasZero())
    return std::nullopt;
  PoolingParam pooling;
  pooling.pool_type = pool_enum::kAvgPooling;
  pooling.global_pool = true;
  return pooling;
}

// To float32. A quantization that follows is taken in later.
Value* AverageBytes(Program& program, const Node& node) {
  const std::optional<PoolingParam> param = AverageOf(node);
  const auto input = param ? ModerateBytes(program, node.inputs[0]) : std::nullopt;
  if (!input) return nullptr;
  const SizeList& shape = input->integers->shape;
  const bool is_last = param->layout == kNWC || param->layout == kNHWC || param->layout == kNDHWC;
  const int first_axis = is_last ? 1 : 2;
  const Size taps = param->global_pool ? shape.Product(first_axis, first_axis + shape.ndim() - 2)
                                       : SizeList(param->kernel).Product(0, param->kernel.ndim());
  // The kernel's lanes are channels, so with few of them the float32 kernels are faster.
  constexpr dim_t kLeastChannels = 64;
  if (taps > int8::kMostWindowTaps || (is_last ? shape.back() : shape[1]) < kLeastChannels)
    return nullptr;
  return program.Reshape(program.Add(Ops().quantized_pooling,
                                     {input->integers, input->scale, input->zero_point}, *param),
                         node.outputs[0]->shape);
}

Value* QuantizeAverage(Program& program, const Value* reals, const Quantization& output) {
  const Node* node = SoleProducer(reals);
  while (node != nullptr && KeepsPlainOrder(*node)) node = SoleProducer(node->inputs[0]);
  if (node == nullptr || !node->Is(Ops().quantized_pooling) ||
      node->outputs[0]->dtype != kFloat32 || !IsDivisor(program, node->inputs[1]))
    return nullptr;
  Values inputs = node->inputs;
  inputs.insert(inputs.end(), {output.scale, output.zero_point});
  return program.Reshape(program.AddLike(*node, inputs), reals->shape);
}

Value* Quantize(Program& program, const Node& node) {
  const auto output = Quantization::Of(program, &node);
  const Value* reals = node.inputs[0];
  if (!output || !output->IsPerTensor() || !IsDivisor(program, output->scale) ||
      reals->producer == nullptr || reals->index != 0)
    return nullptr;
  if (const auto input = ModerateBytes(program, reals))
    return Requantized(program, *input, *output);
  if (Value* average = QuantizeAverage(program, reals, *output)) return average;
  if (Value* moved = MoveBytes(program, *reals->producer, *output)) return moved;
  const Node* sum = SoleProducer(reals);
  return sum != nullptr ? AddBytes(program, sum, *output) : nullptr;
}

}  // namespace

void KeepBytes(Program& program) {
  program.Rewrite([&](const Node& node) {
    return node.Is(Ops().quantize_linear) ? Quantize(program, node) : AverageBytes(program, node);
  });
}

}  // namespace dnnl_ops::graph
