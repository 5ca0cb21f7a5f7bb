// Finds x * cos + concat(-x2, x1) * sin, where x1 and x2 are the halves of x's last axis. That is
// how PyTorch's models spell a rotary embedding.
#include "base/axes.h"
#include "base/element_type.h"
#include "dnnl_ops/ops/movement.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// Whether `part` is half 0 or half 1 of x's last axis, however it was cut.
bool IsHalfOf(const Value* part, const Value* x, dim_t half) {
  const Node* cut = part->producer;
  if (cut == nullptr || cut->traits().view_kind != ViewKind::kSlice ||
      !cut->has_fixed_attributes() || cut->inputs[0] != x)
    return false;
  SizeList shape = x->shape;
  shape.back() = shape.back().example() / 2;
  if (!Matches(part->shape, shape)) return false;
  const TShape strides = Layout::Plain(x->shape.Example()).strides();
  const StridedViews views = ViewsOf(*cut, {0, x->shape.Example(), strides});
  return !views.empty() && views[part->index].offset == half * shape.back().example() &&
         views[part->index].strides == strides;
}

// The x of concat(-x2, x1), or null.
Value* SwappedHalvesOf(const Value* value) {
  const Node* concat = SoleProducer(value);
  if (concat == nullptr || !concat->Is(Ops().concat) || concat->inputs.size() != 2 ||
      CheckedAxis(concat->param<ConcatParam>().dim, value->shape.Example()) != value->rank() - 1)
    return nullptr;
  const Node* negation = ProducerOf(concat->inputs[0], Ops().negative);
  const Node* cut = concat->inputs[1]->producer;
  if (negation == nullptr || cut == nullptr || cut->inputs.empty()) return nullptr;
  Value* x = cut->inputs[0];
  return Matches(x->shape, value->shape) && x->shape.back().is_fixed() && !x->is_modified &&
                 IsHalfOf(concat->inputs[1], x, 0) && IsHalfOf(negation->inputs[0], x, 1)
             ? x
             : nullptr;
}

Value* Fuse(Program& program, const Value* sum, const Node& straight, const Node& crossed) {
  for (const auto& [swapped, sin] : EitherOrder(crossed)) {
    Value* x = SwappedHalvesOf(swapped);
    if (x == nullptr || (straight.inputs[0] != x && straight.inputs[1] != x)) continue;
    Value* cos = straight.inputs[straight.inputs[0] == x ? 1 : 0];
    if (x->dtype == sum->dtype && cos->dtype == x->dtype && sin->dtype == x->dtype &&
        cos->rank() > 0 && Matches(x->shape, sum->shape) && Matches(cos->shape, sin->shape) &&
        Matches(cos->shape.back(), x->shape.back()))
      return program.Add(Ops().rotary_embedding, {x, cos, sin});
  }
  return nullptr;
}

}  // namespace

void FuseRotaryEmbeddings(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    const int dtype = node.outputs[0]->dtype;
    if (!IsAddition(node) || !IsFloat(dtype) || IsFloat8(dtype)) return nullptr;
    for (const auto& [first, second] : EitherOrder(node)) {
      const Node* straight = SoleProducer(first);
      const Node* crossed = SoleProducer(second);
      if (straight == nullptr || crossed == nullptr || !straight->Is(Ops().broadcast_mul) ||
          !crossed->Is(Ops().broadcast_mul))
        return nullptr;
      if (Value* fused = Fuse(program, node.outputs[0], *straight, *crossed)) return fused;
    }
    return nullptr;
  });
}

}  // namespace dnnl_ops::graph
