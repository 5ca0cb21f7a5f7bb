// Finds down(activation(gate(x)) * up(x)), where all three are FullyConnected. With weights in
// blocks, gate and up become one product, and down stays a layer that can take a residual sum.
#include "dnnl_ops/ops/attention.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

std::optional<int> GateActivationOf(const FusionParam& function) {
  switch (function.activation) {
    case fused_enum::kSiLU:
      return gated_mlp_enum::kSiLU;
    case fused_enum::kGELU:
      return gated_mlp_enum::kGELU;
    case fused_enum::kGELUTanh:
      return gated_mlp_enum::kGELUTanh;
    case fused_enum::kReLU:
      return gated_mlp_enum::kReLU;
    default:
      return std::nullopt;
  }
}

// activation(gate(x)) * up(x)
struct GatedPair {
  Layer gate;
  Layer up;
  FusionParam activation;
};

std::optional<GatedPair> GatedPairOf(const Node* product) {
  if (product == nullptr || !product->Is(Ops().broadcast_mul)) return std::nullopt;
  for (const auto& [gated, raised] : EitherOrder(*product)) {
    const Node* function = SoleProducer(gated);
    const FusionParam activation = function != nullptr ? ActivationOf(*function) : FusionParam();
    if (activation.activation == fused_enum::kNone) continue;
    const std::optional<Layer> gate = Layer::Of(function->inputs[0]);
    const std::optional<Layer> up = Layer::Of(raised);
    if (IsProjection(gate) && IsProjection(up) && gate->data == up->data &&
        JoiningKey(*gate) == JoiningKey(*up) && Matches(gated->shape, raised->shape))
      return GatedPair{*gate, *up, activation};
  }
  return std::nullopt;
}

Value* Fuse(Program& program, const Layer& down) {
  const std::optional<GatedPair> pair = GatedPairOf(SoleProducer(down.data));
  if (!pair || pair->gate.HasBlocks() || down.HasBlocks()) return nullptr;
  const auto& [gate, up, activation] = *pair;
  const std::optional<int> kind = GateActivationOf(activation);
  Values inputs{gate.data, gate.weight, up.weight, down.weight};
  for (Value* bias : {gate.bias, up.bias, down.bias}) {
    if (bias != nullptr && bias->rank() == 1) inputs.push_back(bias);
  }
  const bool no_bias = gate.bias == nullptr && up.bias == nullptr && down.bias == nullptr;
  if (!kind || (!no_bias && inputs.size() != 7)) return nullptr;
  return program.Add(Ops().gated_mlp, inputs, GatedMLPParam{*kind, no_bias});
}

}  // namespace

void FuseGatedMlps(Program& program) {
  program.Rewrite([&](const Node& node) {
    if (const std::optional<GatedPair> pair = GatedPairOf(&node); pair && pair->gate.HasBlocks())
      return JoinBlockLayers(program, {pair->gate, pair->up}, pair->activation);
    const std::optional<Layer> down = Layer::Of(node);
    return IsProjection(down) ? Fuse(program, *down) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
