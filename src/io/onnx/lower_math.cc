// Functions of each element beyond the usual ones of networks, bits, random numbers and linear
// algebra.
#include <algorithm>

#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

// ONNX's name and ours, for operators that need no more than that.
struct Renamed {
  const char* theirs;
  const char* ours;
  size_t inputs = 1;
};
constexpr Renamed kRenamed[] = {{"Acos", "arccos"},
                                {"Acosh", "arccosh"},
                                {"Asin", "arcsin"},
                                {"Asinh", "arcsinh"},
                                {"Atan", "arctan"},
                                {"Atanh", "arctanh"},
                                {"BitwiseAnd", "_npi_bitwise_and", 2},
                                {"BitwiseNot", "_npi_bitwise_not"},
                                {"BitwiseOr", "_npi_bitwise_or", 2},
                                {"BitwiseXor", "_npi_bitwise_xor", 2},
                                {"Cosh", "cosh"},
                                {"Expm1", "expm1"},
                                {"Log1p", "log1p"},
                                {"Sinh", "sinh"},
                                {"Tan", "tan"}};

Values Rename(const Lowering& l) {
  const Renamed& names = *std::find_if(std::begin(kRenamed), std::end(kRenamed),
                                       [&](const Renamed& row) { return l.node.op == row.theirs; });
  Values arguments;
  for (size_t i = 0; i < names.inputs; ++i) arguments.push_back(l.Input(i));
  return {l.Add(names.ours, arguments)};
}

Values BitShift(const Lowering& l) {
  Require(l.Has("direction"), "its attribute direction is missing");
  const bool is_left = l.Text("direction", "") == "LEFT";
  return {l.Add(is_left ? "_npi_bitwise_left_shift" : "_npi_bitwise_right_shift",
                {l.Input(0), l.Input(1)})};
}

Values Shrink(const Lowering& l) {
  const int dtype = l.Input(0)->dtype;
  Value* x = l.program.Cast(l.Input(0), IsFloat(dtype) ? ComputeType(dtype) : kFloat64);
  const auto with = [&](const char* op, double number) {
    return l.Add(op, {x, l.Scalar(number, x->dtype)});
  };
  const double bias = l.Float("bias", 0), bound = l.Float("lambd", 0.5);
  Value* upper = l.Add("_npi_where", {with("_npi_greater", bound), with("broadcast_sub", bias),
                                      l.Scalar(0, x->dtype)});
  return {l.program.Cast(
      l.Add("_npi_where", {with("_npi_less", -bound), with("broadcast_add", bias), upper}), dtype)};
}

Values Gated(const Lowering& l, Value* gate) {
  Require(l.Input(0)->shape == l.Input(1)->shape, "its inputs ", l.Input(0)->shape, " and ",
          l.Input(1)->shape, " must have one shape");
  return {l.program.Cast(l.Add("broadcast_mul", {gate, l.Widened(l.Input(1))}), l.Input(0)->dtype)};
}

Values GeGlu(const Lowering& l) {
  return Gated(l, l.AddFromText("gelu", {l.Widened(l.Input(0))},
                                {{"approximate", l.Text("approximate", "none")}}));
}

Values SwiGlu(const Lowering& l) {
  const double alpha = l.Float("alpha", 1);
  Value* x = l.Widened(l.Input(0));
  return Gated(l, alpha == 1 ? l.Add("silu", {x})
                             : l.Add("broadcast_mul", {x, l.Add("sigmoid", {l.Scaled(x, alpha)})}));
}

Value* Reduced(const Lowering& l, const char* op, Value* x, const Integers& axes, int order = 2) {
  ReduceParam param = ReductionFor(op);
  param.axis = TupleOf(axes);
  param.keepdims = true;
  param.allow_scalar = true;
  param.ord = order;
  return l.Add(op, {x}, param);
}

Values LpNormalization(const Lowering& l) {
  Value* x = l.Widened(l.Input(0));
  Value* norm = Reduced(l, "norm", x, {l.Axis("axis", -1, x->rank())}, l.SmallInt("p", 2));
  Value* divisor = l.Add("_npi_where", {norm, norm, l.Scalar(1, x->dtype)});
  return {l.program.Cast(l.Add("broadcast_div", {x, divisor}), l.Input(0)->dtype)};
}

