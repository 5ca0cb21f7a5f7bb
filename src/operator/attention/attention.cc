#include "dnnl_ops/ops/attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "operator/attention/fused_attention.h"
#include "operator/prelude.h"
#include "primitive/attention/attention.h"

namespace dnnl_ops {
namespace {

using attention::Operand;
using attention::Problem;

enum ForwardOutput { kOutput, kLogSumExp };
enum BackwardInput { kOutGrad, kSavedOutput = 4, kSavedLogSumExp };
enum BackwardOutput { kQueryGrad, kKeyGrad, kValueGrad, kMaskGrad };

// Where a pass has the inputs that both take.
struct Inputs {
  int query, key, value, mask;
};
constexpr Inputs kForwardInputs{0, 1, 2, 3};
constexpr Inputs kBackwardInputs{1, 2, 3, 6};

constexpr int kKeep = 4;

void Declare(Fields& fields, AttentionParam& param) {
  fields.Optional("scale", param.scale,
                  "Multiplies the products of queries and keys. None is 1 / sqrt(size).");
  fields.Optional("causal", param.causal,
                  "Hides later keys: query i sees keys 0 to i with top_left, and 0 to i + keys - "
                  "queries with bottom_right, which suits a cache of earlier keys.",
                  {{"none", attention_enum::kNotCausal},
                   {"top_left", attention_enum::kTopLeft},
                   {"bottom_right", attention_enum::kBottomRight}});
  fields.Optional("use_mask", param.use_mask, "Takes a mask, which applies together with causal.");
  fields.Optional("softcap", param.softcap,
                  "Unless 0, each scaled product s becomes softcap * tanh(s / softcap) before the "
                  "mask is applied.");
}

std::any Parse(Fields& fields) {
  AttentionParam param;
  Declare(fields, param);
  fields.Fill(param);
  return param;
}

std::any ParseFused(Fields& fields) {
  FusedAttentionParam param;
  Declare(fields, param);
  fields.Optional("use_keep", param.use_keep, "Takes keep, which needs a mask too.");
  fields.Optional("causal_fill", param.causal_fill,
                  "The score of the keys that causal hides: at most -1e30. None means -inf.");
  fields.Optional("causal_adds", param.causal_adds,
                  "causal_fill is added to those scores, and does not replace them.");
  fields.Optional("zero_rows", param.zero_rows,
                  "Which rows of the softmax are zeros instead of NaN: none, those whose scores "
                  "are all -inf, or all that would be NaN.",
                  {{"none", kNoZeroRows}, {"hidden", kZeroHiddenRows}, {"nan", kZeroNanRows}});
  fields.Fill(param);
  return param;
}

// 1 with a mask, and otherwise 0.
int CheckedMaskCount(const AttentionParam& param) {
  const double scale = param.scale.value_or(1);
  Require(std::abs(scale) <= FLT_MAX, "scale must be a finite float32, not ", scale);
  Require(param.softcap == 0 || (param.softcap >= FLT_MIN && param.softcap <= FLT_MAX),
          "softcap must be 0 or a positive, normal float32, not ", param.softcap);
  Require(
      param.causal >= attention_enum::kNotCausal && param.causal <= attention_enum::kBottomRight,
      "causal must be none, top_left or bottom_right, not ", param.causal);
  return param.use_mask ? 1 : 0;
}

Signature FusedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<FusedAttentionParam>(attrs);
  Require(param.use_mask || !param.use_keep, "use_keep needs use_mask");
  const double fill = param.causal_fill.value_or(-HUGE_VAL);
  Require(fill <= -1e30, "causal_fill must be at most -1e30, not ", fill);
  return {{"query key value mask keep", 3 + CheckedMaskCount(param) + (param.use_keep ? 1 : 0)},
          {"output", 1}};
}

bool HasMask(const Node& node, Inputs inputs) { return node.input_count() > inputs.mask; }

void CheckMaskShape(const TShape& mask, const TShape& scores) {
  const int missing = scores.ndim() - mask.ndim();
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < mask.ndim(); ++axis) {
    fits = mask[axis] == 1 || mask[axis] == scores[missing + axis];
  }
  Require(fits, "mask ", mask, " cannot be broadcast to the scores ", scores);
}

