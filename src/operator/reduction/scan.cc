// cumsum, cumprod and logcumsumexp.
#include "dnnl_ops/ops/scan.h"

#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "primitive/reduction/scan.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  ScanParam param;
  fields.Optional("axis", param.axis, "The axis to run along. None flattens the array.");
  fields.Optional("dtype", param.dtype,
                  "The type of the arithmetic and of the output. None means the data's.",
                  TypeChoices());
  fields.Optional("exclusive", param.exclusive, "Each result leaves out its own element.");
  fields.Optional("reverse", param.reverse, "Runs from the end of the axis to its start.");
  fields.Fill(param);
  return param;
}

Signature ForwardSignature(const NodeAttrs& /*attrs*/) { return {{"a", 1}, {"output", 1}}; }
Signature BackwardSignature(const NodeAttrs& /*attrs*/) {
  return {{"out_grad a", 2, 1}, {"a_grad", 1}};
}

TShape ResultShape(const Node& node, const TShape& data) {
  return AlongAxis(data, node.param<ScanParam>().axis).shape;
}

void ForwardShapes(Node& node) { node.OutputShapeIs(0, ResultShape(node, node.Shape(0))); }

void BackwardShapes(Node& node) {
  if (const TShape* data = SettleDataShape(node, 1)) node.InputShapeIs(0, ResultShape(node, *data));
}

int ResultType(const Node& node) { return node.param<ScanParam>().dtype.value_or(node.Type(0)); }

template <ScanKind kKind>
void ForwardTypes(Node& node) {
  const int dtype = ResultType(node);
  Require(kKind == ScanKind::kLogSumExp ? IsFloat(dtype) : dtype != kBool,
          "the output cannot have type ", TypeName(dtype), "; set dtype to another");
  node.OutputTypeIs(0, dtype);
}

void BackwardTypes(Node& node) {
  Require(node.Type(0) != kBool, "out_grad has type bool, but must hold numbers");
  const int dtype =
      node.input_count() > 1 ? node.Type(1) : node.FindOutputType(0).value_or(node.Type(0));
  node.OutputTypeIs(0, dtype);
}

void Run(Call& call, ScanKind kind, int dtype, bool reverse) {
  const auto& param = call.param<ScanParam>();
  const Form form = param.axis ? call.FormOf(0).Unblocked() : Form::Plain();
  const AlongAxis along(call.Shape(0), param.axis);
  const Scan scan = {kind, form.RowsAlong(along.shape, along.axis), param.exclusive, reverse};
  const void* x = call.ReadAs(0, form, ComputeType(dtype));
  RunScan(scan, ComputeType(dtype), x, call.WriteAs(0, form, ComputeType(dtype)));
}

template <ScanKind kKind>
constexpr Op ForwardOp(const char* name, const char* aliases, const char* description) {
  return {name,
          aliases,
          description,
          traits::kInherit,
          Parse,
          ForwardSignature,
          ForwardShapes,
          ForwardTypes<kKind>,
          [](Call& call) { Run(call, kKind, ResultType(call), call.param<ScanParam>().reverse); }};
}

}  // namespace

constexpr Op kCumsumOp = ForwardOp<ScanKind::kSum>(
    "cumsum", "_np_cumsum",
    "The running sum along an axis, in any type but bool. The total of floats is kept in float64, "
    "so rounding errors do not pile up.");
constexpr Op kCumprodOp =
    ForwardOp<ScanKind::kProduct>("cumprod", "", "As cumsum, for the running product.");
constexpr Op kLogCumsumExpOp = ForwardOp<ScanKind::kLogSumExp>(
    "logcumsumexp", "", "log(cumsum(exp(a))) without overflow, for floats.");

constexpr Op kCumsumBackwardOp = {
    "_backward_cumsum",
    "",
    "The running sum of the gradient in the other direction.",
    traits::kInherit.Backward(),
    Parse,
    BackwardSignature,
    BackwardShapes,
    BackwardTypes,
    [](Call& call) { Run(call, ScanKind::kSum, call.Type(0), !call.param<ScanParam>().reverse); }};

OpList ScanOperators() { return {&kCumsumOp, &kCumsumBackwardOp, &kCumprodOp, &kLogCumsumExpOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLCumsumForward, kCumsumOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLCumsumBackward, kCumsumBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLCumprodForward, kCumprodOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLLogCumsumExpForward, kLogCumsumExpOp)

}  // namespace dnnl_ops
