// Moves a residual addition, and then an activation, into the epilogue of the layer before them.
#include <cmath>

#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/elementwise.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

Attributes Named(const std::string& activation) { return {{"activation", activation}}; }

// The fused operators' attributes for this node, or none if they lack it.
Attributes ActivationOf(const Node& node) {
  if (node.IsAny({"relu", "sigmoid", "tanh", "silu", "hard_swish"}))
    return Named(node.attrs.op->name);
  if (node.Is("gelu"))
    return Named(node.param<UnaryParam>().approximate == 0 ? "gelu" : "gelu_tanh");
  if (node.Is("clip")) {
    const auto& param = node.param<UnaryParam>();
    if (!(param.a_min.value_or(-HUGE_VAL) <= param.a_max.value_or(HUGE_VAL))) return {};
    const auto text = [](std::optional<double> bound) {
      return bound ? ExactText(*bound) : "None";
    };
    return {{"activation", "clip"},
            {"activation_min", text(param.a_min)},
            {"activation_max", text(param.a_max)}};
  }
  if (node.Is("hard_sigmoid") && node.param<UnaryParam>().beta == 0.5) {
    return {{"activation", "hard_sigmoid"},
            {"activation_slope", ExactText(node.param<UnaryParam>().alpha)}};
  }
  if (node.Is("Activation")) {
    const int type = node.param<ActivationParam>().act_type;
    if (type == activation::kReLU) return Named("relu");
    if (type == activation::kSigmoid) return Named("sigmoid");
    if (type == activation::kTanh) return Named("tanh");
  }
  if (node.Is("LeakyReLU")) {
    const auto& param = node.param<LeakyReLUParam>();
    if (param.act_type == leakyrelu::kGELU) return Named("gelu");
    if (param.act_type == leakyrelu::kLeakyReLU)
      return {{"activation", "leaky"}, {"activation_slope", ExactText(param.slope)}};
  }
  return {};
}

Value* FuseSum(Program& program, const Node& node) {
  for (const auto& [product, other] : EitherOrder(node)) {
    std::optional<Layer> layer = Layer::Of(product);
    if (!layer || !layer->IsLinear() || other->shape != product->shape) continue;
    layer->sum = other;
    return layer->AddTo(program);
  }
  return nullptr;
}

}  // namespace

void FuseEpilogues(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    if (IsAddition(node)) return FuseSum(program, node);
    const Attributes activation = ActivationOf(node);
    std::optional<Layer> layer = activation.empty() ? std::nullopt : Layer::Of(node.inputs[0]);
    if (!layer || !layer->activation.empty()) return nullptr;
    layer->activation = activation;
    return layer->AddTo(program);
  });
}

}  // namespace dnnl_ops::graph