// Checks the inputs, and returns the output's shape.
TShape OutputShape(const Node& node, Inputs inputs) {
  const TShape& query = node.Shape(inputs.query);
  const TShape& key = node.Shape(inputs.key);
  const TShape& value = node.Shape(inputs.value);
  const int last = query.ndim() - 1;
  Require(last >= 1 && key.ndim() == query.ndim() && value.ndim() == query.ndim(), "query ", query,
          ", key ", key, " and value ", value, " must have the same rank, of at least 2");
  Require(key[last] == query[last], "query ", query, " and key ", key,
          " must have the same size in the last axis");
  Require(std::equal(key.begin(), key.end() - 1, value.begin()), "key ", key, " and value ", value,
          " may differ only in the last axis");
  if (const int heads = last - 2; heads >= 0) {
    Require(std::equal(key.begin(), key.begin() + heads, query.begin()), "query ", query,
            " and key ", key, " must have the same axes before the heads");
    Require(key[heads] == 0 ? query[heads] == 0 : query[heads] % key[heads] == 0, "the ",
            query[heads], " heads of query ", query, " cannot be shared evenly among the ",
            key[heads], " heads of key ", key);
  }
  TShape shape = query;
  shape[last] = key[last - 1];
  for (int i = inputs.mask; i < node.input_count(); ++i) CheckMaskShape(node.Shape(i), shape);
  shape[last] = value[last];
  return shape;
}

Sizes WithoutLastAxis(const TShape& shape) { return {shape.begin(), shape.ndim() - 1}; }

void ForwardShapes(Node& node) {
  const TShape output = OutputShape(node, kForwardInputs);
  node.OutputShapeIs(kOutput, output);
  node.OutputShapeIs(kLogSumExp, WithoutLastAxis(output));
}

void BackwardShapes(Node& node) {
  const TShape output = OutputShape(node, kBackwardInputs);
  node.InputShapeIs(kOutGrad, output);
  node.InputShapeIs(kSavedOutput, output);
  node.InputShapeIs(kSavedLogSumExp, WithoutLastAxis(output));
  for (int i = kQueryGrad; i <= kValueGrad; ++i) {
    node.OutputShapeIs(i, node.Shape(kBackwardInputs.query + i));
  }
  if (HasMask(node, kBackwardInputs))
    node.OutputShapeIs(kMaskGrad, node.Shape(kBackwardInputs.mask));
}

int SettleTypes(Node& node, Inputs inputs) {
  const int dtype = node.FloatType(inputs.query);
  node.InputTypeIs(inputs.key, dtype);
  node.InputTypeIs(inputs.value, dtype);
  if (HasMask(node, inputs) && node.FindType(inputs.mask) != kBool) {
    node.ParameterType(inputs.mask, dtype, dtype);
  }
  return dtype;
}

void ForwardTypes(Node& node) {
  const int dtype = SettleTypes(node, kForwardInputs);
  node.OutputTypeIs(kOutput, dtype);
  node.OutputTypeIs(kLogSumExp, ComputeType(dtype));
}

void FusedTypes(Node& node) {
  node.OutputTypeIs(kOutput, SettleTypes(node, kForwardInputs));
  if (node.input_count() > kKeep) node.InputTypeIs(kKeep, kBool);
}

void BackwardTypes(Node& node) {
  const int dtype = SettleTypes(node, kBackwardInputs);
  node.InputTypeIs(kOutGrad, dtype);
  node.InputTypeIs(kSavedOutput, dtype);
  node.InputTypeIs(kSavedLogSumExp, ComputeType(dtype));
  for (int i = kQueryGrad; i <= kValueGrad; ++i) node.OutputTypeIs(i, dtype);
  if (HasMask(node, kBackwardInputs)) node.OutputTypeIs(kMaskGrad, node.Type(kBackwardInputs.mask));
}

// How an array's axes line up with (..., heads, length, size).
enum class Role {
  kQueries,
  kKeys,
  kStatistics,  // It has no last axis.
  kMask,        // It may lack leading axes, and be broadcast along any.
};

