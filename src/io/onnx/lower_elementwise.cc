#include <algorithm>
#include <cfloat>
#include <cmath>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// ONNX's name and ours, for operators that need no more than that.
using Names = std::pair<const char*, const char*>;
constexpr Names kUnary[] = {{"Abs", "abs"},
                            {"Ceil", "ceil"},
                            {"Cos", "cos"},
                            {"Exp", "exp"},
                            {"Floor", "floor"},
                            {"HardSwish", "hard_swish"},
                            {"IsNaN", "isnan"},
                            {"Log", "log"},
                            {"Neg", "negative"},
                            {"Not", "_npi_logical_not"},
                            {"Reciprocal", "reciprocal"},
                            {"Relu", "relu"},
                            {"Sigmoid", "sigmoid"},
                            {"Sin", "sin"},
                            {"Softsign", "softsign"},
                            {"Sqrt", "sqrt"},
                            {"Tanh", "tanh"}};
constexpr Names kBinary[] = {{"Add", "broadcast_add"},    {"And", "_npi_logical_and"},
                             {"Div", "broadcast_div"},    {"Equal", "_npi_equal"},
                             {"Greater", "_npi_greater"}, {"GreaterOrEqual", "_npi_greater_equal"},
                             {"Less", "_npi_less"},       {"LessOrEqual", "_npi_less_equal"},
                             {"Mul", "broadcast_mul"},    {"Or", "_npi_logical_or"},
                             {"Xor", "_npi_logical_xor"}};
constexpr Names kVariadic[] = {{"Max", "broadcast_maximum"},
                               {"Min", "broadcast_minimum"},
                               {"Sum", "broadcast_add"},
                               {"Mean", "broadcast_add"}};

template <size_t kCount>
const char* OursFor(const Lowering& l, const Names (&names)[kCount]) {
  return std::find_if(names, names + kCount,
                      [&](const Names& pair) { return l.node.op == pair.first; })
      ->second;
}

// `value` with axes of size 1 behind it, so that it lies from `axis` on in an array of `rank`.
Value* AlignedAt(const Lowering& l, Value* value, int axis, int rank) {
  SizeList shape = value->shape;
  while (axis + shape.ndim() < rank) shape.push_back(1);
  return l.program.Reshape(value, shape);
}

// Before opset 7, `axis` says where the second operand lies.
Value* SecondOperand(const Lowering& l) {
  const int rank = l.Input(0)->rank();
  return l.Int("broadcast", 0) != 0 && l.Has("axis")
             ? AlignedAt(l, l.Input(1), l.Axis("axis", 0, rank), rank)
             : l.Input(1);
}

Values Unary(const Lowering& l) { return {l.Add(OursFor(l, kUnary), {l.Input(0)})}; }
Values Binary(const Lowering& l) {
  return {l.Add(OursFor(l, kBinary), {l.Input(0), SecondOperand(l)})};
}

// The first input of the operator `op`, if that is what gives `value`. Otherwise null.
Value* ArgumentOf(const Op* op, const Value* value) {
  const graph::Node* node = value != nullptr ? value->producer : nullptr;
  return node != nullptr && node->Is(op) ? node->inputs[0] : nullptr;
}

// Null unless these are x - max(x) and the log of the sum of its exponentials, along one axis. ONNX
// expands LogSoftmax so, although that sum rounds away every result near 0.
Value* AsLogSoftmax(const Lowering& l, Value* shifted, const Value* logarithm) {
  Value* x = ArgumentOf(Ops().broadcast_sub, shifted);
  if (x == nullptr || !IsFloat(x->dtype) ||
      ArgumentOf(Ops().exp, ArgumentOf(Ops().sum, ArgumentOf(Ops().log, logarithm))) != shifted)
    return nullptr;
  const Value* top = shifted->producer->inputs[1];
  if (ArgumentOf(Ops().max, top) != x || !Matches(top->shape, logarithm->shape)) return nullptr;
  for (int axis = 0; axis < x->rank(); ++axis) {
    SizeList reduced = x->shape;
    reduced[axis] = 1;
    if (Matches(reduced, top->shape)) return l.Add("log_softmax", {x}, SoftmaxAlong(axis));
  }
  return nullptr;
}

