#include <algorithm>
#include <cmath>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// ONNX's name and ours, for operators that need no more than that.
using Names = std::pair<const char*, const char*>;
constexpr Names kUnary[] = {{"Abs", "abs"},
                            {"Ceil", "ceil"},
                            {"Cos", "cos"},
                            {"Erf", "erf"},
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
                             {"Sub", "broadcast_sub"},    {"Xor", "_npi_logical_xor"}};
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
  TShape shape = value->shape;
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

Values Variadic(const Lowering& l) {
  Value* result = l.Input(0);
  for (size_t i = 1; i < l.inputs.size(); ++i)
    result = l.Add(OursFor(l, kVariadic), {result, l.Input(i)});
  if (l.node.op != "Mean") return {result};
  return {l.Add("broadcast_div",
                {result, l.Scalar(static_cast<double>(l.inputs.size()), result->dtype)})};
}

// The result has the base's type, whatever the exponent's.
Values Pow(const Lowering& l) {
  Value* base = l.Input(0);
  Value* exponent = SecondOperand(l);
  const int dtype =
      base->dtype == exponent->dtype || (IsFloat(base->dtype) && !IsFloat(exponent->dtype))
          ? base->dtype
      : IsFloat(exponent->dtype) ? kFloat64
                                 : kInt64;
  return {l.program.Cast(
      l.Add("broadcast_power", {l.program.Cast(base, dtype), l.program.Cast(exponent, dtype)}),
      base->dtype)};
}

Values Mod(const Lowering& l) {
  return {
      l.Add("broadcast_mod", {l.Input(0), l.Input(1)},
            {{"truncated", FlagText(l.Int("fmod", 0) != 0)}, {"zero_divisor_gives_nan", "True"}})};
}

// Bounds that are only known in a run, or that a double may not hold, stay arrays.
Values Clip(const Lowering& l) {
  Value* x = l.Input(0);
  const auto is_fixed = [&](size_t input) {
    return l.Optional(input) == nullptr || (l.inputs[input]->is_constant && IsFloat(x->dtype));
  };
  if (is_fixed(1) && is_fixed(2)) {
    const auto text = [](std::optional<double> bound) {
      return bound ? ExactText(*bound) : "None";
    };
    return {
        l.Add("clip", {x},
              {{"a_min", text(l.FloatFrom("min", 1))}, {"a_max", text(l.FloatFrom("max", 2))}})};
  }
  if (l.Optional(1) != nullptr) x = l.Add("broadcast_maximum", {x, l.Input(1)});
  return {l.Optional(2) != nullptr ? l.Add("broadcast_minimum", {x, l.Input(2)}) : x};
}

Value* Rectified(const Lowering& l, const char* kind, double slope) {
  return l.Add("LeakyReLU", {l.Input(0)}, {{"act_type", kind}, {"slope", ExactText(slope)}});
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
  return {l.Scaled(
      l.Add("LeakyReLU", {l.Scaled(l.Input(0), 1 / alpha)}, {{"act_type", "elu"}, {"slope", "1"}}),
      alpha)};
}

Values Swish(const Lowering& l) {
  const double alpha = l.Float("alpha", 1);
  Value* x = l.Input(0);
  return {alpha == 1 ? l.Add("silu", {x})
                     : l.Add("broadcast_mul", {x, l.Add("sigmoid", {l.Scaled(x, alpha)})})};
}

Values ThresholdedRelu(const Lowering& l) {
  Value* x = l.Input(0);
  return {l.Add("_npi_where", {l.Add("_npi_greater", {x, l.Scalar(l.Float("alpha", 1), x->dtype)}),
                               x, l.Scalar(0, x->dtype)})};
}

Values IsInf(const Lowering& l) {
  Value* x = l.program.Cast(l.Input(0), ComputeType(l.Input(0)->dtype));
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
  return {l.Add("Cast", {l.Input(0)},
                {{"dtype", TypeName(dtype)}, {"saturate", FlagText(l.Int("saturate", 1) != 0)}})};
}

Values Dropout(const Lowering& l) {
  Value* x = l.Input(0);
  const double ratio =
      l.FloatFrom("training_mode", 2).value_or(0) != 0 ? l.FloatFrom("ratio", 1).value_or(0.5) : 0;
  Require(ratio == 0, "training_mode is not supported");
  if (!l.Wants(1)) return {x};
  return {x, l.Add("ones_like", {x}, {{"dtype", TypeName(l.opset >= 10 ? kBool : x->dtype)}})};
}

}  // namespace

LoweringRules ElementwiseRules() {
  using L = const Lowering&;
  LoweringRules rules = {
      {"Cast", 1, "to saturate round_mode",
       [](L l) { return CastTo(l, TypeFlagOfOnnx(l.Int("to"))); }},
      {"CastLike", 2, "saturate round_mode", [](L l) { return CastTo(l, l.Input(1)->dtype); }},
      {"Celu", 1, "alpha", Celu},
      {"Clip", 3, "min max", Clip},
      {"Dropout", 3, "ratio seed is_test", Dropout},
      {"Elu", 1, "alpha", [](L l) { return Values{Rectified(l, "elu", l.Float("alpha", 1))}; }},
      {"Gelu", 1, "approximate",
       [](L l) {
         return Values{
             l.Add("gelu", {l.Input(0)}, {{"approximate", l.Text("approximate", "none")}})};
       }},
      {"HardSigmoid", 1, "alpha beta",
       [](L l) {
         return Values{l.Add("hard_sigmoid", {l.Input(0)},
                             {{"alpha", ExactText(l.Float("alpha", 0.2))},
                              {"beta", ExactText(l.Float("beta", 0.5))}})};
       }},
      {"Identity", 1, "", [](L l) { return Values{l.Input(0)}; }},
      {"IsInf", 1, "detect_negative detect_positive", IsInf},
      {"LeakyRelu", 1, "alpha",
       [](L l) { return Values{Rectified(l, "leaky", l.Float("alpha", 0.01))}; }},
      {"Mish", 1, "",
       [](L l) {
         return Values{l.Add("Activation", {l.Input(0)}, {{"act_type", "mish"}})};
       }},
      {"Mod", 2, "fmod", Mod},
      {"Pow", 2, "broadcast axis", Pow},
      {"PRelu", 2, "", PRelu},
      {"Round", 1, "",
       [](L l) {
         return Values{l.Add("round", {l.Input(0)}, {{"ties_to_even", "True"}})};
       }},
      {"Selu", 1, "alpha gamma",
       [](L l) {
         return Values{l.Scaled(Rectified(l, "elu", l.Float("alpha", 1.67326319217681884765625)),
                                l.Float("gamma", 1.05070102214813232421875))};
       }},
      {"Sign", 1, "", Sign},
      {"Softplus", 1, "",
       [](L l) {
         return Values{l.Add("Activation", {l.Input(0)}, {{"act_type", "softrelu"}})};
       }},
      {"Swish", 1, "alpha", Swish},
      {"ThresholdedRelu", 1, "alpha", ThresholdedRelu},
      {"Where", 3, "",
       [](L l) {
         return Values{l.Add("_npi_where", {l.Input(0), l.Input(1), l.Input(2)})};
       }},
  };
  for (const Names& names : kUnary) rules.push_back({names.first, 1, "", Unary});
  for (const Names& names : kBinary) rules.push_back({names.first, 2, "broadcast axis", Binary});
  for (const Names& names : kVariadic) rules.push_back({names.first, kAnyCount, "", Variadic});
  return rules;
}

}  // namespace dnnl_ops::io::onnx