// Describes a call's arrays to the kernels, in place wherever their rows are contiguous.
class Binder {
 public:
  Binder(Call& call, const AttentionParam& param, Inputs inputs, Problem& problem)
      : call_(call), problem_(problem), rank_(call.Shape(inputs.query).ndim()) {
    const TShape& query = call.Shape(inputs.query);
    const TShape& value = call.Shape(inputs.value);
    const int heads = rank_ - 3;
    problem.group_shape = TShape(value.begin(), value.end() - 2);
    problem.groups = static_cast<int64_t>(problem.group_shape.Size());
    problem.sharing = heads < 0 || value[heads] == 0 ? 1 : query[heads] / value[heads];
    problem.queries = query[rank_ - 2];
    problem.keys = value[rank_ - 2];
    problem.key_size = query[rank_ - 1];
    problem.value_size = value[rank_ - 1];
    problem.diagonal = param.causal == attention_enum::kTopLeft ? 0
                       : param.causal == attention_enum::kBottomRight
                           ? problem.keys - problem.queries
                           : problem.keys;
    problem.scale = param.scale ? *param.scale : 1 / std::sqrt(Max(1, problem.key_size));
    problem.softcap = param.softcap;
    Read(inputs.query, Role::kQueries, problem.query);
    Read(inputs.key, Role::kKeys, problem.key);
    Read(inputs.value, Role::kKeys, problem.value);
    if (param.use_mask) Read(inputs.mask, Role::kMask, problem.mask);
  }

  void Read(int input, Role role, Operand& operand) const {
    operand.rows = {nullptr, call_.Type(input), 1, 0, 0};
    if (call_.Size(input) == 0) return;
    const Layout* own = call_.LayoutOf(input);
    const Source source =
        call_.ReadWithLayout(input, own && Suits(*own, role) ? Form::Like(*own) : Form::Plain());
    Bind(const_cast<void*>(source.data), *source.layout, role, operand);
  }

  void Write(int output, Role role, Operand& operand) const {
    if (!call_.Wants(output)) return;
    const TShape& shape = *call_.FindOutputShape(output);
    Form form = call_.OutputForm(output, Form::Plain());
    if (role == Role::kMask || !Suits(form.For(shape), role)) form = Form::Plain();
    // What is still to be added to is not rounded before that.
    const int dtype = *call_.FindOutputType(output);
    operand.rows.dtype = role == Role::kMask || call_.Adds(output) ? ComputeType(dtype) : dtype;
    Bind(call_.WriteAs(output, form, operand.rows.dtype), form.For(shape), role, operand);
  }

 private:
  static bool Suits(const Layout& layout, Role role) {
    if (layout.IsPlain()) return true;
    if (layout.block() > 1) return false;
    const int last = layout.shape().ndim() - 1;
    const dim_t stride = layout.strides()[last];
    return role == Role::kStatistics || layout.shape()[last] == 1 || stride == 1 ||
           (role == Role::kMask && stride == 0);
  }

  void Bind(void* data, const Layout& layout, Role role, Operand& operand) const {
    const int missing = role == Role::kMask ? rank_ - layout.shape().ndim() : 0;
    const auto stride = [&](int axis) {
      axis -= missing;
      const bool steps = axis >= 0 && axis < layout.shape().ndim() && layout.shape()[axis] != 1;
      return steps ? layout.strides()[axis] : 0;
    };
    const int heads = rank_ - 3;
    const int64_t sharing = role == Role::kKeys ? 1 : problem_.sharing;
    operand.rows = {data, operand.rows.dtype, sharing, stride(heads), stride(rank_ - 2)};
    for (int axis = 0; axis <= heads; ++axis) {
      operand.group_strides[axis] = stride(axis) * (axis == heads ? sharing : 1);
    }
    operand.column_stride = stride(rank_ - 1);
  }

  Call& call_;
  const Problem& problem_;
  int rank_;
};

void Forward(Call& call) {
  Problem problem;
  const Binder binder(call, call.param<AttentionParam>(), kForwardInputs, problem);
  binder.Write(kOutput, Role::kQueries, problem.output);
  binder.Write(kLogSumExp, Role::kStatistics, problem.log_sum_exp);
  RunAttention(problem);
}

void FusedForward(Call& call) {
  const auto& param = call.param<FusedAttentionParam>();
  Problem problem;
  const Binder binder(call, param, kForwardInputs, problem);
  attention::Spelling spelling{
      {}, problem.diagonal, param.causal_fill.value_or(-HUGE_VAL), param.causal_adds};
  if (param.use_keep) binder.Read(kKeep, Role::kMask, spelling.keep);
  binder.Write(kOutput, Role::kQueries, problem.output);
  if (problem.output)
    RunSpelledAttention(problem, spelling, static_cast<ZeroRows>(param.zero_rows));
}

