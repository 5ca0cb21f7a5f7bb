#include <cfloat>
#include <cmath>

#include "base/integer.h"
#include "dnnl_ops/ops/attention.h"
#include "operator/prelude.h"
#include "primitive/attention/attention.h"

namespace dnnl_ops {
namespace {

using attention::LinearProblem;

// Beta is the last input.
enum Input { kQuery, kKey, kValue, kState, kDecay };
enum Output { kOutput, kFinalState, kAllStates };

std::any Parse(Fields& fields) {
  LinearAttentionParam param;
  fields.Optional("scale", param.scale, "Multiplies the output. None is 1 / sqrt(size).");
  fields.Optional("use_decay", param.use_decay,
                  "Takes decay (batch, steps, value heads, 1 or size), whose factors multiply the "
                  "rows of S at the start of each step.");
  fields.Optional(
      "use_beta", param.use_beta,
      "Takes rate, the beta (batch, steps, 1 or value heads) of the delta rule, in which rate * "
      "(value - key S) takes the value's place.");
  fields.Optional("output_all_states", param.output_all_states,
                  "Also gives the state after each step, with the steps as axis 1.");
  fields.Fill(param);
  return param;
}

Signature SignatureOf(const NodeAttrs& attrs) {
  const auto& param = ParamOf<LinearAttentionParam>(attrs);
  const double scale = param.scale.value_or(1);
  Require(std::abs(scale) <= FLT_MAX, "scale must be a finite float32, not ", scale);
  return {{param.use_decay ? "query key value state decay rate" : "query key value state rate",
           4 + (param.use_decay ? 1 : 0) + (param.use_beta ? 1 : 0)},
          {"output state_output all_states", param.output_all_states ? 3 : 2}};
}

// The problem without its arrays.
LinearProblem CheckedSizes(const Node& node) {
  const auto& param = node.param<LinearAttentionParam>();
  const TShape& query = node.Shape(kQuery);
  const TShape& key = node.Shape(kKey);
  const TShape& value = node.Shape(kValue);
  const auto is_sequence = [&](const TShape& shape, int rank) {
    return shape.ndim() == rank && shape[0] == query[0] && shape[1] == query[1];
  };
  Require(
      is_sequence(query, 4) && is_sequence(key, 4) && is_sequence(value, 4) && key[3] == query[3] &&
          key[3] >= 1 && value[3] >= 1,
      "query ", query, ", key ", key, " and value ", value,
      " must be (batch, steps, heads, size), with a size above 0 that only value may differ in");
  LinearProblem problem{};
  problem.batch = query[0];
  problem.steps = query[1];
  problem.query_heads = query[2];
  problem.key_heads = key[2];
  problem.value_heads = value[2];
  problem.output_heads = Max(query[2], value[2]);
  problem.key_size = key[3];
  problem.value_size = value[3];
  problem.scale = param.scale.value_or(1 / std::sqrt(key[3]));
  const auto divides = [](dim_t few, dim_t many) { return few >= 1 && many % few == 0; };
  Require(divides(key[2], value[2]) && divides(query[2], problem.output_heads) &&
              divides(value[2], problem.output_heads),
          "the heads of query ", query, ", key ", key, " and value ", value,
          " cannot be shared evenly");
  if (param.use_decay) {
    const TShape& decay = node.Shape(kDecay);
    Require(is_sequence(decay, 4) && decay[2] == value[2] && (decay[3] == 1 || decay[3] == key[3]),
            "decay ", decay, " must be (batch, steps, ", value[2], ", 1 or ", key[3], ")");
    problem.decay_size = decay[3];
  }
  if (param.use_beta) {
    const TShape& beta = node.Shape(node.input_count() - 1);
    Require(is_sequence(beta, 3) && (beta[2] == 1 || beta[2] == value[2]), "rate ", beta,
            " must be (batch, steps, 1 or ", value[2], ")");
    problem.beta_heads = beta[2];
  }
  return problem;
}

void Shapes(Node& node) {
  const LinearProblem p = CheckedSizes(node);
  const TShape state{p.batch, p.value_heads, p.key_size, p.value_size};
  node.InputShapeIs(kState, state);
  node.OutputShapeIs(kOutput, {p.batch, p.steps, p.output_heads, p.value_size});
  node.OutputShapeIs(kFinalState, state);
  if (node.output_count() > kAllStates)
    node.OutputShapeIs(kAllStates, {p.batch, p.steps, p.value_heads, p.key_size, p.value_size});
}

void Types(Node& node) {
  const int dtype = node.FloatType(kQuery);
  const int state_type = node.ParameterType(kState, dtype, dtype);
  for (int i = kKey; i < node.input_count(); ++i) {
    if (i != kState) node.InputTypeIs(i, dtype);
  }
  for (int i = 0; i < node.output_count(); ++i) {
    node.OutputTypeIs(i, i == kOutput ? dtype : state_type);
  }
}

void Forward(Call& call) {
  const auto& param = call.param<LinearAttentionParam>();
  LinearProblem problem = CheckedSizes(call);
  if (problem.batch == 0) return;
  const auto read = [&](int input) {
    return call.Size(input) > 0 ? call.Read(input, Form::Plain()) : nullptr;
  };
  problem.query = read(kQuery);
  problem.key = read(kKey);
  problem.value = read(kValue);
  problem.state = read(kState);
  if (param.use_decay) problem.decay = read(kDecay);
  if (param.use_beta) problem.beta = read(call.input_count() - 1);
  problem.output = call.Write(kOutput, Form::Plain());
  problem.final_state = call.Write(kFinalState, Form::Plain());
  problem.all_states = call.Write(kAllStates, Form::Plain());
  RunLinearAttention(call.dtype(), problem);
}

constexpr Op kLinearAttentionOp = {
    "LinearAttention",
    "",
    "Recurrent linear attention over query, key and value of shape (batch, steps, heads, size). "
    "state is (batch, value heads, size, value size). Each step adds key^T value to a head's state "
    "S, and gives scale * query S. The output has as many heads as query or value, whichever has "
    "more, and an array with fewer heads shares each among consecutive ones. Beside 16-bit data "
    "the states may be float32, and they pass from step to step in float32. There is no backward "
    "operator.",
    traits::kPlain,
    Parse,
    SignatureOf,
    Shapes,
    Types,
    Widened<Forward>,
    Widened<Forward>};

}  // namespace

OpList LinearAttentionOperators() { return {&kLinearAttentionOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLLinearAttentionForward, kLinearAttentionOp)

}  // namespace dnnl_ops