Values Sub(const Lowering& l) {
  Value* subtrahend = SecondOperand(l);
  Value* log_softmax = AsLogSoftmax(l, l.Input(0), subtrahend);
  return {log_softmax != nullptr ? log_softmax : l.Add("broadcast_sub", {l.Input(0), subtrahend})};
}

// A condition that is constant often chooses the same side everywhere, as in the
// guards of an expanded Attention. Without the node, the operators round it can be fused.
Values Where(const Lowering& l) {
  constexpr dim_t kMostChecked = 1 << 16;
  Value* condition = l.Input(0);
  Value* choice = l.Add("_npi_where", {condition, l.Input(1), l.Input(2)});
  if (!condition->is_constant || condition->dtype != kBool || condition->size() > kMostChecked)
    return {choice};
  const Integers flags = l.program.IntegersOf(condition);
  const auto count = static_cast<size_t>(std::count(flags.begin(), flags.end(), 0));
  Value* side = count == 0 ? l.Input(1) : count == flags.size() ? l.Input(2) : choice;
  return {side->dtype == choice->dtype && Matches(side->shape, choice->shape) ? side : choice};
}

Values Variadic(const Lowering& l) {
  const size_t count = l.inputs.size();
  const bool has_partial_sum = (l.node.op == "Sum" && count > 2) || l.node.op == "Mean";
  const auto operand = [&](size_t i) {
    return has_partial_sum ? l.Widened(l.Input(i)) : l.Input(i);
  };
  Value* result = operand(0);
  for (size_t i = 1; i < count; ++i) result = l.Add(OursFor(l, kVariadic), {result, operand(i)});
  if (l.node.op == "Mean")
    result = l.Add("broadcast_div", {result, l.Scalar(static_cast<double>(count), result->dtype)});
  return {l.program.Cast(result, l.Input(0)->dtype)};
}

// Whether it is one constant number that every floating type holds, such as the 2 of a norm.
bool IsSmallWholeConstant(const Lowering& l, Value* value) {
  if (!value->is_constant || value->size() != 1) return false;
  const double number = l.program.NumbersOf(value)[0];
  return number == std::trunc(number) && std::abs(number) <= 256;
}

// The result has the base's type, whatever the exponent's.
Values Pow(const Lowering& l) {
  Value* base = l.Input(0);
  Value* exponent = SecondOperand(l);
  const auto power = [&](Value* of, int dtype) {
    return l.Add("broadcast_power", {l.program.Cast(base, dtype), l.program.Cast(of, dtype)});
  };
  if (base->dtype == exponent->dtype || (IsFloat(base->dtype) && IsSmallWholeConstant(l, exponent)))
    return {power(exponent, base->dtype)};
  if (IsFloat(base->dtype) && exponent->dtype == kInt64) {
    // From 2^53 on a double is even, so the last bit, which gives the sign, is a factor of its own.
    BinaryParam remainder;
    remainder.truncated = true;
    Value* odd = l.Add("broadcast_mod", {exponent, l.Scalar(2, kInt64)}, remainder);
    Value* even = l.Add("broadcast_sub", {exponent, odd});
    return {l.program.Cast(l.Add("broadcast_mul", {power(even, kFloat64), power(odd, kFloat64)}),
                           base->dtype)};
  }
  const bool is_whole = !IsFloat(base->dtype) && !IsFloat(exponent->dtype);
  return {l.program.Cast(power(exponent, is_whole ? kInt64 : kFloat64), base->dtype)};
}

Values Mod(const Lowering& l) {
  BinaryParam param;
  param.truncated = l.Flag("fmod");
  param.zero_divisor_gives_nan = true;
  Value* rest = l.Add("broadcast_mod", {l.Input(0), l.Input(1)}, param);
  if (param.truncated || !IsFloat(rest->dtype)) return {rest};
  // A zero has the divisor's sign too.
  return {l.Add("_npi_where", {rest, rest, l.Scaled(l.Add("sign", {l.Input(1)}), 0)})};
}

