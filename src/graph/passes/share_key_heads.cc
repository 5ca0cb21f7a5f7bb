// Exporters spell grouped-query attention by repeating each head of the keys and values, which
// copies the whole KV cache several times. Our attention shares heads itself, so it reads the
// originals.
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// For (..., heads * repeats, length, size) that is a broadcast of (..., heads, 1, length, size),
// returns the latter. Otherwise null.
Value* BeforeRepeating(Value* repeated) {
  const Node* broadcast = Unreshaped(repeated)->producer;
  const int axis = repeated->rank() - 2;
  if (broadcast == nullptr || broadcast->op() != Ops().broadcast_to || axis < 1) return nullptr;
  Value* original = broadcast->inputs[0];
  const SizeList& whole = broadcast->outputs[0]->shape;
  if (original->is_modified || whole.ndim() != repeated->rank() + 1) return nullptr;
  SizeList single = whole;
  single[axis] = 1;
  SizeList merged = whole;
  merged[axis - 1] = whole[axis - 1] * whole[axis];
  merged.erase(merged.begin() + axis);
  return whole[axis] > 0 && Matches(original->shape, single) && Matches(repeated->shape, merged)
             ? original
             : nullptr;
}

}  // namespace

void ShareKeyHeads(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    if (node.op() != Ops().attention && node.op() != Ops().fused_attention) return nullptr;
    Value* key = BeforeRepeating(node.inputs[1]);
    Value* value = BeforeRepeating(node.inputs[2]);
    if (key == nullptr || value == nullptr) return nullptr;
    const int heads = key->rank() - 4;
    if (!Matches(key->shape[heads], value->shape[heads])) return nullptr;
    const auto without_repeats = [&](Value* original) {
      SizeList shape = original->shape;
      shape.erase(shape.begin() + heads + 1);
      return program.Reshape(Unreshaped(original), shape);
    };
    Values inputs = node.inputs;
    inputs[1] = without_repeats(key);
    inputs[2] = without_repeats(value);
    return program.AddLike(node, inputs);
  });
}

}  // namespace dnnl_ops::graph
