// Recurrent layers and attention.
#include <algorithm>
#include <cmath>
#include <map>

#include "dnnl_ops/registry.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

int CellOf(const Lowering& l) {
  const std::string& op = l.node.op;
  const std::vector<std::string> given =
      l.Has("activations") ? l.Get("activations").texts : std::vector<std::string>();
  const auto repeats = [&](const std::vector<std::string>& cycle) {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] != cycle[i % cycle.size()]) return false;
    }
    return true;
  };
  if (op == "LSTM" && repeats({"Sigmoid", "Tanh", "Tanh"})) return rnn_enum::kLstm;
  if (op == "GRU" && repeats({"Sigmoid", "Tanh"})) return rnn_enum::kGru;
  if (op == "RNN" && repeats({"Tanh"})) return rnn_enum::kRnnTanh;
  Require(op == "RNN" && repeats({"Relu"}),
          "only the default activations are supported, and Relu in RNN");
  return rnn_enum::kRnnRelu;
}

Values Recurrent(const Lowering& l) {
  Require(l.Int("input_forget", 0) == 0, "input_forget is not supported");
  Require(l.Input(0)->rank() == 3 && l.Input(2)->rank() == 3, "its X ", l.Input(0)->shape,
          " and R ", l.Input(2)->shape, " must have three axes");
  const std::string direction = l.Text("direction", "forward");
  Require(direction == "forward" || direction == "reverse" || direction == "bidirectional",
          "direction '", direction, "' is not one of ONNX's");
  const bool batch_first = l.Int("layout", 0) != 0;
  const TShape recurrent = l.Input(2)->shape.Pin();
  const SizeList states{recurrent[0], l.Input(0)->shape[batch_first ? 0 : 1], recurrent[2]};
  RNNParam param;
  param.mode = CellOf(l);
  param.state_size = l.SmallInt("hidden_size", recurrent[2]);
  param.num_layers = 1;
  param.separate_parameters = param.state_outputs = true;
  param.bidirectional = direction == "bidirectional";
  param.reverse = direction == "reverse";
  param.batch_first = batch_first;
  param.no_bias = l.Optional(3) == nullptr;
  param.use_sequence_length = l.Optional(4) != nullptr;
  if (param.mode == rnn_enum::kLstm) {
    param.gate_order = rnn_enum::kIOFC;
    param.use_peepholes = l.Optional(7) != nullptr;
  }
  if (param.mode == rnn_enum::kGru) {
    param.gate_order = rnn_enum::kZRH;
    param.linear_before_reset = l.Flag("linear_before_reset");
  }

  const auto swap_batch = [&](Value* state) {
    return batch_first ? l.program.Transpose(state, {1, 0, 2}) : state;
  };
  const auto state = [&](size_t input) {
    return l.Optional(input) != nullptr
               ? swap_batch(l.Input(input))
               : l.program.BroadcastTo(l.Scalar(0, l.Input(0)->dtype), states);
  };
  std::map<std::string, Value*> named = {{"data", l.Input(0)},
                                         {"input_weight", l.Input(1)},
                                         {"state_weight", l.Input(2)},
                                         {"sequence_length", l.Optional(4)},
                                         {"state", state(5)},
                                         {"state_cell", state(6)},
                                         {"peephole_weight", l.Optional(7)}};
  if (l.Optional(3) != nullptr) {
    const Values halves = l.AddAll("SliceChannel", {l.Input(3)}, SliceChannelParam{2, 1});
    named.insert({{"input_bias", halves[0]}, {"state_bias", halves[1]}});
  }
  const NodeAttrs attrs = graph::TypedAttrs(&FindOperator("RNN"), param);
  Values arguments;
  for (const std::string& name : ListInputs(attrs)) arguments.push_back(named[name]);
  Values outputs = l.program.Add(attrs, arguments);
  outputs[0] = l.program.Reshape(
      outputs[0], {outputs[0]->shape[0], outputs[0]->shape[1], states[0], states[2]});
  if (!batch_first) outputs[0] = l.program.Transpose(outputs[0], {0, 2, 1, 3});
  for (size_t i = 1; i < outputs.size(); ++i) {
    // A sequence of no steps ends in zeros, as in ONNX Runtime. Ours would keep its initial state.
    if (l.Optional(4) != nullptr && l.Optional(4 + i) != nullptr) {
      outputs[i] = l.Add("_npi_where", {l.program.Reshape(l.Input(4), {states[1], 1}), outputs[i],
                                        l.Scalar(0, outputs[i]->dtype)});
    }
    outputs[i] = swap_batch(outputs[i]);
  }
  return outputs;
}