// Bounds that are only known in a run, and those of integers, stay arrays.
Values Clip(const Lowering& l) {
  Value* x = l.Input(0);
  const auto is_fixed = [&](size_t input) {
    return l.Optional(input) == nullptr || (l.inputs[input]->is_constant && IsFloat(x->dtype));
  };
  if (is_fixed(1) && is_fixed(2)) {
    // Before opset 11, a bound that is left out is the end of float32's range.
    const auto bound = [&](const char* name, size_t input, double end) {
      const std::optional<double> given = l.FloatFrom(name, input);
      return given || l.opset >= 11 ? given : end;
    };
    UnaryParam param;
    param.a_min = bound("min", 1, -FLT_MAX);
    param.a_max = bound("max", 2, FLT_MAX);
    return {l.Add("clip", {x}, param)};
  }
  if (l.Optional(1) != nullptr) x = l.Add("broadcast_maximum", {x, l.Input(1)});
  return {l.Optional(2) != nullptr ? l.Add("broadcast_minimum", {x, l.Input(2)}) : x};
}

Value* Rectified(const Lowering& l, Value* x, int kind, double slope) {
  return l.Add("LeakyReLU", {x}, LeakyReLUParam{kind, slope});
}

// Before opset 7, a vector of slopes lies along the channels.
Values PRelu(const Lowering& l) {
  const bool per_channel = l.opset < 7 && l.Input(1)->rank() == 1;
  return {l.Add(
      "broadcast_prelu",
      {l.Input(0), per_channel ? AlignedAt(l, l.Input(1), 1, l.Input(0)->rank()) : l.Input(1)})};
}

Values Celu(const Lowering& l) {
  const double alpha = l.Float("alpha", 1);
  Require(alpha != 0, "its alpha must not be 0");
  if (alpha == 1) return {Rectified(l, l.Input(0), leakyrelu::kELU, 1)};
  Value* x = l.Widened(l.Input(0));
  Value* below =
      l.Scaled(l.Add("expm1", {l.Add("broadcast_div", {x, l.Scalar(alpha, x->dtype)})}), alpha);
  Value* is_above = l.Add("_npi_greater", {x, l.Scalar(0, x->dtype)});
  return {l.program.Cast(l.Add("_npi_where", {is_above, x, below}), l.Input(0)->dtype)};
}

Values Selu(const Lowering& l) {
  Value* elu = Rectified(l, l.Widened(l.Input(0)), leakyrelu::kELU,
                         l.Float("alpha", 1.67326319217681884765625));
  return {l.program.Cast(l.Scaled(elu, l.Float("gamma", 1.05070102214813232421875)),
                         l.Input(0)->dtype)};
}

Values Swish(const Lowering& l) {
  const double alpha = l.Float("alpha", 1);
  if (alpha == 1) return {l.Add("silu", {l.Input(0)})};
  Value* x = l.Widened(l.Input(0));
  return {l.program.Cast(l.Add("broadcast_mul", {x, l.Add("sigmoid", {l.Scaled(x, alpha)})}),
                         l.Input(0)->dtype)};
}

Values ThresholdedRelu(const Lowering& l) {
  Value* x = l.Input(0);
  Value* alpha = l.Scalar(l.Float("alpha", 1), ComputeType(x->dtype));
  return {l.Add("_npi_where",
                {l.Add("_npi_greater", {l.Widened(x), alpha}), x, l.Scalar(0, x->dtype)})};
}

Values IsInf(const Lowering& l) {
  Value* x = l.Widened(l.Input(0));
  const auto equals = [&](const char* flag, double infinity) {
    return l.Add("_npi_equal", {x, l.Scalar(l.Int(flag, 1) != 0 ? infinity : NAN, x->dtype)});
  };
  return {l.Add("_npi_logical_or",
                {equals("detect_negative", -HUGE_VAL), equals("detect_positive", HUGE_VAL)})};
}

