// Computes, once, what follows from the weights and from fixed sizes. It runs last, so that
// weights which other passes replace are never computed.
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// The inputs of which a node reads only the rows that its indices name.
Values TablesOf(const Node& node) {
  if (node.Is(Ops().take)) return {node.inputs[0]};
  if (node.IsAny({Ops().embedding, Ops().block_quantized_embedding}))
    return {node.inputs.begin() + 1, node.inputs.end()};
  return {};
}

// A table that is tied to an output layer may be the transposition of its weight. A look-up needs
// whole rows, so both then read one plain copy.
void MakePlain(const Value& table, const Values& needed) {
  const ConstantArray view = table.array;
  if (view->IsDefaultData()) return;
  const ConstantArray plain = ReorderConstant(table.recipe, *view, Layout::Plain(view->shape()));
  NoteCopied(*view, *plain);
  for (Value* value : needed) {
    if (value->is_constant && AreSameView(*value->array, *view)) value->array = plain;
  }
}

}  // namespace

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
    for (const Value* table : TablesOf(*node)) {
      if (!table->is_constant) continue;
      MakePlain(*table, needed);
      NoteLookedUp(*table->array);
    }
  }
}

}  // namespace dnnl_ops::graph
