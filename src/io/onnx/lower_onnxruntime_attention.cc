// ONNX Runtime's operators of attention, as its CPU provider computes them.
#include "io/onnx/heads.h"

namespace dnnl_ops::io::onnx {
namespace {

// Each is (batch, heads, length, size).
struct Heads {
  Value* query;
  Value* key;
  Value* value;
};

Values Split(const Lowering& l, Value* x, int axis, const SizeList& sizes) {
  SplitParam param;
  param.axis = axis;
  return l.AddAll("_split_v2", {x}, param, {{"sizes", sizes}});
}

// Which keys a mask leaves, as (batch, queries or 1, keys).
Value* SeenKeys(const Lowering& l, Value* mask, const Size& batch, const Size& keys) {
  const SizeList& shape = mask->shape;
  if (mask->rank() == 2 || mask->rank() == 3) {
    return l.program.Reshape(l.Add("_npi_less", {l.Scalar(0, mask->dtype), mask}),
                             {shape[0], mask->rank() == 3 ? shape[1] : 1, shape.back()});
  }
  const bool has_starts = mask->rank() == 1 && shape[0] != batch;
  Require(mask->rank() == 1 && (!has_starts || shape[0] == batch * 2), "its mask ", shape,
          " must have two or three axes, or one or two entries for each of the ", batch,
          " samples");
  // The ends come first.
  Value* bounds = l.program.Reshape(mask, {shape[0], 1, 1});
  const Values parts = has_starts ? Split(l, bounds, 0, {batch, batch}) : Values{bounds};
  Value* places = l.Positions(0, keys);
  Value* seen = l.Add("_npi_less", {places, parts[0]});
  if (!has_starts) return seen;
  return l.Add("_npi_where", {l.Add("_npi_less", {places, parts[1]}), l.Scalar(0, kBool), seen});
}

// `past` has the earlier keys and values or is empty, and `heads` gets them too. `mask` and `bias`
// may be null.
Value* Attend(const Lowering& l, Heads& heads, const Values& past, Value* mask, Value* bias) {
  AttentionParam param;
  if (l.Float("scale", 0) != 0) param.scale = l.Float("scale", 0);
  if (l.Flag("unidirectional")) {
    const Size& queries = heads.query->shape[2];
    Require(queries == heads.key->shape[2] || queries == 1, "with unidirectional, its ", queries,
            " queries must be one, or as many as its ", heads.key->shape[2], " new keys");
    param.causal = attention_enum::kBottomRight;
  }
  if (!past.empty()) {
    heads.key = l.Concat({past[0], heads.key}, 2);
    heads.value = l.Concat({past[1], heads.value}, 2);
  }
  if (mask != nullptr) {
    // The filter value is added, so a query whose keys are all hidden still sees them.
    Value* seen = SeenKeys(l, mask, heads.key->shape[0], heads.key->shape[2]);
    seen = l.program.Reshape(seen, {seen->shape[0], 1, seen->shape[1], seen->shape[2]});
    const int dtype = ComputeType(heads.query->dtype);
    Value* addend = l.Add("_npi_where", {seen, l.Scalar(0, dtype),
                                         l.Scalar(l.Float("mask_filter_value", -10000), dtype)});
    bias = bias != nullptr ? l.Add("broadcast_add", {l.Widened(bias), addend}) : addend;
  }
  Values arguments{heads.query, heads.key, heads.value};
  param.use_mask = bias != nullptr;
  if (param.use_mask) arguments.push_back(bias);
  return JoinHeads(l, l.Add("Attention", arguments, param));
}

Values MultiHeadAttention(const Lowering& l) {
  Values operands{l.Input(0), l.Input(1), l.Input(2)};
  Require(operands[0]->rank() == 3, "its query ", operands[0]->shape, " must have three axes");
  SizeList widths;
  for (Value* operand : operands) {
    const SizeList shape = HeadsFirst(l, operand, "num_heads")->shape;
    widths.push_back(shape[1] * shape[3]);
  }
  const Values biases = l.Optional(3) != nullptr ? Split(l, l.Input(3), 0, widths) : Values();
  for (size_t i = 0; i < operands.size(); ++i) {
    // Keys and values that come as heads are a cache, and have had their bias.
    if (!biases.empty() && operands[i]->rank() == 3)
      operands[i] = l.Add("broadcast_add", {operands[i], biases[i]});
    operands[i] = HeadsFirst(l, operands[i], "num_heads");
  }
  Heads heads{operands[0], operands[1], operands[2]};
  const bool has_past = l.Optional(6) != nullptr || l.Optional(7) != nullptr;
  Value* y = Attend(l, heads, has_past ? Values{l.Input(6), l.Input(7)} : Values(), l.Optional(4),
                    l.Optional(5));
  return {y, heads.key, heads.value};
}

// `all` has the queries, keys and values side by side. The cache has the keys and then the values
// along a first axis. It may be null, like the mask and the bias.
Values AttendPacked(const Lowering& l, Value* all, Value* mask, Value* cache, Value* bias) {
  Require(l.Input(0)->rank() == 3 && l.Input(1)->rank() == 2, "its input ", l.Input(0)->shape,
          " and weights ", l.Input(1)->shape, " must have three and two axes");
  const SizeList widths = l.Has("qkv_hidden_sizes") ? SizeList(l.Ints("qkv_hidden_sizes"))
                                                    : SizeList(3, l.Input(1)->shape[1] / 3);
  Require(widths.size() == 3, "its qkv_hidden_sizes must have three entries, not ", widths.size());
  Values parts = Split(l, all, 2, widths);
  for (Value*& part : parts) part = HeadsFirst(l, part, "num_heads");
  Heads heads{parts[0], parts[1], parts[2]};
  const Values past = cache != nullptr
                          ? l.AddAll("SliceChannel", {cache}, SliceChannelParam{2, 0, true})
                          : Values();
  Value* y = Attend(l, heads, past, mask, bias);
  if (!l.Wants(1)) return {y};
  SizeList one = heads.key->shape;
  one.insert(one.begin(), 1);
  Require(heads.key->shape[3] == heads.value->shape[3],
          "for a cache, its keys and values must have one size");
  return {y, l.Concat({l.program.Reshape(heads.key, one), l.program.Reshape(heads.value, one)}, 0)};
}

// It projects its input too.
Values PackedAttention(const Lowering& l) {
  Value* all = l.Add("matmul", {l.Input(0), l.Input(1)});
  if (l.Optional(2) != nullptr) all = l.Add("broadcast_add", {all, l.Input(2)});
  return AttendPacked(l, all, l.Optional(3), l.Optional(4), l.Optional(5));
}

// Only its projection is in 8 bits.
Values QuantizedAttention(const Lowering& l) {
  const Values operands{l.Input(0),    l.Input(1),    l.Input(3), l.Input(4),
                        l.Optional(6), l.Optional(7), l.Input(2)};
  Value* all = LowerAs(l, "com.microsoft.MatMulIntegerToFloat", operands, {})[0];
  return AttendPacked(l, all, l.Optional(5), l.Optional(8), nullptr);
}

// GroupQueryAttention's first two arguments, by its position_ids.
void TurnAtGivenPositions(const Lowering& l, const GroupQueryAttentionParam& param,
                          const Size& total, Values& arguments) {
  Value* positions = l.Input(9);
  const Size tokens = CutIntoHeads(l, arguments[0], param.num_heads)->shape[1];
  if (tokens == total) {
    // In a first prompt the first entry is every sample's offset.
    Value* first =
        l.Add("take", {l.program.Reshape(positions, {-1}), l.program.Integers({1, 1}, {0})},
              TakeParam{0, index_enum::kRaise});
    positions = l.Add("broadcast_add", {first, l.Positions(0, tokens)});
  }
  Require(l.Input(7)->rank() == 2, "its cos_cache ", l.Input(7)->shape, " must have two axes");
  const RotaryEmbeddingParam rotary{2 * l.Input(7)->shape[1].Pin(), param.interleaved};
  arguments[0] =
      Rotated(l, rotary, arguments[0], param.num_heads, l.Input(7), l.Input(8), positions);
  arguments[1] =
      Rotated(l, rotary, arguments[1], param.kv_num_heads, l.Input(7), l.Input(8), positions);
}

// A sink is one more score in each softmax, without a value, so it only scales the result.
Value* WithSinks(const Lowering& l, Value* y, Value* log_sums) {
  const SizeList& shape = log_sums->shape;
  Value* lead = l.program.Reshape(l.program.Transpose(log_sums, {0, 2, 1}),
                                  {shape[0], shape[2], shape[1], 1});
  if (l.Optional(11) != nullptr)
    lead = l.Add("broadcast_sub", {lead, l.program.Reshape(l.Widened(l.Input(11)), {shape[1], 1})});
  Value* scaled =
      l.Add("broadcast_mul", {CutIntoHeads(l, l.Widened(y), shape[1]), l.Add("sigmoid", {lead})});
  return l.program.Cast(l.program.Reshape(scaled, y->shape), y->dtype);
}

// The attention of decoders. Its cache may have room to spare, so its lengths are data.
Values GroupQueryAttention(const Lowering& l) {
  GroupQueryAttentionParam param{l.Int("num_heads"), l.Int("kv_num_heads")};
  if (l.Float("scale", 0) != 0) param.scale = l.Float("scale", 0);
  param.softcap = l.Float("softcap", 0);
  const int64_t window = l.Int("local_window_size", -1);
  Require(window == -1 || window > 0, "its local_window_size must be -1 or positive, not ", window);
  if (window > 0) param.left_window = window - 1;
  param.interleaved = l.Flag("rotary_interleaved");
  const SizeList total = l.program.SizesOf(l.Input(6));
  Require(total.size() == 1, "its total_sequence_length must be one number");

  Values arguments{l.Input(0)};
  if (l.Optional(1) != nullptr || l.Optional(2) != nullptr) {
    arguments.insert(arguments.end(), {l.Input(1), l.Input(2)});
  } else {
    const Size heads = Size(param.kv_num_heads) * 2 + param.num_heads;
    const Size size = CutIntoHeads(l, l.Input(0), heads)->shape[3];
    const Size shared = size * param.kv_num_heads;
    arguments = Split(l, l.Input(0), 2, {size * param.num_heads, shared, shared});
  }
  const bool has_past = l.Optional(3) != nullptr || l.Optional(4) != nullptr;
  for (const size_t input : {3, 4}) {
    arguments.push_back(has_past ? l.Input(input)
                                 : l.program.Literal(NDArray({0, 0, 0, 0}, l.Input(0)->dtype)));
  }
  arguments.push_back(l.Input(5));
  param.use_mask = l.Optional(10) != nullptr;
  if (param.use_mask) arguments.push_back(l.Input(10));
  param.use_rotary = l.Flag("do_rotary") && l.Optional(9) == nullptr;
  if (param.use_rotary) {
    arguments.insert(arguments.end(), {l.Input(7), l.Input(8)});
  } else if (l.Flag("do_rotary")) {
    TurnAtGivenPositions(l, param, total[0], arguments);
  }
  Values outputs = l.AddAll("GroupQueryAttention", arguments, param, {{"total_length", total}});
  if (l.Optional(11) != nullptr || l.Int("smooth_softmax", 0) == 1)
    outputs[0] = WithSinks(l, outputs[0], outputs[3]);
  return outputs;
}

Values RotaryEmbedding(const Lowering& l) {
  Value* x = l.Input(0);
  Value* cos = l.Input(2);
  Require((x->rank() == 3 || x->rank() == 4) && cos->rank() == 2, "its input ", x->shape,
          " must have three or four axes, and its cache ", cos->shape, " two");
  Value* positions = l.Input(1);
  if (positions->rank() < 2) {
    // The one number is the first token's position.
    positions = l.Add("broadcast_add", {l.program.Reshape(positions, {1, 1}),
                                        l.Positions(0, x->shape[x->rank() - 2])});
  }
  Size heads = l.Int("num_heads", 0);
  if (heads == 0 && x->rank() == 3) heads = x->shape[2] / Max(cos->shape[1] * 2, 1);
  return {Rotated(l, RotationOf(l), x, heads, cos, l.Input(3), positions)};
}

}  // namespace

LoweringRules OnnxRuntimeAttentionRules() {
  return {
      {"com.microsoft.Attention", 6,
       "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
       "rotary_embedding_dim scale unidirectional",
       PackedAttention},
      {"com.microsoft.GroupQueryAttention", 12,
       "causal=1 do_rotary k_quant_type=NONE kv_cache_bit_width=0 kv_num_heads local_window_size "
       "num_heads qk_output=0 rotary_interleaved scale sliding_window_cache=0 smooth_softmax "
       "softcap "
       "v_quant_type=NONE",
       GroupQueryAttention, false, nullptr, 3},
      {"com.microsoft.MultiHeadAttention", 8, "mask_filter_value num_heads scale unidirectional",
       MultiHeadAttention, false, nullptr, 3},
      {"com.microsoft.QAttention", 9,
       "do_rotary=0 mask_filter_value num_heads past_present_share_buffer=0 scale unidirectional",
       QuantizedAttention},
      {"com.microsoft.RotaryEmbedding", 4,
       "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale", RotaryEmbedding}};
}

}  // namespace dnnl_ops::io::onnx
