// Finds layer and RMS norms that are spelled out, and then gives them the scale and the shift that
// follow.
#include "base/axes.h"
#include "base/element_type.h"
#include "dnnl_ops/ops/elementwise.h"
#include "dnnl_ops/ops/normalization.h"
#include "dnnl_ops/ops/reduction.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// The one axis over which `value` is a mean that keeps it, or -1.
int AxisOfMean(const Value* value) {
  const Node* mean = ProducerOf(value, Ops().mean);
  if (mean == nullptr || mean->inputs[0]->dtype != value->dtype) return -1;
  const auto& param = mean->param<ReduceParam>();
  if (!param.keepdims || param.exclude || !param.axis || param.axis->ndim() != 1 ||
      value->rank() == 0)
    return -1;
  return CheckedAxis(static_cast<int>((*param.axis)[0]), value->shape.Example());
}

// x if `value` is x - mean(x) along the axis, or null.
Value* Uncentered(const Value* value, int axis) {
  const Node* difference = ProducerOf(value, Ops().broadcast_sub);
  if (difference == nullptr || difference->param<BinaryParam>().alpha != 1) return nullptr;
  const Value* mean = difference->inputs[1];
  return AxisOfMean(mean) == axis && mean->producer->inputs[0] == difference->inputs[0]
             ? difference->inputs[0]
             : nullptr;
}

// For values / sqrt(radicand), where that is mean(values^2) + eps.
Value* AsNorm(Program& program, Value* values, const Value* radicand) {
  if (radicand->producer == nullptr || !IsAddition(*radicand->producer) ||
      radicand->dtype != values->dtype || radicand->rank() != values->rank())
    return nullptr;
  for (const auto& [mean, small] : EitherOrder(*radicand->producer)) {
    const int axis = AxisOfMean(mean);
    const Node* square =
        axis >= 0 ? ProducerOf(mean->producer->inputs[0], Ops().broadcast_mul) : nullptr;
    const double eps = ScalarOf(program, small).value_or(-1);
    if (square == nullptr || square->inputs[0] != square->inputs[1] || !(eps >= 0 && eps <= 1))
      continue;
    const auto unscaled = [&](auto param) {
      param.axis = axis;
      param.eps = eps;
      param.no_gamma = true;
      return param;
    };
    // Exporters may subtract the mean twice, in two nodes.
    if (Value* x = Uncentered(values, axis);
        x != nullptr && x == Uncentered(square->inputs[0], axis)) {
      LayerNormParam param = unscaled(LayerNormParam());
      param.no_beta = true;
      return program.Add(Ops().layer_norm, {x}, param);
    }
    if (square->inputs[0] == values)
      return program.Add(Ops().rms_norm, {values}, unscaled(RMSNormParam()));
  }
  return nullptr;
}

// What `factor` is one over the root of, or null.
const Value* InverseRootOf(Program& program, const Value* factor) {
  if (const Node* inverse = ProducerOf(factor, Ops().rsqrt)) return inverse->inputs[0];
  const Node* quotient = ProducerOf(factor, Ops().broadcast_div);
  if (quotient == nullptr || ScalarOf(program, quotient->inputs[0]) != 1.0)
    quotient = ProducerOf(factor, Ops().reciprocal);
  const Node* root =
      quotient != nullptr ? ProducerOf(quotient->inputs.back(), Ops().sqrt) : nullptr;
  return root != nullptr ? root->inputs[0] : nullptr;
}

// Gives a norm its scale or its shift. A scale cannot follow a shift.
Value* WithParameter(Program& program, const Value* normed, Value* parameter, bool is_scale) {
  const Node* node = SoleProducer(normed);
  if (node == nullptr || !node->IsAny({Ops().layer_norm, Ops().rms_norm}) ||
      parameter->dtype != normed->dtype)
    return nullptr;
  const bool is_layer = node->Is(Ops().layer_norm);
  const auto last_axis_of = [&](const auto& param) {
    const int axis = CheckedAxis(param.axis, normed->shape.Example());
    return param.trailing_axes && axis + 1 < normed->rank() ? -1 : axis;
  };
  const int axis = is_layer ? last_axis_of(node->param<LayerNormParam>())
                            : last_axis_of(node->param<RMSNormParam>());
  const bool has_room =
      is_scale ? node->inputs.size() == 1 : is_layer && node->param<LayerNormParam>().no_beta;
  if (!has_room || axis < 0 || !LiesAlong(parameter, normed->shape, axis)) return nullptr;
  std::any param = node->attrs().parsed;
  if (auto* layer = std::any_cast<LayerNormParam>(&param)) {
    (is_scale ? layer->no_gamma : layer->no_beta) = false;
  } else {
    std::any_cast<RMSNormParam&>(param).no_gamma = false;
  }
  Values inputs = node->inputs;
  inputs.push_back(program.Reshape(parameter, {normed->shape[axis]}));
  program.NameNextNodes(node->name());
  return program.Add(node->op(), inputs, param);
}

// The same for a scale or a shift of each channel, where a norm is over the length of (batch,
// channels, length). Adaptive instance norm (AdaIN) computes them from a style.
Value* WithChannelParameter(Program& program, const Value* normed, Value* parameter,
                            bool is_scale) {
  const Node* node = SoleProducer(normed);
  if (node == nullptr || normed->rank() != 3 || parameter->dtype != normed->dtype) return nullptr;
  InstanceNormParam param;
  if (node->Is(Ops().instance_norm)) {
    param = node->param<InstanceNormParam>();
  } else if (node->Is(Ops().layer_norm) && node->inputs.size() == 1 &&
             CheckedAxis(node->param<LayerNormParam>().axis, normed->shape.Example()) == 2) {
    param = {node->param<LayerNormParam>().eps, true, true};
  } else {
    return nullptr;
  }
  const bool has_room = is_scale ? node->inputs.size() == 1 : param.no_beta;
  // A single channel may be a batch's only token, and the parameter then belongs to all of them.
  if (!has_room || parameter->size().example() < 2 || !LiesAlong(parameter, normed->shape, 1))
    return nullptr;
  (is_scale ? param.no_gamma : param.no_beta) = false;
  Values inputs = node->inputs;
  inputs.push_back(program.Reshape(parameter, {normed->shape[1]}));
  program.NameNextNodes(node->name());
  return program.Add(Ops().instance_norm, inputs, param);
}

Value* Fuse(Program& program, const Node& node) {
  if (node.Is(Ops().broadcast_div)) {
    const Node* root = ProducerOf(node.inputs[1], Ops().sqrt);
    return root != nullptr ? AsNorm(program, node.inputs[0], root->inputs[0]) : nullptr;
  }
  const bool multiplies = node.Is(Ops().broadcast_mul);
  if (!multiplies && !IsAddition(node)) return nullptr;
  for (const auto& [values, other] : EitherOrder(node)) {
    const Value* radicand = multiplies ? InverseRootOf(program, other) : nullptr;
    Value* fused = radicand != nullptr ? AsNorm(program, values, radicand)
                                       : WithParameter(program, values, other, multiplies);
    if (fused == nullptr) fused = WithChannelParameter(program, values, other, multiplies);
    // The 1 over the root may have more axes than the data, or a wider type.
    if (fused != nullptr && fused->dtype == node.outputs[0]->dtype)
      return program.Reshape(fused, node.outputs[0]->shape);
  }
  return nullptr;
}

}  // namespace

void FuseNorms(Program& program) {
  program.Rewrite([&](const Node& node) {
    const int dtype = node.outputs[0]->dtype;
    return IsFloat(dtype) && !IsFloat8(dtype) ? Fuse(program, node) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
