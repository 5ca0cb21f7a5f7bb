#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

Value* Reduced(const Lowering& l, const char* op, Attributes attributes = {}) {
  Value* x = l.Input(0);
  Integers axes = l.IntsFrom("axes", 1).value_or(Integers());
  bool keeps_axes = l.Int("keepdims", 1) != 0;
  // What comes before and after the sum still applies, so an axis of size 1 is added and reduced.
  if (axes.empty() && l.Int("noop_with_empty_axes", 0) != 0) {
    x = l.Add("expand_dims", {x}, {{"axis", "0"}});
    axes = {0};
    keeps_axes = false;
  }
  attributes.insert(
      {{"axis", TupleText(axes)}, {"keepdims", FlagText(keeps_axes)}, {"allow_scalar", "True"}});
  return l.Add(op, {x}, attributes);
}

// The sum may lie far outside the range of the data's type.
Values LogSum(const Lowering& l) {
  const int dtype = l.Input(0)->dtype;
  const int wide = IsFloat(dtype) ? ComputeType(dtype) : kFloat64;
  return {
      l.program.Cast(l.Add("log", {Reduced(l, "sum", {{"out_dtype", TypeName(wide)}})}), dtype)};
}

Values ArgExtreme(const Lowering& l) {
  return {l.Add(l.node.op == "ArgMax" ? "argmax" : "argmin", {l.Input(0)},
                {{"axis", StrCat(l.Axis("axis", 0, l.Input(0)->rank()))},
                 {"keepdims", FlagText(l.Int("keepdims", 1) != 0)},
                 {"select_last_index", FlagText(l.Int("select_last_index", 0) != 0)},
                 {"out_dtype", "int64"},
                 {"allow_scalar", "True"}})};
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
         return Values{Reduced(l, "norm", {{"ord", "1"}})};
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
