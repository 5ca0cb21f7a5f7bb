#include "networks/decoder.h"

#include <cmath>
#include <numeric>

namespace dnnl_ops::test {
namespace {

using Value = Graph::Value;

class DecoderBuilder {
 public:
  DecoderBuilder(const Decoder& form, uint64_t seed) : form_(form), random_(seed) {}

  Graph Run() && {
    const dim_t width = form_.heads * form_.head_size;
    const Value ids = graph_.AddInput("ids", {1, -1}, kInt64);
    positions_ = graph_.AddInput("positions", {-1}, kInt64);
    const Value mask = graph_.AddInput("mask", {1, -1}, kInt64);
    total_ = Add("slice", {Add("shape_array", {mask})}, {{"begin", "(1,)"}, {"end", "(2,)"}});
    last_ = Add("max", {positions_}, {{"keepdims", "True"}});
    for (Value& table : tables_) table = Weight({Decoder::kPositions, form_.head_size / 2}, 0.7);

    Value x = Add("take", {Weight({Decoder::kWords, width}, 1), ids}, {{"mode", "raise"}});
    for (int layer = 0; layer < 2; ++layer) {
      x = Add("broadcast_add", {x, Linear(Attend(Norm(x, width), layer), width, width)});
      const Value normed = Norm(x, width);
      const Value gated = Add("broadcast_mul", {Add("silu", {Linear(normed, width, 2 * width)}),
                                                Linear(normed, width, 2 * width)});
      x = Add("broadcast_add", {x, Linear(gated, 2 * width, width)});
    }
    graph_.AddOutput("logits", Linear(Norm(x, width), width, Decoder::kWords));
    return graph_;
  }

 private:
  Value Add(const char* op, const std::vector<Value>& inputs, const Attributes& attributes = {}) {
    return graph_.AddNode(MakeAttrs(op, attributes), inputs)[0];
  }
  Value Weight(const TShape& shape, double deviation) {
    return graph_.AddConstant(ToArray(random_.Normal(shape, deviation)));
  }
  Value Norm(Value x, dim_t width) { return Add("RMSNorm", {x, Weight({width}, 1)}); }

  Value Linear(Value x, dim_t features, dim_t outputs) {
    const Value weight = Weight({outputs, features}, 1 / std::sqrt(features));
    Attributes attributes = {{"num_hidden", Text(outputs)}, {"no_bias", "True"}};
    attributes[form_.has_four_bits ? "quantize_data" : "flatten"] = Flag(form_.has_four_bits);
    if (!form_.has_four_bits) return Add("FullyConnected", {x, weight}, attributes);
    const std::vector<Value> blocks = graph_.AddNode(MakeAttrs("BlockQuantize"), {weight});
    return Add("BlockQuantizedFullyConnected", {x, blocks[0], blocks[1]}, attributes);
  }

  Value HeadsFirst(Value x) {
    return Add("SwapAxis",
               {Add("Reshape", {x}, {{"shape", Text("(0,0,-1,", form_.head_size, ")")}})},
               {{"dim1", "1"}, {"dim2", "2"}});
  }
  Value Turned(Value x) {
    const auto rows = [&](Value table) {
      return Add("take", {table, positions_}, {{"mode", "raise"}});
    };
    return Add("RotaryEmbedding", {HeadsFirst(x), rows(tables_[0]), rows(tables_[1])});
  }

  Value Attend(Value x, int layer) {
    const dim_t width = form_.heads * form_.head_size;
    const Value query = Linear(x, width, width);
    const Value key = Linear(x, width, form_.key_heads * form_.head_size);
    const Value value = Linear(x, width, form_.key_heads * form_.head_size);
    const TShape cache{1, form_.key_heads, -1, form_.head_size};
    const Value past_key = graph_.AddInput(Text("past_key_values.", layer, ".key"), cache);
    const Value past_value = graph_.AddInput(Text("past_key_values.", layer, ".value"), cache);
    std::vector<Value> results(3);
    if (form_.is_grouped) {
      const NodeAttrs attrs =
          MakeAttrs("GroupQueryAttention", {{"num_heads", Text(form_.heads)},
                                            {"kv_num_heads", Text(form_.key_heads)},
                                            {"total_length", "0"},
                                            {"use_rotary", "True"}});
      results = graph_.AddNode(
          attrs, {query, key, value, past_key, past_value, last_, tables_[0], tables_[1]},
          {{"total_length", total_}});
    } else {
      const Attributes appended = {{"num_args", "2"}, {"dim", "-2"}};
      results[1] = Add("Concat", {past_key, Turned(key)}, appended);
      results[2] = Add("Concat", {past_value, HeadsFirst(value)}, appended);
      const Value heads =
          Add("Attention", {Turned(query), results[1], results[2]}, {{"causal", "bottom_right"}});
      results[0] = Add("Reshape", {Add("SwapAxis", {heads}, {{"dim1", "1"}, {"dim2", "2"}})},
                       {{"shape", "(0,0,-1)"}});
    }
    graph_.AddOutput(Text("present.", layer, ".key"), results[1]);
    graph_.AddOutput(Text("present.", layer, ".value"), results[2]);
    return results[0];
  }

  const Decoder& form_;
  Random random_;
  Graph graph_;
  Value positions_, total_, last_;
  Value tables_[2];
};

}  // namespace

Graph Decoder::Build(uint64_t seed) const { return DecoderBuilder(*this, seed).Run(); }

Arrays DecoderInputs(const Values& words, dim_t cached) {
  const auto tokens = static_cast<dim_t>(words.size());
  Tensor positions({tokens}, 0.0);
  std::iota(positions.values.begin(), positions.values.end(), cached);
  return {ToArray({{1, tokens}, words}, kInt64), ToArray(positions, kInt64),
          ToArray({{1, cached + tokens}, 1.0}, kInt64)};
}

}  // namespace dnnl_ops::test
