// Finds softmax(scale * Q K^T + masks) V, where a mask may also choose between a score and a very
// low number. Constant masks that hide nothing or are causal become attributes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/axes.h"
#include "dnnl_ops/ops/attention.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/softmax.h"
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
  if (factors.size() == 1 && IsProduct(SoleProducer(factors[0])) &&
      Matches(factors[0]->shape, value->shape))
    return Scores{factors[0]->producer, scale, {}};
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

// A constant mask as the numbers that it adds to scores of this many queries and keys.
class ConstantMask {
 public:
  static bool Suits(const Value* mask) {
    constexpr dim_t kMostChecked = dim_t{1} << 24;
    return mask->is_constant && mask->size() > 0 && mask->size() <= kMostChecked;
  }

  ConstantMask(Program& program, Value* mask, dim_t queries, dim_t keys)
      : numbers_(program.NumbersOf(mask)),
        queries_(queries),
        keys_(keys),
        is_whole_(mask->rank() >= 2 && mask->shape[mask->rank() - 2] == queries &&
                  mask->shape[mask->rank() - 1] == keys) {
    if (mask->dtype == kBool) {
      for (double& number : numbers_) number = number != 0 ? 0 : -HUGE_VAL;
    }
    const auto first =
        std::find_if(numbers_.begin(), numbers_.end(), [](double number) { return number != 0; });
    fill_ = first != numbers_.end() ? *first : 0;
  }

  // The first number that is not 0.
  double fill() const { return fill_; }
  bool HidesNothing() const { return fill_ == 0; }

  // The value of Attention's `causal` that hides the same keys, all by one fill, if there is one.
  int Corner() const {
    if (!is_whole_ || !(fill_ <= kHidden)) return attention_enum::kNotCausal;
    if (IsTriangle(0)) return attention_enum::kTopLeft;
    return keys_ > queries_ && IsTriangle(keys_ - queries_) ? attention_enum::kBottomRight
                                                            : attention_enum::kNotCausal;
  }

 private:
  // Whether query i sees just the keys up to i + lead.
  bool IsTriangle(dim_t lead) const {
    for (dim_t row = 0; row * keys_ < static_cast<dim_t>(numbers_.size()); ++row) {
      const double* first = numbers_.data() + row * keys_;
      const dim_t seen = std::min(keys_, row % queries_ + lead + 1);
      if (std::count(first, first + seen, 0.0) + std::count(first + seen, first + keys_, fill_) !=
          keys_)
        return false;
    }
    return true;
  }

  std::vector<double> numbers_;
  dim_t queries_;
  dim_t keys_;
  bool is_whole_;
  double fill_;
};

// The attributes of FusedAttention that do the work of the masks, if there are such.
std::optional<FusedAttentionParam> AsAttributes(Program& program, const Masks& masks,
                                                const Size& queries, const Size& keys) {
  if (masks.addend == nullptr) return FusedAttentionParam();
  if (!ConstantMask::Suits(masks.addend)) return std::nullopt;
  const ConstantMask addend(program, masks.addend, queries.Pin(), keys.Pin());
  const int corner = addend.Corner();
  const bool is_causal = corner != attention_enum::kNotCausal;
  if (!is_causal && !addend.HidesNothing()) return std::nullopt;
  bool adds = true;
  if (masks.keep != nullptr) {
    const ConstantMask keep(program, masks.keep, queries.Pin(), keys.Pin());
    adds = keep.HidesNothing();
    if (!adds && (!is_causal || keep.Corner() != corner)) return std::nullopt;
  }
  if (!is_causal) return FusedAttentionParam();
  FusedAttentionParam causal;
  causal.causal = corner;
  causal.causal_adds = adds;
  if (std::isfinite(addend.fill())) causal.causal_fill = addend.fill();
  return causal;
}

Value* Unscaled(Program& program, Value* value, double* scale) {
  const Product product = ProductOf(program, value);
  if (product.factors.size() != 1 || !Matches(product.factors[0]->shape, value->shape))
    return value;
  *scale *= product.scale;
  return product.factors[0];
}

Value* Fuse(Program& program, const Node& node) {
  const Node* softmax = SoftmaxOf(program, node.inputs[0]);
  const std::optional<Scores> scores =
      softmax != nullptr ? ScoresOf(program, softmax->inputs[0], 2) : std::nullopt;
  if (!scores) return nullptr;
  const SizeList& shape = node.inputs[0]->shape;
  const auto fits = [&](const Value* operand) {
    return shape.ndim() >= 2 && operand->rank() == shape.ndim() && !operand->shape.HasZero() &&
           Matches(SizeList(shape.begin(), shape.end() - 2),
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
  if (!fits(query) || !fits(key) || !fits(value) || !is_moderate || scales_masks) return nullptr;
  Values inputs{query,
                scores->product->param<DotParam>().transpose_b ? key : SwapLastAxes(program, key),
                node.param<DotParam>().transpose_b ? SwapLastAxes(program, value) : value};

  const Masks masks = MasksOf(program, *scores);
  const int rank = shape.ndim();
  const std::optional<FusedAttentionParam> implied =
      AsAttributes(program, masks, shape[rank - 2], shape[rank - 1]);
  FusedAttentionParam fused = implied.value_or(FusedAttentionParam());
  fused.use_mask = !implied;
  fused.use_keep = !implied && masks.keep != nullptr;
  if (fused.use_mask) inputs.push_back(masks.addend);
  if (fused.use_keep) inputs.push_back(masks.keep);
  const bool is_guarded = softmax != node.inputs[0]->producer;
  fused.zero_rows = is_guarded               ? kZeroNanRows
                    : param.zero_masked_rows ? kZeroHiddenRows
                                             : kNoZeroRows;
  fused.scale = scale;
  return program.Add(Ops().fused_attention, inputs, fused);
}

// For the operator Attention.
Value* DropMask(Program& program, const Node& node) {
  AttentionParam param = node.param<AttentionParam>();
  // The corner of a causal mask would move the windows, and an offset the causal mask.
  if (!param.use_mask || param.left_window || param.right_window || param.use_offset ||
      node.outputs[0]->shape.HasZero())
    return nullptr;
  const int rank = node.outputs[0]->rank();
  const std::optional<FusedAttentionParam> implied = AsAttributes(
      program, {node.inputs[3]}, node.inputs[0]->shape[rank - 2], node.inputs[1]->shape[rank - 2]);
  if (!implied) return nullptr;
  param.use_mask = false;
  if (implied->causal != attention_enum::kNotCausal) {
    if (param.causal != attention_enum::kNotCausal) return nullptr;
    param.causal = implied->causal;
  }
  const Values inputs(node.inputs.begin(), node.inputs.end() - 1);
  // Attention's own causal stands for -inf. A finite number does not hide a score of NaN.
  if (!implied->causal_fill) return program.Add(Ops().attention, inputs, param);
  FusedAttentionParam fused = *implied;
  static_cast<AttentionParam&>(fused) = param;
  fused.zero_rows = kZeroHiddenRows;
  return program.Add(Ops().fused_attention, inputs, fused);
}

}  // namespace

void FuseAttention(Program& program) {
  program.Rewrite(
      [&](const Node& node) { return IsProduct(&node) ? Fuse(program, node) : nullptr; });
  program.Rewrite([&](const Node& node) {
    return node.Is(Ops().attention) ? DropMask(program, node) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
