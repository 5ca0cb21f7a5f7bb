// One step of a decoder's attention: it turns the new queries and keys, appends the keys and values
// to their caches, and attends. As separate operators these would cost as much as their work.
#include "dnnl_ops/ops/group_query_attention.h"

#include <cmath>
#include <cstring>

#include "operator/attention/binder.h"
#include "operator/attention/broadcast.h"
#include "operator/prelude.h"
#include "primitive/attention/attention.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

using Param = GroupQueryAttentionParam;

enum Input { kQuery, kKey, kValue, kPastKey, kPastValue, kLastPosition, kMask };
enum Output { kOutput, kPresentKey, kPresentValue, kLogSumExp };

std::any Parse(Fields& fields) {
  Param param;
  fields.Required("num_heads", param.num_heads, "The heads of the queries.");
  fields.Required("kv_num_heads", param.kv_num_heads,
                  "The heads of the keys and values, which divide num_heads.");
  fields.Required("total_length", param.total_length,
                  "The cached and the new positions together, of the longest sample or padded.");
  fields.Optional("scale", param.scale, "As in Attention.");
  fields.Optional("softcap", param.softcap, "As in Attention.");
  fields.Optional("left_window", param.left_window, "As in Attention.");
  fields.Optional("use_mask", param.use_mask,
                  "Takes a mask, which is broadcast to (batch, heads, tokens, total_length).");
  fields.Optional("use_rotary", param.use_rotary,
                  "Takes cos and sin (positions, pairs), and turns the new queries and keys as "
                  "RotaryEmbedding does.");
  fields.Optional("interleaved", param.interleaved, "As in RotaryEmbedding.");
  fields.Fill(param);
  return param;
}

AttentionParam AttentionOf(const Param& param) {
  AttentionParam attention{param.scale, attention_enum::kTopLeft, false, param.softcap};
  attention.left_window = param.left_window;
  return attention;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<Param>(attrs);
  Require(
      param.kv_num_heads > 0 && param.num_heads > 0 && param.num_heads % param.kv_num_heads == 0,
      "num_heads ", param.num_heads, " must be a positive multiple of kv_num_heads ",
      param.kv_num_heads);
  attention::CheckRanges(AttentionOf(param));
  return {{param.use_mask ? "query key value past_key past_value last_position mask cos sin"
                          : "query key value past_key past_value last_position cos sin",
           kMask + (param.use_mask ? 1 : 0) + (param.use_rotary ? 2 : 0)},
          {"output present_key present_value log_sum_exp:h", 4}};
}

int CosInput(const Param& param) { return kMask + (param.use_mask ? 1 : 0); }

struct Extents {
  dim_t batch;
  dim_t tokens;
  dim_t size;
  // Of the caches that it gives.
  dim_t capacity;
};

Extents ExtentsOf(const Node& node) {
  const auto& param = node.param<Param>();
  const TShape& query = node.Shape(kQuery);
  const TShape& past = node.Shape(kPastKey);
  Require(query.ndim() == 3 && query[2] > 0 && query[2] % param.num_heads == 0, "query ", query,
          " must be (batch, tokens, ", param.num_heads, " heads * size)");
  Require(past.ndim() == 4, "past_key ", past, " must be (batch, key heads, length, size)");
  return {query[0], query[1], query[2] / param.num_heads, Max(past[2], param.total_length)};
}