Values MeanVarianceNormalization(const Lowering& l) {
  const Integers axes = l.Has("axes") ? l.Ints("axes") : Integers{0, 2, 3};
  Value* x = l.Widened(l.Input(0));
  Value* centred = l.Add("broadcast_sub", {x, Reduced(l, "mean", x, axes)});
  Value* deviation = l.Add("sqrt", {Reduced(l, "mean", l.Add("square", {centred}), axes)});
  Value* divisor =
      l.Add("broadcast_add", {deviation, l.Scalar(l.Float("epsilon", 1e-9), x->dtype)});
  return {l.program.Cast(l.Add("broadcast_div", {centred, divisor}), l.Input(0)->dtype)};
}

Values Det(const Lowering& l) {
  const SizeList& shape = l.Input(0)->shape;
  Value* determinants = l.Add("_linalg_det", {l.Input(0)});
  return {l.program.Reshape(determinants, {shape.begin(), shape.end() - 2})};
}

Values GroupedMatMul(const Lowering& l) {
  Values arguments{l.Input(0), l.Input(1), l.Input(2)};
  if (l.Optional(3) != nullptr) arguments.push_back(l.Input(3));
  return {l.Add("grouped_matmul", arguments,
                GroupedMatMulParam{l.Flag("transB"), arguments.size() == 3})};
}

// A seed is a float, so its bits serve as ours.
RandomParam DrawsOf(const Lowering& l) {
  RandomParam param;
  if (l.Has("seed")) param.seed = graph::BitsOf(l.Float("seed", 0));
  if (l.Has("dtype")) param.dtype = TypeFlagOfOnnx(l.Int("dtype"));
  param.low = l.Float("low", 0);
  param.high = l.Float("high", 1);
  param.loc = l.Float("mean", 0);
  param.scale = l.Float("scale", 1);
  return param;
}

Values Random(const Lowering& l, const char* op) {
  RandomParam param = DrawsOf(l);
  param.shape = TupleOf(l.Get("shape").integers);
  return {l.Add(op, {}, param)};
}

Values Bernoulli(const Lowering& l) {
  Value* chances = l.Widened(l.Input(0));
  RandomParam param = DrawsOf(l);
  const int dtype = param.dtype.value_or(l.Input(0)->dtype);
  param.dtype = chances->dtype;
  Value* draws = l.Add("_random_uniform_like", {chances}, param);
  return {l.program.Cast(l.Add("_npi_less", {draws, chances}), dtype)};
}

Values Multinomial(const Lowering& l) {
  Require(l.Input(0)->rank() == 2, "its input ", l.Input(0)->shape, " must be (batch, classes)");
  RandomParam param = DrawsOf(l);
  param.shape = TShape{l.Int("sample_size", 1)};
  Value* chances = l.Add("softmax", {l.Widened(l.Input(0))}, SoftmaxAlong(1));
  return {l.Add("_sample_multinomial", {chances}, param)};
}

}  // namespace

LoweringRules MathRules() {
  using L = const Lowering&;
  constexpr bool kDraws = true;
  LoweringRules rules = {
      {"Bernoulli", 1, "dtype=type seed", Bernoulli, kDraws},
      {"BitCast", 1, "to=type",
       [](L l) {
         return Values{l.Add("bitcast", {l.Input(0)}, CastParam{TypeFlagOfOnnx(l.Int("to"))})};
       }},
      {"BitShift", 2, "direction=LEFT|RIGHT", BitShift},
      {"Det", 1, "", Det},
      {"GeGLU", 2, "approximate=none|tanh", GeGlu},
      {"GroupedMatMul", 4, "transB", GroupedMatMul},
      {"LpNormalization", 1, "axis p=1|2", LpNormalization},
      {"MeanVarianceNormalization", 1, "axes epsilon", MeanVarianceNormalization},
      {"Multinomial", 1, "dtype=type sample_size seed", Multinomial, kDraws},
      {"RandomNormal", 0, "dtype=type mean scale seed shape",
       [](L l) { return Random(l, "_random_normal"); }, kDraws},
      {"RandomNormalLike", 1, "dtype=type mean scale seed",
       [](L l) { return Values{l.Add("_random_normal_like", {l.Input(0)}, DrawsOf(l))}; }, kDraws},
      {"RandomUniform", 0, "dtype=type high low seed shape",
       [](L l) { return Random(l, "_random_uniform"); }, kDraws},
      {"RandomUniformLike", 1, "dtype=type high low seed",
       [](L l) { return Values{l.Add("_random_uniform_like", {l.Input(0)}, DrawsOf(l))}; }, kDraws},
      {"Shrink", 1, "bias lambd", Shrink},
      {"SwiGLU", 2, "alpha", SwiGlu},
  };
  for (const Renamed& names : kRenamed) rules.push_back({names.theirs, names.inputs, "", Rename});
  return rules;
}

}  // namespace dnnl_ops::io::onnx
