// Moves a residual addition, and then an activation, into the epilogue of the layer before them.
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

Value* FuseSum(Program& program, const Node& node) {
  for (const auto& [product, other] : EitherOrder(node)) {
    std::optional<Layer> layer = Layer::Of(product);
    if (!layer || !layer->IsLinear() || !Matches(other->shape, product->shape)) continue;
    layer->sum = other;
    return layer->AddTo(program);
  }
  return nullptr;
}

}  // namespace

void FuseEpilogues(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    if (IsAddition(node)) return FuseSum(program, node);
    const FusionParam activation = ActivationOf(node);
    std::optional<Layer> layer =
        activation.activation == fused_enum::kNone ? std::nullopt : Layer::Of(node.inputs[0]);
    if (!layer || layer->Activates()) return nullptr;
    layer->activation = activation;
    return layer->AddTo(program);
  });
}

}  // namespace dnnl_ops::graph
