#include "dnnl_ops/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "operator/attention/binder.h"
#include "operator/attention/broadcast.h"
#include "operator/attention/fused_attention.h"
#include "operator/prelude.h"
#include "primitive/attention/attention.h"

namespace dnnl_ops {
namespace {

using attention::Binder;
using attention::Inputs;
using attention::Problem;
using attention::Role;

enum ForwardOutput { kOutput, kLogSumExp };
enum BackwardInput { kOutGrad, kSavedOutput = 4, kSavedLogSumExp };
enum BackwardOutput { kQueryGrad, kKeyGrad, kValueGrad, kMaskGrad };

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
  fields.Optional("left_window", param.left_window,
                  "A query sees at most this many keys before its own position. Query i stands at "
                  "key i, or with bottom_right at i + keys - queries. None means all.");
  fields.Optional("right_window", param.right_window,
                  "A query sees at most this many keys after its own position. None means all.");
  fields.Optional("use_offset", param.use_offset,
                  "Takes offset, which is int64 and broadcast to the axes before the heads. For "
                  "causal and the windows, query i then stands at key i + offset.");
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
                  "causal_fill is added to those products, in place of the mask, and does not "
                  "replace them.");
  fields.Optional("zero_rows", param.zero_rows,
                  "Which rows of the softmax are zeros instead of NaN: none, those whose scores "
                  "are all -inf, or all that would be NaN.",
                  {{"none", kNoZeroRows}, {"hidden", kZeroHiddenRows}, {"nan", kZeroNanRows}});
  fields.Fill(param);
  return param;
}

// The number of masks and offsets.
int CheckedOptionalCount(const AttentionParam& param) {
  attention::CheckRanges(param);
  return (param.use_mask ? 1 : 0) + (param.use_offset ? 1 : 0);
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<AttentionParam>(attrs);
  return {{param.use_mask ? "query key value mask offset" : "query key value offset",
           3 + CheckedOptionalCount(param)},
          {"output log_sum_exp:h", 2}};
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<AttentionParam>(attrs);
  const int optional = CheckedOptionalCount(param);
  if (!param.use_mask) {
    return {{"out_grad query key value output log_sum_exp:h offset", 6 + optional},
            {"query_grad key_grad value_grad offset_grad", 3 + optional}};
  }
  return {{"out_grad query key value output log_sum_exp:h mask offset", 6 + optional},
          {"query_grad key_grad value_grad mask_grad offset_grad", 3 + optional}};
}

Signature FusedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<FusedAttentionParam>(attrs);
  Require(param.use_mask || !param.use_keep, "use_keep needs use_mask");
  Require(!param.left_window && !param.right_window && !param.use_offset,
          "it takes no window and no offset");
  const double fill = param.causal_fill.value_or(-HUGE_VAL);
  Require(fill <= -1e30, "causal_fill must be at most -1e30, not ", fill);
  return {{"query key value mask keep", 3 + CheckedOptionalCount(param) + (param.use_keep ? 1 : 0)},
          {"output", 1}};
}

// An offset is the last input, and its gradient the last output.
bool HasOffset(const Node& node) {
  const auto* param = std::any_cast<AttentionParam>(&node.attrs().parsed);
  return param != nullptr && param->use_offset;
}
int MasksEnd(const Node& node) { return node.input_count() - (HasOffset(node) ? 1 : 0); }
bool HasMask(const Node& node, Inputs inputs) { return MasksEnd(node) > inputs.mask; }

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
  for (int i = inputs.mask; i < MasksEnd(node); ++i) {
    Require(BroadcastsTo(node.Shape(i), shape), "mask ", node.Shape(i),
            " cannot be broadcast to the scores ", shape);
  }
  if (HasOffset(node)) {
    const TShape& offset = node.Shape(MasksEnd(node));
    const TShape samples(query.begin(), query.begin() + Max(0, last - 2));
    Require(BroadcastsTo(offset, samples), "offset ", offset,
            " cannot be broadcast to the axes before the heads, ", samples);
  }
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
  for (int i = 0; kMaskGrad + i < node.output_count(); ++i) {
    node.OutputShapeIs(kMaskGrad + i, node.Shape(kBackwardInputs.mask + i));
  }
}

int SettleTypes(Node& node, Inputs inputs) {
  const int dtype = node.FloatType(inputs.query);
  node.InputTypeIs(inputs.key, dtype);
  node.InputTypeIs(inputs.value, dtype);
  if (HasMask(node, inputs) && node.FindType(inputs.mask) != kBool) {
    node.ParameterType(inputs.mask, dtype, dtype);
  }
  if (HasOffset(node)) node.InputTypeIs(MasksEnd(node), kInt64);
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
  for (int i = 0; kMaskGrad + i < node.output_count(); ++i) {
    node.OutputTypeIs(kMaskGrad + i, node.Type(kBackwardInputs.mask + i));
  }
}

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
  } else if (HasMask(call, kBackwardInputs) && call.Wants(kMaskGrad)) {
    binder.Write(kMaskGrad, Role::kMask, problem.mask_grad);
    const attention::Rows& sums = problem.mask_grad.rows;
    std::memset(sums.data, 0, call.Size(kBackwardInputs.mask) * TypeSize(sums.dtype));
  }
  if (HasOffset(call)) call.Broadcast(call.output_count() - 1, nullptr, 0);
  RunAttentionBackward(problem, call.math_mode());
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
    "The scores are never held whole, keys outside a window cost nothing, and arrays whose last "
    "axis is contiguous are used in place.",
    traits::kStrided,
    Parse,
    ForwardSignature,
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
    "mask is broadcast, and is all false for a bool mask; kNullOp spares its cost. offset_grad is "
    "zero.",
    traits::kStrided.Backward(),
    Parse,
    BackwardSignature,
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