// Ours gives 0 for NaN.
Values Sign(const Lowering& l) {
  Value* x = l.Input(0);
  Value* sign = l.Add("sign", {x});
  return {IsFloat(x->dtype) ? l.Add("_npi_where", {l.Add("isnan", {x}), x, sign}) : sign};
}

Values CastTo(const Lowering& l, int dtype) {
  if (!IsFloat8(dtype)) return {l.program.Cast(l.Input(0), dtype)};
  return {l.Add("Cast", {l.Input(0)}, CastParam{dtype, l.Flag("saturate", true)})};
}

Values Dropout(const Lowering& l) {
  Value* x = l.Input(0);
  const double ratio =
      l.FloatFrom("training_mode", 2).value_or(0) != 0 ? l.FloatFrom("ratio", 1).value_or(0.5) : 0;
  Require(ratio == 0, "training_mode is not supported");
  if (!l.Wants(1)) return {x};
  auto mask = std::any_cast<FillParam>(DefaultAttributes(FindOperator("ones_like")));
  mask.dtype = l.opset >= 10 ? kBool : x->dtype;
  return {x, l.Add("ones_like", {x}, mask)};
}

}  // namespace

LoweringRules ElementwiseRules() {
  using L = const Lowering&;
  LoweringRules rules = {
      {"Cast", 1, "to=type saturate round_mode",
       [](L l) { return CastTo(l, TypeFlagOfOnnx(l.Int("to"))); }},
      {"CastLike", 2, "saturate round_mode", [](L l) { return CastTo(l, l.Input(1)->dtype); }},
      {"Celu", 1, "alpha", Celu},
      {"Clip", 3, "min max", Clip},
      {"Dropout", 3, "ratio seed is_test", Dropout},
      {"Elu", 1, "alpha",
       [](L l) { return Values{Rectified(l, l.Input(0), leakyrelu::kELU, l.Float("alpha", 1))}; }},
      {"Erf", 1, "",
       [](L l) { return Values{l.program.Cast(l.Add("erf", {l.Input(0)}), l.Input(0)->dtype)}; }},
      {"Gelu", 1, "approximate=none|tanh",
       [](L l) {
         return Values{
             l.AddFromText("gelu", {l.Input(0)}, {{"approximate", l.Text("approximate", "none")}})};
       }},
      {"HardSigmoid", 1, "alpha beta",
       [](L l) {
         UnaryParam param;
         param.alpha = l.Float("alpha", 0.2);
         param.beta = l.Float("beta", 0.5);
         return Values{l.Add("hard_sigmoid", {l.Input(0)}, param)};
       }},
      {"IsInf", 1, "detect_negative detect_positive", IsInf},
      {"LeakyRelu", 1, "alpha",
       [](L l) {
         return Values{Rectified(l, l.Input(0), leakyrelu::kLeakyReLU, l.Float("alpha", 0.01))};
       }},
      {"Mish", 1, "",
       [](L l) {
         return Values{l.Add("Activation", {l.Input(0)}, ActivationParam{activation::kMish})};
       }},
      {"Mod", 2, "fmod", Mod},
      {"Pow", 2, "broadcast axis", Pow},
      {"PRelu", 2, "", PRelu},
      {"Round", 1, "", [](L l) { return Values{l.Rounded(l.Input(0))}; }},
      {"Selu", 1, "alpha gamma", Selu},
      {"Sign", 1, "", Sign},
      {"Softplus", 1, "",
       [](L l) {
         return Values{l.Add("Activation", {l.Input(0)}, ActivationParam{activation::kSoftReLU})};
       }},
      {"Sub", 2, "broadcast axis", Sub},
      {"Swish", 1, "alpha", Swish},
      {"ThresholdedRelu", 1, "alpha", ThresholdedRelu},
      {"Where", 3, "", Where},
  };
  for (const Names& names : kUnary) rules.push_back({names.first, 1, "", Unary});
  for (const Names& names : kBinary) rules.push_back({names.first, 2, "broadcast axis", Binary});
  for (const Names& names : kVariadic) rules.push_back({names.first, kAnyCount, "", Variadic});
  return rules;
}

}  // namespace dnnl_ops::io::onnx