class Attention {
 public:
  explicit Attention(const Lowering& l)
      : l_(l),
        query_(Heads(0, "q_num_heads")),
        key_(Heads(1, "kv_num_heads")),
        value_(Heads(2, "kv_num_heads")) {
    if (l.Optional(4) != nullptr || l.Optional(5) != nullptr) {
      Require(l.Optional(6) == nullptr, "it has both past keys and a nonpad_kv_seqlen");
      past_ = l.Input(4)->rank() == 4 ? l.Input(4)->shape[2] : Size();
      key_ = l.Concat({l.Input(4), key_}, 2);
      value_ = l.Concat({l.Input(5), value_}, 2);
    }
    if (l.Optional(3) != nullptr) mask_ = PaddedMask(l.Input(3));
    const bool is_causal = l.Int("is_causal", 0) != 0;
    if (l.Optional(6) != nullptr) {
      HidePadding(is_causal);
    } else if (is_causal) {
      MakeCausal();
    }
  }

  Values Outputs() const {
    // The values may have another type than the queries and keys, and a wider range.
    const int dtype = query_->dtype == value_->dtype                           ? query_->dtype
                      : query_->dtype == kFloat64 || value_->dtype == kFloat64 ? kFloat64
                                                                               : kFloat32;
    Values arguments;
    for (Value* operand : {query_, key_, value_})
      arguments.push_back(l_.program.Cast(operand, dtype));
    if (mask_ != nullptr) {
      const bool suits = mask_->dtype == kBool || mask_->dtype == dtype;
      arguments.push_back(suits ? mask_ : l_.program.Cast(mask_, ComputeType(dtype)));
    }
    Value* y = l_.Add("Attention", arguments,
                      AttentionParam{Scale(), causal_, mask_ != nullptr, l_.Float("softcap", 0)});
    y = l_.program.Cast(y, query_->dtype);
    if (l_.Input(0)->rank() == 3)
      y = l_.program.Reshape(l_.program.Transpose(y, {0, 2, 1, 3}),
                             {y->shape[0], y->shape[2], y->shape[1] * y->shape[3]});
    return {y, key_, value_, l_.Wants(3) ? Scores() : nullptr};
  }

 private:
  // As (batch, heads, length, size).
  Value* Heads(size_t input, const char* count) const {
    Value* x = l_.Input(input);
    Require(x->rank() == 3 || x->rank() == 4, "its input ", input, " has shape ", x->shape,
            ", but must have three or four axes");
    if (x->rank() == 4) return x;
    const dim_t heads = l_.Int(count);
    Require(heads >= 1, count, " must be at least 1, not ", heads);
    return l_.program.Transpose(
        l_.program.Reshape(x, {x->shape[0], x->shape[1], heads, x->shape[2] / heads}),
        {0, 2, 1, 3});
  }

  double Scale() const {
    return l_.Float("scale", 1 / std::sqrt(std::max<dim_t>(query_->shape[3].Pin(), 1)));
  }

  Value* Positions(const Value* heads, const Size& first = 0) const {
    return l_.Positions(first, heads->shape[2]);
  }