void Backward(Call& call) {
  Problem problem;
  const Binder binder(call, call.param<AttentionParam>(), kBackwardInputs, problem);
  binder.Read(kOutGrad, Role::kQueries, problem.out_grad);
  binder.Read(kSavedOutput, Role::kQueries, problem.output);
  binder.Read(kSavedLogSumExp, Role::kStatistics, problem.log_sum_exp);
  binder.Write(kQueryGrad, Role::kQueries, problem.query_grad);
  binder.Write(kKeyGrad, Role::kKeys, problem.key_grad);
  binder.Write(kValueGrad, Role::kKeys, problem.value_grad);
  if (problem.mask.rows.dtype == kBool) {
    call.Broadcast(kMaskGrad, nullptr, 0);
  } else if (call.Wants(kMaskGrad)) {
    binder.Write(kMaskGrad, Role::kMask, problem.mask_grad);
    const attention::Rows& sums = problem.mask_grad.rows;
    std::memset(sums.data, 0, call.Size(kBackwardInputs.mask) * TypeSize(sums.dtype));
  }
  RunAttentionBackward(problem);
}

}  // namespace

constexpr Op kAttentionOp = {
    "Attention",
    "scaled_dot_product_attention",
    "softmax(scale * query key^T + mask) value, for query (..., heads, queries, size), key (..., "
    "key heads, keys, size) and value (..., key heads, keys, value size); rank 2 is one head. Each "
    "key head serves heads / key heads consecutive query heads. The mask is broadcast to (..., "
    "heads, queries, keys). A bool mask adds -inf where it is false; any other has the data's "
    "type, or float32 beside 16-bit data. A query whose scores are all -inf gives zeros. Hidden "
    "keys may be skipped, so NaN or infinity in them or their values need not reach the output. "
    "The hidden output log_sum_exp (..., heads, queries) is float32, or float64 for float64 data. "
    "The scores are never held whole, and arrays whose last axis is contiguous are used in place.",
    traits::kStrided,
    Parse,
    [](const NodeAttrs& attrs) {
      return Signature{
          {"query key value mask", 3 + CheckedMaskCount(ParamOf<AttentionParam>(attrs))},
          {"output log_sum_exp:h", 2}};
    },
    ForwardShapes,
    ForwardTypes,
    Forward,
    Forward};

constexpr Op kAttentionBackwardOp = {
    "_backward_Attention",
    "",
    "The gradients of Attention, from probabilities e^(score - log_sum_exp) that are computed "
    "again a block at a time. A query that sees no key has a zero gradient and adds to no other, "
    "provided that its scores were hidden by causal, false or -inf: a huge finite number in their "
    "place leaves log_sum_exp too few digits. mask_grad is summed over the axes along which the "
    "mask is broadcast, and is all false for a bool mask; kNullOp spares its cost.",
    traits::kStrided.Backward(),
    Parse,
    [](const NodeAttrs& attrs) {
      const int masks = CheckedMaskCount(ParamOf<AttentionParam>(attrs));
      return Signature{{"out_grad query key value output log_sum_exp:h mask", 6 + masks},
                       {"query_grad key_grad value_grad mask_grad", 3 + masks}};
    },
    BackwardShapes,
    BackwardTypes,
    Backward,
    Backward};

constexpr Op kFusedAttentionOp = {
    "FusedAttention",
    "",
    "Attention with the results of the operators that spell it out, NaN and infinity included. A "
    "score is scale * query key^T + mask, or the mask's entry alone where the bool array keep is "
    "false; such entries must be at most -1e30. keep is broadcast like the mask. Every value is "
    "multiplied by its weight, even by 0. There is no backward operator.",
    traits::kStrided,
    ParseFused,
    FusedSignature,
    [](Node& node) { node.OutputShapeIs(kOutput, OutputShape(node, kForwardInputs)); },
    FusedTypes,
    FusedForward,
    FusedForward};

OpList AttentionOperators() { return {&kAttentionOp, &kAttentionBackwardOp, &kFusedAttentionOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLAttentionForward, kAttentionOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLAttentionBackward, kAttentionBackwardOp)

}  // namespace dnnl_ops