void Shapes(Node& node) {
  const auto& param = node.param<Param>();
  const auto [batch, tokens, size, capacity] = ExtentsOf(node);
  const dim_t cached = node.Shape(kPastKey)[2];
  Require(param.total_length >= tokens && param.total_length - tokens <= cached,
          "the total length ", param.total_length, " does not fit ", tokens,
          " new tokens and a cache of ", cached, " positions");
  for (const int input : {kKey, kValue})
    node.InputShapeIs(input, {batch, tokens, param.kv_num_heads * size});
  // Files leave sizes of their caches open, so that nobody can know them before the first call.
  if (cached > 0) node.InputShapeIs(kPastKey, {batch, param.kv_num_heads, cached, size});
  node.InputShapeIs(kPastValue, node.Shape(kPastKey));
  Require(static_cast<dim_t>(node.Shape(kLastPosition).Size()) == batch, "last_position ",
          node.Shape(kLastPosition), " must have an entry for each of the ", batch, " samples");
  if (param.use_mask) {
    const TShape scores{batch, param.num_heads, tokens, param.total_length};
    Require(BroadcastsTo(node.Shape(kMask), scores), "mask ", node.Shape(kMask),
            " cannot be broadcast to the scores ", scores);
  }
  if (param.use_rotary) {
    const TShape& cos = node.Shape(CosInput(param));
    Require(cos.ndim() == 2 && cos[1] <= size / 2, "cos ", cos,
            " must be (positions, pairs), with at most ", size / 2, " pairs");
    node.InputShapeIs(CosInput(param) + 1, cos);
  }
  node.OutputShapeIs(kOutput, node.Shape(kQuery));
  for (const int output : {kPresentKey, kPresentValue})
    node.OutputShapeIs(output, {batch, param.kv_num_heads, capacity, size});
  node.OutputShapeIs(kLogSumExp, {batch, param.num_heads, tokens});
}

void Types(Node& node) {
  const auto& param = node.param<Param>();
  const int dtype = node.FloatType(kQuery);
  for (const int input : {kKey, kValue, kPastKey, kPastValue}) node.InputTypeIs(input, dtype);
  if (node.FindType(kLastPosition) != kInt32) node.InputTypeIs(kLastPosition, kInt64);
  if (param.use_mask && node.FindType(kMask) != kBool) node.ParameterType(kMask, dtype, dtype);
  if (param.use_rotary)
    node.InputTypeIs(CosInput(param) + 1, node.ParameterType(CosInput(param), dtype, dtype));
  for (const int output : {kOutput, kPresentKey, kPresentValue}) node.OutputTypeIs(output, dtype);
  node.OutputTypeIs(kLogSumExp, ComputeType(dtype));
}

// An array of heads whose elements are contiguous. Strides count elements.
struct Heads {
  char* data;
  int dtype;
  int64_t sample_stride;
  int64_t head_stride;
  int64_t position_stride;

  char* At(int64_t sample, int64_t head, int64_t position) const {
    return data + (sample * sample_stride + head * head_stride + position * position_stride) *
                      ElementBytes(dtype);
  }
  attention::Operand Shared(int64_t sharing) const {
    return {{data, dtype, sharing, head_stride, position_stride},
            {sample_stride, head_stride * sharing}};
  }
};

class Step {
 public:
  explicit Step(Call& call)
      : call_(call),
        param_(call.param<Param>()),
        extents_(ExtentsOf(call)),
        dtype_(call.Type(kQuery)),
        first_positions_(call.scratch().Take<int64_t>(extents_.batch)) {}

  void Run() {
    FindFirstPositions();
    const Heads query = param_.use_rotary ? Turned(kQuery) : Given(kQuery, dtype_);
    const Heads new_keys = param_.use_rotary ? Rounded(Turned(kKey)) : Given(kKey, dtype_);
    const Heads new_values = Given(kValue, dtype_);
    const Heads keys = OpenCache(kPastKey, kPresentKey);
    const Heads values = OpenCache(kPastValue, kPresentValue);
    Append(new_keys, keys);
    Append(new_values, values);
    if (call_.Wants(kOutput) || call_.Wants(kLogSumExp)) Attend(query, keys, values);
  }

 private:
  // A prompt is padded on the right, so its last position may come before its last token.
  void FindFirstPositions() {
    if (extents_.batch == 0) return;
    const auto* last =
        static_cast<const int64_t*>(call_.ReadAs(kLastPosition, Form::Plain(), kInt64));
    const dim_t rows = param_.use_rotary ? call_.Shape(CosInput(param_))[0] : INT64_MAX;
    for (int64_t sample = 0; sample < extents_.batch; ++sample) {
      if (last[sample] < -1 || last[sample] >= param_.total_length) {
        call_.Refuse(StrCat("the last position of sample ", sample, " is ", last[sample],
                            ", but the total length is ", param_.total_length));
      }
      first_positions_[sample] = Max(0, last[sample] + 1 - extents_.tokens);
      if (const dim_t end = first_positions_[sample] + extents_.tokens; end > rows) {
        call_.Refuse(StrCat("position ", end - 1, " is past the model's tables of cos and sin, ",
                            "which have ", rows, " positions"));
      }
    }
  }

