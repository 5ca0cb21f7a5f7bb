// Computes, once, what follows from the weights and from fixed sizes. It runs last, so that
// weights which other passes replace are never computed.
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {

void FoldConstants(Program& program) {
  Values needed = program.outputs();
  for (const Node* node : program.nodes()) {
    if (!node->outputs[0]->is_constant)
      needed.insert(needed.end(), node->inputs.begin(), node->inputs.end());
  }
  for (Value* value : needed) {
    if (value->is_constant) program.Detach(value);
  }
  program.RemoveDeadNodes();
  for (const Node* node : program.nodes()) {
    if (node->Is(Ops().take) && node->inputs[0]->is_constant) NoteLookedUp(*node->inputs[0]->array);
  }
}

}  // namespace dnnl_ops::graph
