// Finds softmax(scale * Q K^T + masks) V, where a mask may also choose between a score and a very
// low number. What is causal in the masks becomes an attribute, and the rest stays an array.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/axes.h"
#include "dnnl_ops/ops/attention.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/softmax.h"
#include "graph/passes/masks.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "operator/attention/fused_attention.h"

namespace dnnl_ops::graph {
namespace {

// Adding so low a number gives just that number, and a weight of exactly 0 beside any real score.
constexpr double kHidden = -1e30;

bool IsProduct(const Node* node) {
  return node != nullptr && node->IsAny({Ops().matmul, Ops().batch_dot}) &&
         !node->param<DotParam>().transpose_a;
}

Value* SwapLastAxes(Program& program, Value* value) {
  TShape axes(value->rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[value->rank() - 2], axes[value->rank() - 1]);
  return program.Transpose(value, axes);
}

// The softmax that gives the weights, perhaps through the guard with which exporters turn its NaN
// into zeros.
const Node* SoftmaxOf(Program& program, const Value* weights) {
  const Node* node = SoleProducer(weights);
  if (node != nullptr && node->IsAny({Ops().where, Ops().numpy_where}) &&
      ScalarOf(program, node->inputs[1]) == 0.0) {
    const Node* test = ProducerOf(node->inputs[0], Ops().isnan);
    const Value* raw = node->inputs[2];
    node = test != nullptr && test->inputs[0] == raw && raw->uses == 2 &&
                   Matches(raw->shape, weights->shape)
               ? raw->producer
               : nullptr;
  }
  if (node == nullptr || !node->Is(Ops().softmax) || node->inputs.size() != 1 ||
      node->inputs[0]->dtype != weights->dtype)
    return nullptr;
  return CheckedAxis(node->param<SoftmaxParam>().axis, weights->shape.Example()) ==
                 weights->rank() - 1
             ? node
             : nullptr;
}

// Looks through a reshape that only regroups the matrices, as exporters do between (batch * heads)
// and (batch, heads).
Value* Ungrouped(Value* value) {
  const Node* node = SoleProducer(value);
  if (node == nullptr || !KeepsPlainOrder(*node)) return value;
  Value* input = node->inputs[0];
  return input->rank() >= 2 && value->rank() >= 2 &&
                 Matches(SizeList(input->shape.end() - 2, input->shape.end()),
                         SizeList(value->shape.end() - 2, value->shape.end()))
             ? input
             : value;
}

// What lies between the product of queries and keys and the softmax.
struct Scores {
  const Node* product;
  double scale;
  // Additions and selections of masks, each with the index of its input that has the scores.
  std::vector<std::pair<const Node*, size_t>> masks;
};

std::optional<Scores> ScoresOf(Program& program, Value* value, int masks_left) {
  const Node* node = SoleProducer(value);
  if (node == nullptr) return std::nullopt;
  const auto [scale, factors] = ProductOf(program, value);
  const Node* product = factors.size() == 1 ? SoleProducer(Ungrouped(factors[0])) : nullptr;
  if (IsProduct(product) && Matches(factors[0]->shape, value->shape))
    return Scores{product, scale, {}};
  const bool selects = node->IsAny({Ops().where, Ops().numpy_where}) && node->inputs[0]->rank() > 1;
  if (masks_left == 0 || (!selects && !IsAddition(*node))) return std::nullopt;
  for (const size_t i : {node->inputs.size() - 2, node->inputs.size() - 1}) {
    Value* inner = node->inputs[i];
    Value* other = node->inputs[2 * node->inputs.size() - 3 - i];
    if (!Matches(inner->shape, value->shape) || inner->dtype != value->dtype ||
        other->dtype != value->dtype ||
        (selects && !(ScalarOf(program, other).value_or(0) <= kHidden)))
      continue;
    if (std::optional<Scores> scores = ScoresOf(program, inner, masks_left - 1)) {
      scores->masks.emplace_back(node, i);
      return scores;
    }
  }
  return std::nullopt;
}

// As FusedAttention takes them. Either may be null.
struct Masks {
  // What the masks' nodes make of scores that are all 0.
  Value* addend = nullptr;
  // Where no selection replaces the score.
  Value* keep = nullptr;
};

Value* Kept(Program& program, const Node& selection, size_t position, Value* kept_before) {
  Value* condition = selection.inputs[0];
  if (kept_before == nullptr && position == 1 && condition->dtype == kBool) return condition;
  Value* dropped = program.Numbers({}, {0}, kBool);
  Values inputs{condition, dropped, dropped};
  inputs[position] = kept_before != nullptr ? kept_before : program.Numbers({}, {1}, kBool);
  return program.Add(Ops().numpy_where, inputs);
}

Masks MasksOf(Program& program, const Scores& scores) {
  Masks masks;
  for (const auto& [node, position] : scores.masks) {
    Values inputs = node->inputs;
    const bool adds = IsAddition(*node);
    if (masks.addend == nullptr && adds) {
      masks.addend = inputs[1 - position];
      continue;
    }
    inputs[position] =
        masks.addend != nullptr ? masks.addend : program.Numbers({}, {0}, inputs[position]->dtype);
    masks.addend = program.Add(adds ? Ops().broadcast_add : Ops().numpy_where, inputs);
    if (!adds) masks.keep = Kept(program, *node, position, masks.keep);
  }
  return masks;
}

// The value of Attention's `causal` that hides the keys outside this edge, if there is one.
int CornerOf(const Line& edge, const SizeList& scores) {
  const int rank = scores.ndim();
  std::vector<dim_t> diagonal(rank, 0);
  diagonal[rank - 2] = 1;
  diagonal[rank - 1] = -1;
  if (edge.slopes != diagonal) return attention_enum::kNotCausal;
  // This corner comes first, since it also serves the runs that have a cache.
  const Size past = scores[rank - 1] - scores[rank - 2];
  if (past.example() >= 0 && Matches(edge.offset, past) && past >= 0)
    return attention_enum::kBottomRight;
  return Matches(edge.offset, 0) ? attention_enum::kTopLeft : attention_enum::kNotCausal;
}

// Moves what it can of the masks into the attributes, and leaves the smallest arrays for the rest.
void ReduceMasks(Program& program, MaskReader& reader, const SizeList& scores, Masks* masks,
                 FusedAttentionParam* param) {
  if (masks->addend == nullptr) return;
  const bool is_boolean = masks->addend->dtype == kBool;
  const MaskForm addend = reader.Read(masks->addend, scores);
  Value* all = program.Numbers({}, {1}, kBool);
  const MaskForm keep = reader.Read(masks->keep != nullptr ? masks->keep : all, scores);
  if (addend.edge) {
    double fill = ScalarOf(program, addend.outside).value_or(NAN);
    if (is_boolean && fill == 0) fill = -HUGE_VAL;
    const int corner =
        fill <= kHidden ? CornerOf(*addend.edge, scores) : attention_enum::kNotCausal;
    if (corner == attention_enum::kNotCausal ||
        (keep.edge &&
         (ScalarOf(program, keep.outside) != 0.0 || CornerOf(*keep.edge, scores) != corner)))
      return;
    param->causal = corner;
    param->causal_adds = !keep.edge;
    if (std::isfinite(fill)) param->causal_fill = fill;
  } else if (keep.edge) {
    return;
  }
  masks->keep = ScalarOf(program, keep.inside) == 1.0 ? nullptr : keep.inside;
  const bool hides_nothing = ScalarOf(program, addend.inside) == (is_boolean ? 1.0 : 0.0);
  masks->addend = hides_nothing && masks->keep == nullptr ? nullptr : addend.inside;
}

Value* Unscaled(Program& program, Value* value, double* scale) {
  const Product product = ProductOf(program, value);
  if (product.factors.size() != 1 || !Matches(product.factors[0]->shape, value->shape))
    return value;
  *scale *= product.scale;
  return product.factors[0];
}

Value* Fuse(Program& program, MaskReader& reader, const Node& node) {
  const Node* softmax = SoftmaxOf(program, node.inputs[0]);
  if (softmax == nullptr) return nullptr;
  Value* masked = Ungrouped(softmax->inputs[0]);
  const std::optional<Scores> scores = ScoresOf(program, masked, 2);
  if (!scores) return nullptr;
  // An operand that its product does not broadcast.
  const auto fits = [](const Value* operand, const Value* product) {
    const SizeList& whole = product->shape;
    return whole.ndim() >= 2 && operand->rank() == whole.ndim() && !operand->shape.HasZero() &&
           Matches(SizeList(whole.begin(), whole.end() - 2),
                   SizeList(operand->shape.begin(), operand->shape.end() - 2));
  };
  double scale = scores->scale / softmax->param<SoftmaxParam>().temperature.value_or(1);
  Value* query = Unscaled(program, scores->product->inputs[0], &scale);
  Value* key = Unscaled(program, scores->product->inputs[1], &scale);
  Value* value = node.inputs[1];
  const auto& param = softmax->param<SoftmaxParam>();
  const bool scales_masks = !scores->masks.empty() && param.temperature.value_or(1) != 1;
  // The kernels scale the queries, which a far larger or smaller factor could take out of range.
  const bool is_moderate = std::abs(scale) >= 0x1p-24 && std::abs(scale) <= 0x1p24;
  const Value* products = scores->product->outputs[0];
  if (!fits(query, products) || !fits(key, products) || !fits(value, node.inputs[0]) ||
      !is_moderate || scales_masks)
    return nullptr;
  Values inputs{query,
                scores->product->param<DotParam>().transpose_b ? key : SwapLastAxes(program, key),
                node.param<DotParam>().transpose_b ? SwapLastAxes(program, value) : value};

  const SizeList& shape = masked->shape;
  for (Value*& operand : inputs) {
    SizeList grouped = shape;
    std::copy(operand->shape.end() - 2, operand->shape.end(), grouped.end() - 2);
    operand = program.Reshape(operand, grouped);
  }
  Masks masks = MasksOf(program, *scores);
  FusedAttentionParam fused;
  ReduceMasks(program, reader, shape, &masks, &fused);
  fused.use_mask = masks.addend != nullptr;
  fused.use_keep = masks.keep != nullptr;
  if (fused.use_mask) inputs.push_back(masks.addend);
  if (fused.use_keep) inputs.push_back(masks.keep);
  const bool is_guarded = softmax != node.inputs[0]->producer;
  fused.zero_rows = is_guarded               ? kZeroNanRows
                    : param.zero_masked_rows ? kZeroHiddenRows
                                             : kNoZeroRows;
  fused.scale = scale;
  return program.Reshape(program.Add(Ops().fused_attention, inputs, fused), node.outputs[0]->shape);
}

// For the operator Attention.
Value* ReduceItsMask(Program& program, MaskReader& reader, const Node& node) {
  const auto& given = node.param<AttentionParam>();
  if (!given.use_mask || node.outputs[0]->shape.HasZero()) return nullptr;
  SizeList scores = node.outputs[0]->shape;
  scores.back() = node.inputs[1]->shape[scores.ndim() - 2];
  Masks masks{node.inputs[3]};
  FusedAttentionParam fused;
  ReduceMasks(program, reader, scores, &masks, &fused);
  AttentionParam param = given;
  if (fused.causal != attention_enum::kNotCausal) {
    // The corner also says where the windows stand.
    if (given.causal != attention_enum::kNotCausal || given.use_offset || given.left_window ||
        given.right_window)
      return nullptr;
    param.causal = fused.causal;
  }
  if (masks.addend == node.inputs[3]) return nullptr;
  Values inputs = node.inputs;
  inputs[3] = masks.addend;
  param.use_mask = masks.addend != nullptr;
  if (!param.use_mask) inputs.erase(inputs.begin() + 3);
  // Attention's own causal stands for -inf. A finite number does not hide a score of NaN.
  if (!fused.causal_fill) return program.Add(Ops().attention, inputs, param);
  static_cast<AttentionParam&>(fused) = param;
  fused.zero_rows = kZeroHiddenRows;
  return program.Add(Ops().fused_attention, inputs, fused);
}

}  // namespace

void FuseAttention(Program& program) {
  MaskReader reader(program);
  program.Rewrite([&](const Node& node) {
    return IsProduct(&node)           ? Fuse(program, reader, node)
           : node.Is(Ops().attention) ? ReduceItsMask(program, reader, node)
                                      : nullptr;
  });
}

}  // namespace dnnl_ops::graph
