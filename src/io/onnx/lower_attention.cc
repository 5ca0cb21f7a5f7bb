// ONNX's operators of attention, and its rotary embedding.
#include <algorithm>
#include <cmath>

#include "io/onnx/heads.h"

namespace dnnl_ops::io::onnx {
namespace {

std::optional<dim_t> WindowOf(const Lowering& l, const char* name) {
  const int64_t size = l.Int(name, -1);
  Require(size >= -1, "its ", name, " must be at least -1, not ", size);
  return size >= 0 ? std::optional(size) : std::nullopt;
}

// A product in which consecutive heads of `rows` share one of `shared`.
Value* GroupedProduct(const Lowering& l, Value* rows, Value* shared, bool transposes) {
  const SizeList& shape = rows->shape;
  const Size& groups = shared->shape[1];
  Value* grouped =
      l.program.Reshape(rows, {shape[0], groups, shape[1] / Max(groups, 1) * shape[2], shape[3]});
  Value* product = l.Add("matmul", {grouped, shared}, DotParam{false, transposes});
  return l.program.Reshape(product, {shape[0], shape[1], shape[2], product->shape[3]});
}

Value* ScaledScores(const Lowering& l, Value* query, Value* key) {
  const double usual = 1 / std::sqrt(std::max<dim_t>(query->shape[3].Pin(), 1));
  return l.Scaled(GroupedProduct(l, query, key, true), l.Float("scale", usual));
}

class Attention {
 public:
  explicit Attention(const Lowering& l)
      : l_(l),
        query_(HeadsFirst(l, l.Input(0), "q_num_heads")),
        key_(HeadsFirst(l, l.Input(1), "kv_num_heads")),
        value_(HeadsFirst(l, l.Input(2), "kv_num_heads")) {
    if (l.Has("scale")) param_.scale = l.Float("scale", 1);
    param_.softcap = l.Float("softcap", 0);
    param_.causal = l.Flag("is_causal") ? attention_enum::kTopLeft : attention_enum::kNotCausal;
    param_.left_window = WindowOf(l, "left_window_size");
    param_.right_window = WindowOf(l, "right_window_size");
    if (l.Optional(4) != nullptr || l.Optional(5) != nullptr) AppendToPast();
    if (l.Optional(3) != nullptr) mask_ = PaddedMask(l.Input(3));
    if (l.Optional(6) != nullptr) HidePadding();
  }

  Values Outputs() const {
    // The values may have another type than the queries and keys, and a wider range.
    const int dtype = query_->dtype == value_->dtype                           ? query_->dtype
                      : query_->dtype == kFloat64 || value_->dtype == kFloat64 ? kFloat64
                                                                               : kFloat32;
    Values arguments;
    for (Value* operand : {query_, key_, value_})
      arguments.push_back(l_.program.Cast(operand, dtype));
    AttentionParam param = param_;
    param.use_mask = mask_ != nullptr;
    if (param.use_mask) {
      const bool suits = mask_->dtype == kBool || mask_->dtype == dtype;
      arguments.push_back(suits ? mask_ : l_.program.Cast(mask_, ComputeType(dtype)));
    }
    param.use_offset = offset_ != nullptr && param.causal != attention_enum::kBottomRight &&
                       (IsCausal() || param.left_window || param.right_window);
    if (param.use_offset) arguments.push_back(offset_);
    Value* y = l_.program.Cast(l_.Add("Attention", arguments, param), query_->dtype);
    return {l_.Input(0)->rank() == 3 ? JoinHeads(l_, y) : y, key_, value_,
            l_.Wants(3) ? Scores() : nullptr};
  }

 private:
  bool IsCausal() const { return param_.causal != attention_enum::kNotCausal; }

  // The first query stands just after the past keys.
  void AppendToPast() {
    Require(l_.Optional(6) == nullptr, "it has both past keys and a nonpad_kv_seqlen");
    if (IsCausal() && Matches(query_->shape[2], key_->shape[2]))
      param_.causal = attention_enum::kBottomRight;
    key_ = l_.Concat({l_.Input(4), key_}, 2);
    value_ = l_.Concat({l_.Input(5), value_}, 2);
    offset_ = l_.program.ArrayOfSizes({1}, {l_.Input(4)->shape[2]});
  }

