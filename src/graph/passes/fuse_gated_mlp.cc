// Finds down(activation(gate(x)) * up(x)), where all three are FullyConnected.
#include "graph/passes/layer.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// One that acts on the last axis alone, with nothing fused.
bool IsProjection(const std::optional<Layer>& layer) {
  return layer && layer->op == "FullyConnected" && layer->IsLinear() &&
         layer->data->rank() == layer->output_shape.ndim() && layer->data->size() > 0;
}

Value* Fuse(Program& program, const Layer& down) {
  const Node* product = SoleProducer(down.data);
  if (product == nullptr || !product->Is("broadcast_mul")) return nullptr;
  for (const auto& [gated, raised] : EitherOrder(*product)) {
    const Node* function = SoleProducer(gated);
    const std::string kind = function != nullptr ? ActivationOf(*function)["activation"] : "";
    if (kind != "silu" && kind != "gelu" && kind != "gelu_tanh" && kind != "relu") continue;
    const std::optional<Layer> gate = Layer::Of(function->inputs[0]);
    const std::optional<Layer> up = Layer::Of(raised);
    if (!IsProjection(gate) || !IsProjection(up) || gate->data != up->data ||
        gated->shape != raised->shape)
      continue;
    Values inputs{gate->data, gate->weight, up->weight, down.weight};
    for (Value* bias : {gate->bias, up->bias, down.bias}) {
      if (bias != nullptr && bias->rank() == 1) inputs.push_back(bias);
    }
    const bool no_bias = gate->bias == nullptr && up->bias == nullptr && down.bias == nullptr;
    if (no_bias || inputs.size() == 7)
      return program.Add("GatedMLP", inputs,
                         {{"act_type", kind}, {"no_bias", no_bias ? "True" : "False"}});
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
