#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

Value* Reduced(const Lowering& l, const char* op, ReduceParam param) {
  Value* x = l.Input(0);
  Integers axes = l.IntsFrom("axes", 1).value_or(Integers());
  bool keeps_axes = l.Int("keepdims", 1) != 0;
  // What comes before and after the sum still applies, so an axis of size 1 is added and reduced.
  if (axes.empty() && l.Int("noop_with_empty_axes", 0) != 0) {
    x = l.Add("expand_dims", {x}, ExpandDimParam{0});
    axes = {0};
    keeps_axes = false;
  }
  param.axis = TupleOf(axes);
  param.keepdims = keeps_axes;
  param.allow_scalar = true;
  return l.Add(op, {x}, param);
}

Value* Reduced(const Lowering& l, const char* op) { return Reduced(l, op, ReductionFor(op)); }

// The sum may lie far outside the range of the data's type.
Values LogSum(const Lowering& l) {
  const int dtype = l.Input(0)->dtype;
  const int wide = IsFloat(dtype) ? ComputeType(dtype) : kFloat64;
  ReduceParam param = ReductionFor("sum");
  param.out_dtype = wide;
  return {l.program.Cast(l.Add("log", {Reduced(l, "sum", param)}), dtype)};
}

Values ArgExtreme(const Lowering& l) {
  ArgReduceParam param;
  param.axis = l.Axis("axis", 0, l.Input(0)->rank());
  param.keepdims = l.Flag("keepdims", true);
  param.select_last_index = l.Flag("select_last_index");
  param.out_dtype = kInt64;
  param.allow_scalar = true;
  return {l.Add(l.node.op == "ArgMax" ? "argmax" : "argmin", {l.Input(0)}, param)};
}

}  // namespace

LoweringRules ReductionRules() {
  using L = const Lowering&;
  constexpr const char* kAttributes = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", 1, "axis keepdims select_last_index", ArgExtreme},
      {"ArgMin", 1, "axis keepdims select_last_index", ArgExtreme},
      {"ReduceL1", 2, kAttributes,
       [](L l) {
         ReduceParam param = ReductionFor("norm");
         param.ord = 1;
         return Values{Reduced(l, "norm", param)};
       }},
      {"ReduceL2", 2, kAttributes, [](L l) { return Values{Reduced(l, "norm")}; }},
      {"ReduceLogSum", 2, kAttributes, LogSum},
      {"ReduceLogSumExp", 2, kAttributes, [](L l) { return Values{Reduced(l, "logsumexp")}; }},
      {"ReduceMax", 2, kAttributes, [](L l) { return Values{Reduced(l, "max")}; }},
      {"ReduceMean", 2, kAttributes, [](L l) { return Values{Reduced(l, "mean")}; }},
      {"ReduceMin", 2, kAttributes, [](L l) { return Values{Reduced(l, "min")}; }},
      {"ReduceProd", 2, kAttributes, [](L l) { return Values{Reduced(l, "prod")}; }},
      {"ReduceSum", 2, kAttributes, [](L l) { return Values{Reduced(l, "sum")}; }},
      {"ReduceSumSquare", 2, kAttributes, [](L l) { return Values{Reduced(l, "sum_of_squares")}; }},
  };
}

}  // namespace dnnl_ops::io::onnx