  Heads Plain(void* data, int dtype, int input) const {
    const int64_t width = call_.Shape(input)[2];
    return {static_cast<char*>(data), dtype, extents_.tokens * width, extents_.size, width};
  }

  Heads Given(int input, int dtype) const {
    if (call_.Size(input) == 0) return Plain(nullptr, dtype, input);
    const Layout* own = call_.LayoutOf(input);
    const bool in_place = own && dtype == dtype_ && attention::HasContiguousRows(*own);
    const void* data = call_.ReadAs(input, in_place ? Form::Like(*own) : Form::Plain(), dtype);
    Heads heads = Plain(const_cast<void*>(data), dtype, input);
    if (in_place) {
      heads.sample_stride = own->strides()[0];
      heads.position_stride = own->strides()[1];
    }
    return heads;
  }

  Heads Turned(int input) const {
    const int dtype = ComputeType(dtype_);
    const int cos = CosInput(param_);
    const Heads from = Given(input, dtype);
    if (call_.Size(input) == 0 || call_.Size(cos) == 0) return from;
    const Heads to =
        Plain(call_.scratch().TakeBytes(call_.Size(input) * TypeSize(dtype)), dtype, input);
    const int64_t pairs = call_.Shape(cos)[1];
    const void* const tables[] = {call_.ReadWeightsAs(cos, Form::Plain(), dtype).data,
                                  call_.ReadWeightsAs(cos + 1, Form::Plain(), dtype).data};
    const auto rotate = GetKernels<attention::RotaryKernels>(dtype).rotate;
    ForEachToken(call_.Size(input), [&](int64_t sample, int64_t token) {
      const int64_t row = (first_positions_[sample] + token) * pairs * ElementBytes(dtype);
      rotate({extents_.size, pairs, param_.interleaved, false},
             {{from.At(sample, 0, token), Advance(const_cast<void*>(tables[0]), row),
               Advance(const_cast<void*>(tables[1]), row), to.At(sample, 0, token)},
              {extents_.size, 0, 0, extents_.size},
              to.position_stride / extents_.size});
    });
    return to;
  }

  Heads Rounded(const Heads& keys) const {
    if (keys.dtype == dtype_ || call_.Size(kKey) == 0) return keys;
    void* narrow = call_.scratch().TakeBytes(call_.Size(kKey) * TypeSize(dtype_));
    RunCast(keys.dtype, keys.data, dtype_, narrow, call_.Size(kKey));
    return Plain(narrow, dtype_, kKey);
  }

  // Nothing is copied where the output is the input's own memory.
  Heads OpenCache(int input, int output) const {
    const TShape shape{extents_.batch, param_.kv_num_heads, extents_.capacity, extents_.size};
    Form form = call_.Wants(output) ? call_.OutputForm(output, Form::Plain()) : Form::Plain();
    if (!attention::HasContiguousRows(form.For(shape))) form = Form::Plain();
    const TShape strides = form.For(shape).strides();
    void* data = call_.Wants(output)
                     ? call_.Write(output, form, call_.InPlaceOnlyOver(input, output))
                     : call_.scratch().TakeBytes(shape.Size() * TypeSize(dtype_));
    const Heads cache{static_cast<char*>(data), dtype_, strides[0], strides[1], strides[2]};
    if (call_.Size(input) > 0)
      call_.ReadInto(input, data, Layout::Strided(call_.Shape(input), strides), false);
    // A shorter sample writes only some of these.
    for (int64_t at = call_.Shape(input)[2]; at < extents_.capacity; ++at) {
      for (int64_t head = 0; head < shape[0] * shape[1]; ++head)
        std::memset(cache.At(head / shape[1], head % shape[1], at), 0, HeadBytes());
    }
    return cache;
  }

