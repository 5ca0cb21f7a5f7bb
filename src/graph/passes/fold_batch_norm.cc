// Folds what scales and shifts each channel by constants into the layer before it: a batch norm on
// its running statistics, and products and sums with a constant.
#include <algorithm>
#include <cmath>

#include "base/axes.h"
#include "base/element_type.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/normalization.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// The scaled weights must neither overflow nor lose their digits, which they may under a factor
// that the output can bear. Weights far below their channel's largest do not matter.
bool CanScale(Program& program, const Layer& layer, Value* factors) {
  if (!layer.IsLinear() || layer.HasBlocks() || !layer.weight->is_constant ||
      layer.weight->shape.HasZero() || (layer.bias != nullptr && !layer.bias->is_constant))
    return false;
  const bool is_narrow = layer.weight->dtype == kFloat16;
  const double least_normal = is_narrow ? 0x1p-14 : 0x1p-126;
  const double most = is_narrow ? 0x1p15 : 0x1p127;
  const std::vector<double> numbers = program.NumbersOf(factors);
  const std::vector<double> weights = program.KeptNumbersOf(layer.LargestWeights(program));
  for (size_t channel = 0; channel < weights.size(); ++channel) {
    const double factor = std::abs(numbers[channel % numbers.size()]);
    if (factor == 0) continue;
    const double scaled = factor * weights[channel];
    // A factor of a quarter costs a subnormal weight no more than two bits.
    const bool loses_digits = scaled > 0 && scaled < least_normal && factor < 0.25;
    if (!(factor >= 0x1p-40 && factor <= 0x1p40 && scaled <= most) || loses_digits) return false;
  }
  return true;
}

Value* FoldBatchNorm(Program& program, const Node& node) {
  const auto& param = node.param<BatchNormParam>();
  std::optional<Layer> layer = Layer::Of(node.inputs[0]);
  const auto is_constant = [](const Value* value) { return value->is_constant; };
  if (!layer || program.options().is_train || param.no_moving_stats ||
      CheckedAxis(param.axis, layer->output_shape.Example()) != layer->channel_axis ||
      !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant))
    return nullptr;

  const auto input = [&](size_t index) { return program.Cast(node.inputs[index], kFloat64); };
  const size_t mean = node.inputs.size() - 2;
  BinaryParam plus_eps;
  plus_eps.scalar = param.eps;
  Value* factors =
      program.Add(Ops().rsqrt, {program.Add(Ops().plus_scalar, {input(mean + 1)}, plus_eps)});
  if (!param.no_gamma && !param.fix_gamma)
    factors = program.Add(Ops().broadcast_mul, {factors, input(1)});
  if (!CanScale(program, *layer, factors)) return nullptr;
  Value* offsets =
      program.Add(Ops().negative, {program.Add(Ops().broadcast_mul, {input(mean), factors})});
  if (!param.no_beta) offsets = program.Add(Ops().broadcast_add, {offsets, input(mean - 1)});
  layer->Scale(program, factors);
  layer->Shift(program, offsets);
  return layer->AddTo(program);
}

Value* FoldArithmetic(Program& program, const Node& node) {
  const bool adds = IsAddition(node);
  if (!adds && !(node.Is(Ops().broadcast_mul) && node.inputs[0]->dtype == node.inputs[1]->dtype))
    return nullptr;
  for (const auto& [product, operand] : EitherOrder(node)) {
    std::optional<Layer> layer = Layer::Of(product);
    if (!layer || !layer->IsLinear() || !layer->IsPerChannel(operand) ||
        (!adds && !CanScale(program, *layer, operand)))
      continue;
    adds ? layer->Shift(program, operand) : layer->Scale(program, operand);
    return layer->AddTo(program);
  }
  return nullptr;
}

}  // namespace

void FoldBatchNorms(Program& program) {
  program.Rewrite([&](const Node& node) {
    return node.Is(Ops().batch_norm) ? FoldBatchNorm(program, node) : FoldArithmetic(program, node);
  });
}

}  // namespace dnnl_ops::graph