  // Keys past the mask's end are hidden. Opset 23 has no such rule, and broadcasts a length of 1.
  Value* PaddedMask(Value* mask) const {
    if (mask->dtype != kBool && mask->dtype != query_->dtype)
      mask = l_.program.Cast(mask, ComputeType(query_->dtype));
    if (mask->rank() == 0 || mask->shape.back() >= key_->shape[2] ||
        (l_.opset < 24 && mask->shape.back() == 1))
      return mask;
    SizeList widths(2 * mask->shape.size(), 0);
    widths.back() = key_->shape[2] - mask->shape.back();
    return l_.Add("Pad", {mask},
                  PadParam{pad_enum::kConstant, {}, mask->dtype == kBool ? 0 : -HUGE_VAL},
                  {{"pad_width", widths}});
  }

  // `values`, with -inf or false in the places where `seen` is false.
  Value* Hidden(Value* values, Value* seen) const {
    return l_.Add("_npi_where",
                  {seen, values, l_.Scalar(values->dtype == kBool ? 0 : -HUGE_VAL, values->dtype)});
  }

  Value* BySample(Value* numbers) const {
    return l_.program.Reshape(numbers, {numbers->size(), 1, 1, 1});
  }

  // Each sample has its own number of valid keys. The queries stand at the last of those, so causal
  // ones see no padding anyway.
  void HidePadding() {
    Value* lengths =
        l_.program.Reshape(l_.program.Cast(l_.Input(6), kInt64), {l_.Input(6)->size()});
    offset_ = l_.Add("broadcast_sub", {lengths, l_.program.ArrayOfSizes({}, {query_->shape[2]})});
    if (IsCausal()) return;
    Value* valid = l_.Add("_npi_less", {l_.Positions(0, key_->shape[2]), BySample(lengths)});
    mask_ = mask_ != nullptr ? Hidden(mask_, valid) : valid;
  }

  Value* HiddenOutsideBand(Value* scores) const {
    Value* places = l_.program.Reshape(l_.Positions(0, query_->shape[2]), {query_->shape[2], 1});
    if (offset_ != nullptr) places = l_.Add("broadcast_add", {places, BySample(offset_)});
    Value* ahead = l_.Add("broadcast_sub", {l_.Positions(0, key_->shape[2]), places});
    if (const std::optional<dim_t> right = IsCausal() ? 0 : param_.right_window)
      scores =
          Hidden(scores, l_.Add("_npi_less_equal", {ahead, l_.program.Integers({}, {*right})}));
    if (const std::optional<dim_t> left = param_.left_window)
      scores =
          Hidden(scores, l_.Add("_npi_less_equal", {l_.program.Integers({}, {-*left}), ahead}));
    return scores;
  }

  // The scores after the stage that qk_matmul_output_mode names.
  Value* Scores() const {
    const int64_t stage = l_.Int("qk_matmul_output_mode", 0);
    Value* scores = ScaledScores(l_, l_.Widened(query_), l_.Widened(key_));
    if (const double cap = param_.softcap; stage >= 1 && cap != 0)
      scores = l_.Scaled(l_.Add("tanh", {l_.Scaled(scores, 1 / cap)}), cap);
    if (stage >= 2 && mask_ != nullptr) {
      // A hidden key's score may be NaN, which adding -inf would keep.
      Value* seen = mask_;
      if (mask_->dtype != kBool) {
        seen = l_.Add("_npi_not_equal", {mask_, l_.Scalar(-HUGE_VAL, scores->dtype)});
        scores = l_.Add("broadcast_add", {scores, mask_});
      }
      scores = Hidden(scores, seen);
    }
    if (stage >= 2) scores = HiddenOutsideBand(scores);
    SoftmaxParam softmax;
    softmax.zero_masked_rows = true;
    if (stage >= 3) scores = l_.Add("softmax", {scores}, softmax);
    return l_.program.Cast(scores, query_->dtype);
  }