  size_t HeadBytes() const { return extents_.size * TypeSize(dtype_); }

  void Append(const Heads& from, const Heads& cache) const {
    ForEachToken(call_.Size(kKey), [&](int64_t sample, int64_t token) {
      for (int64_t head = 0; head < param_.kv_num_heads; ++head) {
        std::memcpy(cache.At(sample, head, first_positions_[sample] + token),
                    from.At(sample, head, token), HeadBytes());
      }
    });
  }

  template <typename Body>
  void ForEachToken(int64_t elements, const Body& body) const {
    ParallelForEach(extents_.batch * extents_.tokens, TrafficCycles(8 * elements),
                    [&](int64_t at) { body(at / extents_.tokens, at % extents_.tokens); });
  }

  attention::Operand Mask(int64_t sharing) const {
    const Source mask = call_.ReadWithLayout(kMask, Form::Plain());
    const auto stride = [&](int from_end) {
      const int axis = mask.layout->shape().ndim() - from_end;
      return axis >= 0 && mask.layout->shape()[axis] > 1 ? mask.layout->strides()[axis] : 0;
    };
    auto* data = static_cast<char*>(const_cast<void*>(mask.data));
    attention::Operand operand =
        Heads{data, call_.Type(kMask), stride(4), stride(3), stride(2)}.Shared(sharing);
    operand.column_stride = stride(1);
    return operand;
  }

  void Attend(const Heads& query, const Heads& keys, const Heads& values) const {
    attention::Problem problem;
    const int64_t sharing = problem.sharing = param_.num_heads / param_.kv_num_heads;
    problem.group_shape = {extents_.batch, param_.kv_num_heads};
    problem.groups = extents_.batch * param_.kv_num_heads;
    problem.queries = extents_.tokens;
    problem.keys = param_.total_length;
    problem.key_size = problem.value_size = extents_.size;
    attention::ApplySettings(AttentionOf(param_), problem);
    problem.offset = {{first_positions_, kInt64, 1, 0, 0}, {1, 0}};
    problem.query = query.Shared(sharing);
    problem.key = keys.Shared(1);
    problem.value = values.Shared(1);
    if (param_.use_mask) problem.mask = Mask(sharing);
    const int wide = ComputeType(dtype_);
    const int written = call_.Adds(kOutput) ? wide : dtype_;
    problem.output =
        Plain(call_.WriteAs(kOutput, Form::Plain(), written), written, kQuery).Shared(sharing);
    problem.log_sum_exp = Heads{static_cast<char*>(call_.Write(kLogSumExp, Form::Plain())), wide,
                                param_.num_heads * extents_.tokens, extents_.tokens, 1}
                              .Shared(sharing);
    RunAttention(problem);
  }

  Call& call_;
  const Param& param_;
  const Extents extents_;
  const int dtype_;
  // Where each sample's new tokens stand.
  int64_t* const first_positions_;
};

void Forward(Call& call) { Step(call).Run(); }

constexpr Op kGroupQueryAttentionOp = {
    "GroupQueryAttention",
    "",
    "Causal Attention of new tokens over a cache, to which it appends them. query is (batch, "
    "tokens, heads * size), like the output, and key and value are (batch, tokens, key heads * "
    "size). The caches are (batch, key heads, length, size), and one of length 0 may have any "
    "other "
    "sizes. last_position is int32 or int64, and has the position of each sample's last token; its "
    "first stands at max(0, last_position + 1 - tokens), so a first prompt may be padded on the "
    "right. Each present is its past, lengthened to total_length if it is shorter, with the new "
    "keys or values at their positions. Where it is the past's own array nothing is copied. The "
    "hidden output log_sum_exp is (batch, heads, tokens). There is no backward operator.",
    traits::kStridedInputs,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Forward,
    Forward};

}  // namespace

OpList GroupQueryAttentionOperators() { return {&kGroupQueryAttentionOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLGroupQueryAttentionForward, kGroupQueryAttentionOp)

}  // namespace dnnl_ops
