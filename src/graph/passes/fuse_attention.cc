// Finds softmax(scale * Q K^T + masks) V, and then the constant masks that hide nothing or are
// causal.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/axes.h"
#include "dnnl_ops/ops/attention.h"
#include "dnnl_ops/ops/matmul.h"
#include "dnnl_ops/ops/softmax.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

// Adding so low a number gives just that number, and a weight of exactly 0 beside any real score.
constexpr double kHidden = -1e30;

bool IsProduct(const Node* node) {
  return node != nullptr && node->IsAny({"matmul", "batch_dot"}) &&
         !node->param<DotParam>().transpose_a;
}

Value* SwapLastAxes(Program& program, Value* value) {
  TShape axes(value->rank(), 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[value->rank() - 2], axes[value->rank() - 1]);
  return program.Transpose(value, axes);
}

// The softmax that gives the weights. Exporters turn its NaN into zeros, as Attention does for a
// row that is all hidden.
const Node* SoftmaxOf(Program& program, const Value* weights) {
  const Node* node = SoleProducer(weights);
  if (node != nullptr && node->IsAny({"where", "_npi_where"}) &&
      ScalarOf(program, node->inputs[1]) == 0.0) {
    const Node* test = ProducerOf(node->inputs[0], "isnan");
    const Value* raw = node->inputs[2];
    node =
        test != nullptr && test->inputs[0] == raw && raw->uses == 2 && raw->shape == weights->shape
            ? raw->producer
            : nullptr;
  }
  if (node == nullptr || !node->Is("softmax") || node->inputs.size() != 1 ||
      node->inputs[0]->dtype != weights->dtype)
    return nullptr;
  return CheckedAxis(node->param<SoftmaxParam>().axis, weights->shape) == weights->rank() - 1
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
  if (factors.size() == 1 && factors[0]->shape == value->shape &&
      IsProduct(SoleProducer(factors[0])))
    return Scores{factors[0]->producer, scale, {}};
  const bool selects = node->IsAny({"where", "_npi_where"}) && node->inputs[0]->rank() > 1;
  if (masks_left == 0 || (!selects && !IsAddition(*node))) return std::nullopt;
  for (const size_t i : {node->inputs.size() - 2, node->inputs.size() - 1}) {
    Value* inner = node->inputs[i];
    Value* other = node->inputs[2 * node->inputs.size() - 3 - i];
    if (inner->shape != value->shape || inner->dtype != value->dtype ||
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

// What the same nodes make of scores that are all 0.
Value* MaskOf(Program& program, const Scores& scores) {
  Value* mask = nullptr;
  for (const auto& [node, position] : scores.masks) {
    Values inputs = node->inputs;
    if (mask == nullptr && IsAddition(*node)) {
      mask = inputs[1 - position];
      continue;
    }
    inputs[position] = mask != nullptr ? mask : program.Numbers({}, {0}, inputs[position]->dtype);
    mask = program.Add(IsAddition(*node) ? "broadcast_add" : "_npi_where", inputs);
  }
  return mask;
}

Value* Unscaled(Program& program, Value* value, double* scale) {
  const Product product = ProductOf(program, value);
  if (product.factors.size() != 1 || product.factors[0]->shape != value->shape) return value;
  *scale *= product.scale;
  return product.factors[0];
}

Value* Fuse(Program& program, const Node& node) {
  const Node* softmax = SoftmaxOf(program, node.inputs[0]);
  const std::optional<Scores> scores =
      softmax != nullptr ? ScoresOf(program, softmax->inputs[0], 2) : std::nullopt;
  if (!scores) return nullptr;
  const TShape& shape = node.inputs[0]->shape;
  const auto fits = [&](const Value* operand) {
    return shape.ndim() >= 2 && operand->rank() == shape.ndim() && operand->size() > 0 &&
           std::equal(shape.begin(), shape.end() - 2, operand->shape.begin());
  };
  double scale = scores->scale / softmax->param<SoftmaxParam>().temperature.value_or(1);
  Value* query = Unscaled(program, scores->product->inputs[0], &scale);
  Value* key = Unscaled(program, scores->product->inputs[1], &scale);
  Value* value = node.inputs[1];
  const bool scales_masks =
      !scores->masks.empty() && softmax->param<SoftmaxParam>().temperature.value_or(1) != 1;
  if (!fits(query) || !fits(key) || !fits(value) || !std::isfinite(scale) || scales_masks)
    return nullptr;
  Values inputs{query,
                scores->product->param<DotParam>().transpose_b ? key : SwapLastAxes(program, key),
                node.param<DotParam>().transpose_b ? SwapLastAxes(program, value) : value};
  if (Value* mask = MaskOf(program, *scores)) inputs.push_back(mask);
  return program.Add(
      "Attention", inputs,
      {{"scale", ExactText(scale)}, {"use_mask", inputs.size() > 3 ? "True" : "False"}});
}

Value* DropMask(Program& program, const Node& node) {
  constexpr size_t kMostChecked = size_t{1} << 24;
  Value* mask = node.inputs.back();
  if (node.inputs.size() < 4 || !mask->is_constant || mask->size() > kMostChecked ||
      node.outputs[0]->size() == 0)
    return nullptr;
  const int rank = node.outputs[0]->rank();
  const dim_t queries = node.inputs[0]->shape[rank - 2];
  const dim_t keys = node.inputs[1]->shape[rank - 2];
  const std::vector<double> numbers = program.NumbersOf(mask);
  // Whether query i sees just the keys up to i + lead.
  const auto shows = [&](dim_t lead) {
    for (dim_t i = 0; i < static_cast<dim_t>(numbers.size()); ++i) {
      const bool seen = i % keys <= i / keys % queries + lead;
      if (mask->dtype == kBool ? seen != (numbers[i] != 0)
          : seen               ? numbers[i] != 0
                               : !(numbers[i] <= kHidden))
        return false;
    }
    return true;
  };
  Attributes attributes = node.attrs.dict;
  if (keys == 0) return nullptr;
  if (!shows(keys)) {
    const bool is_spelled_out = mask->rank() >= 2 && mask->shape[mask->rank() - 2] == queries &&
                                mask->shape[mask->rank() - 1] == keys;
    if (!is_spelled_out || node.param<AttentionParam>().causal != attention_enum::kNotCausal)
      return nullptr;
    const bool top_left = shows(0);
    if (!top_left && (keys < queries || !shows(keys - queries))) return nullptr;
    attributes["causal"] = top_left ? "top_left" : "bottom_right";
  }
  attributes["use_mask"] = "False";
  return program.Add("Attention", {node.inputs.begin(), node.inputs.end() - 1}, attributes);
}

}  // namespace

void FuseAttention(Program& program) {
  program.Rewrite(
      [&](const Node& node) { return IsProduct(&node) ? Fuse(program, node) : nullptr; });
  program.Rewrite(
      [&](const Node& node) { return node.Is("Attention") ? DropMask(program, node) : nullptr; });
}

}  // namespace dnnl_ops::graph
