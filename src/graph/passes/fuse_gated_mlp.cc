// Finds down(activation(gate(x)) * up(x)), where all three are FullyConnected.
#include "dnnl_ops/ops/attention.h"
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

std::optional<int> GateActivationOf(const Node& node) {
  switch (ActivationOf(node).activation) {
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

Value* Fuse(Program& program, const Layer& down) {
  const Node* product = SoleProducer(down.data);
  if (product == nullptr || !product->Is(Ops().broadcast_mul)) return nullptr;
  for (const auto& [gated, raised] : EitherOrder(*product)) {
    const Node* function = SoleProducer(gated);
    const std::optional<int> kind =
        function != nullptr ? GateActivationOf(*function) : std::nullopt;
    if (!kind) continue;
    const std::optional<Layer> gate = Layer::Of(function->inputs[0]);
    const std::optional<Layer> up = Layer::Of(raised);
    if (!IsProjection(gate) || !IsProjection(up) || gate->data != up->data ||
        !Matches(gated->shape, raised->shape))
      continue;
    Values inputs{gate->data, gate->weight, up->weight, down.weight};
    for (Value* bias : {gate->bias, up->bias, down.bias}) {
      if (bias != nullptr && bias->rank() == 1) inputs.push_back(bias);
    }
    const bool no_bias = gate->bias == nullptr && up->bias == nullptr && down.bias == nullptr;
    if (no_bias || inputs.size() == 7)
      return program.Add(Ops().gated_mlp, inputs, GatedMLPParam{*kind, no_bias});
  }
  return nullptr;
}

}  // namespace

void FuseGatedMlps(Program& program) {
  program.Rewrite([&](const Node& node) {
    const std::optional<Layer> down = Layer::Of(node);
    return IsProjection(down) ? Fuse(program, *down) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
