#include "graph/passes/match.h"

#include "dnnl_ops/ops/elementwise.h"

namespace dnnl_ops::graph {

Node* SoleProducer(const Value* value) {
  Node* node = value->producer;
  if (node == nullptr || value->index != 0 || value->is_constant || node->modified_inputs != 0)
    return nullptr;
  int uses = 0;
  for (const Value* output : node->outputs) uses += output->uses;
  return uses == 1 ? node : nullptr;
}

bool IsAddition(const Node& node) {
  const bool adds = node.Is("broadcast_add")
                        ? node.param<BinaryParam>().alpha == 1
                        : node.IsAny({"elemwise_add", "add_n"}) && node.inputs.size() == 2;
  return adds && node.inputs[0]->dtype == node.inputs[1]->dtype;
}

}  // namespace dnnl_ops::graph