  const Lowering& l_;
  Value* query_;
  Value* key_;
  Value* value_;
  Value* mask_ = nullptr;
  // The first query's place among the keys, for each sample or for all. Null stands for 0.
  Value* offset_ = nullptr;
  AttentionParam param_;
};

// One of its steps: see kFlexAttention. Where no subgraph needs the scores, they are never held.
Values FlexAttention(const Lowering& l) {
  const int64_t precision = l.Int("softmax_precision", 0);
  const int dtype = precision != 0 ? TypeFlagOfOnnx(precision) : ComputeType(l.Input(0)->dtype);
  const auto operand = [&](size_t input) {
    Require(l.Input(input)->rank() == 4, "its input ", l.Input(input)->shape,
            " must have four axes");
    return l.program.Cast(l.Input(input), ComputeType(dtype));
  };
  const std::string step = l.Text("step", "");
  if (!l.Has("score_mod") && !l.Has("prob_mod")) {
    if (step != "output") return {l.Input(0)};
    const Values operands{l.Input(0), l.Input(1), l.Input(2)};
    return {Attention(Lowering(l.program, l, operands)).Outputs()[0]};
  }
  if (step == "score_mod") return {l.program.Cast(ScaledScores(l, operand(0), operand(1)), dtype)};
  if (step == "prob_mod") return {l.Add("softmax", {l.Input(3)}, SoftmaxAlong(3))};
  return {l.program.Cast(GroupedProduct(l, operand(3), operand(2), false), l.Input(0)->dtype)};
}

Values LinearAttention(const Lowering& l) {
  const std::string rule = l.Text("update_rule", "gated_delta");
  LinearAttentionParam param;
  if (l.Float("scale", 0) != 0) param.scale = l.Float("scale", 0);
  param.use_decay = rule == "gated" || rule == "gated_delta";
  param.use_beta = rule == "delta" || rule == "gated_delta";
  param.output_all_states = l.Wants(2);
  Require(
      param.use_decay == (l.Optional(4) != nullptr) && param.use_beta == (l.Optional(5) != nullptr),
      "its inputs decay and beta do not suit the update_rule '", rule, "'");
  const int64_t key_heads = l.Int("kv_num_heads");
  const int64_t heads = l.Flag("v_num_heads") ? l.Int("v_num_heads") : key_heads;
  const int dtype = ComputeType(l.Input(0)->dtype);
  const auto wide = [&](size_t input) { return l.program.Cast(l.Input(input), dtype); };
  Value* key = CutIntoHeads(l, wide(1), key_heads);
  Value* value = CutIntoHeads(l, wide(2), heads);
  Values arguments{
      CutIntoHeads(l, wide(0), l.Int("q_num_heads")), key, value,
      l.Optional(3) != nullptr
          ? wide(3)
          : l.Add("_zeros", {}, FillParam{{}, dtype},
                  {{"shape", {key->shape[0], heads, key->shape[3], value->shape[3]}}})};
  if (param.use_decay) arguments.push_back(CutIntoHeads(l, l.Add("exp", {wide(4)}), heads));
  if (param.use_beta) arguments.push_back(wide(5));
  Values outputs = l.AddAll("LinearAttention", arguments, param);
  const SizeList shape = outputs[0]->shape;
  outputs[0] = l.program.Reshape(outputs[0], {shape[0], shape[1], shape[2] * shape[3]});
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] =
        l.program.Cast(outputs[i], l.Input(i > 0 && l.Optional(3) != nullptr ? 3 : 0)->dtype);
  return outputs;
}

}  // namespace

LoweringRules AttentionRules() {
  using L = const Lowering&;
  return {{"Attention", 7,
           "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3 "
           "right_window_size scale softcap softmax_precision",
           [](L l) { return Attention(l).Outputs(); }},
          {kFlexAttention, 3, "prob_mod scale score_mod softmax_precision=type", FlexAttention},
          {"LinearAttention", 6,
           "chunk_size kv_num_heads q_num_heads scale update_rule=linear|gated|delta|gated_delta "
           "v_num_heads",
           LinearAttention},
          {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", [](L l) {
             return Values{Rotated(l, RotationOf(l), l.Input(0), l.Int("num_heads", 0), l.Input(1),
                                   l.Input(2), l.Optional(3))};
           }}};
}

}  // namespace dnnl_ops::io::onnx