  // Keys past the mask's end are hidden. Opset 23 has no such rule, and broadcasts a length of 1.
  Value* PaddedMask(Value* mask) const {
    if (mask->dtype != kBool && mask->dtype != query_->dtype)
      mask = l_.program.Cast(mask, ComputeType(query_->dtype));
    const Size missing = mask->rank() > 0 ? key_->shape[2] - mask->shape[mask->rank() - 1] : Size();
    if (missing <= 0 || (l_.opset < 24 && mask->shape[mask->rank() - 1] == 1)) return mask;
    SizeList widths(size_t{2} * mask->rank(), 0);
    widths.back() = missing;
    return l_.Add("Pad", {mask},
                  PadParam{pad_enum::kConstant, {}, mask->dtype == kBool ? 0 : -HUGE_VAL},
                  {{"pad_width", widths}});
  }

  // Hides the scores for which `seen` is false.
  void Hide(Value* seen) {
    mask_ =
        mask_ == nullptr
            ? seen
            : l_.Add("_npi_where",
                     {seen, mask_, l_.Scalar(mask_->dtype == kBool ? 0 : -HUGE_VAL, mask_->dtype)});
  }

  // Each sample has its own number of valid keys. Causal queries stand at the last of those.
  void HidePadding(bool is_causal) {
    Value* ends = l_.program.Reshape(l_.Input(6), {l_.Input(6)->size(), 1, 1, 1});
    if (const Size queries = query_->shape[2]; is_causal && queries > 1) {
      ends = l_.Add("broadcast_add",
                    {ends, l_.program.Reshape(Positions(query_, 1 - queries), {queries, 1})});
    }
    Hide(l_.Add("_npi_less", {Positions(key_), ends}));
  }

  // A query sees the past keys, and the new ones up to its own position.
  void MakeCausal() {
    if (!l_.Wants(3) && (past_ == 0 || past_ + query_->shape[2] == key_->shape[2])) {
      causal_ = past_ == 0 ? attention_enum::kTopLeft : attention_enum::kBottomRight;
      return;
    }
    Hide(l_.Add("_npi_less_equal", {Positions(key_), l_.program.Reshape(Positions(query_, past_),
                                                                        {query_->shape[2], 1})}));
  }

  // The scores after the stage that qk_matmul_output_mode names.
  Value* Scores() const {
    const SizeList& q = query_->shape;
    const int64_t stage = l_.Int("qk_matmul_output_mode", 0);
    Value* grouped = l_.program.Reshape(
        l_.Widened(query_), {q[0], key_->shape[1], q[1] / Max(key_->shape[1], 1) * q[2], q[3]});
    Value* scores = l_.Add("matmul", {grouped, l_.Widened(key_)}, DotParam{false, true});
    scores = l_.Scaled(l_.program.Reshape(scores, {q[0], q[1], q[2], key_->shape[2]}), Scale());
    if (const double cap = l_.Float("softcap", 0); stage >= 1 && cap != 0)
      scores = l_.Scaled(l_.Add("tanh", {l_.Scaled(scores, 1 / cap)}), cap);
    if (stage >= 2 && mask_ != nullptr) {
      // A hidden key's score may be NaN, which adding -inf would keep.
      Value* hidden = l_.Scalar(-HUGE_VAL, scores->dtype);
      Value* seen = mask_;
      if (mask_->dtype != kBool) {
        seen = l_.Add("_npi_not_equal", {mask_, hidden});
        scores = l_.Add("broadcast_add", {scores, mask_});
      }
      scores = l_.Add("_npi_where", {seen, scores, hidden});
    }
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
  Size past_;
  int causal_ = attention_enum::kNotCausal;
};

}  // namespace

LoweringRules SequenceRules() {
  return {
      {"Attention", 7,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       [](const Lowering& l) { return Attention(l).Outputs(); }},
      {"GRU", 6, "activations direction hidden_size layout linear_before_reset output_sequence",
       Recurrent},
      {"LSTM", 8, "activations direction hidden_size input_forget layout output_sequence",
       Recurrent},
      {"RNN", 6, "activations direction hidden_size layout output_sequence", Recurrent}};
}

}  // namespace dnnl_ops::io::onnx
