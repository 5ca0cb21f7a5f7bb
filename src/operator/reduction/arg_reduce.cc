// argmax and argmin.
#include "dnnl_ops/ops/reduction.h"
#include "operator/indexing/indices.h"
#include "operator/reduction/axes.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  ArgReduceParam param;
  fields.Optional("axis", param.axis, "The axis to search. None means the flattened array.");
  DeclareResultShape(fields, param.keepdims, param.allow_scalar);
  fields.Optional("out_dtype", param.out_dtype,
                  "The output's type, such as int64. None means the data's.", TypeChoices());
  fields.Optional("select_last_index", param.select_last_index,
                  "A tie goes to the last position instead of the first.");
  fields.Fill(param);
  return param;
}

ReducedAxes AxesOf(const Node& node) {
  const auto& param = node.param<ArgReduceParam>();
  return {node.Shape(0), param.axis ? TShape{*param.axis} : TShape(), false, param.keepdims,
          param.allow_scalar};
}

void Shapes(Node& node) {
  const ReducedAxes axes = AxesOf(node);
  Require(axes.ShapeIn(Form::Plain()).terms() > 0, "data has shape ", node.Shape(0),
          ", so there is no element to choose");
  node.OutputShapeIs(0, axes.result_shape());
}

int OutputType(const Node& node) {
  return node.param<ArgReduceParam>().out_dtype.value_or(node.Type(0));
}

void Types(Node& node) {
  CheckReducibleType("data", node.Type(0));
  CheckReducibleType("output", OutputType(node));
  node.OutputTypeIs(0, OutputType(node));
}

template <Reduction kExtreme>
void Forward(Call& call) {
  const auto& param = call.param<ArgReduceParam>();
  const Form form = param.axis ? call.FormOf(0).Unblocked() : Form::Plain();
  const AxisShape rows =
      param.axis ? form.RowsAlong(call.Shape(0), CheckedAxis(*param.axis, call.Shape(0)))
                 : AxisShape{1, call.Size(0), 1};
  RequireExactIndices(call, OutputType(call), rows.axis, "out_dtype");
  const void* x = call.Read(0, form);
  AxesOf(call).WriteResults(call, form, kInt64, [&](void* positions) {
    RunFindExtreme(kExtreme, param.select_last_index, rows, call.dtype(), x,
                   static_cast<int64_t*>(positions));
  });
}

constexpr Op kArgMaxOp = {
    "argmax",
    "",
    "The position of the largest element along an axis, which must not be empty. NaN counts as the "
    "largest. Any type but float8. An output type that cannot hold every position is refused.",
    traits::kInherit.WithGradient(Gradient::kZero),
    Parse,
    UnarySignature,
    Shapes,
    Types,
    Forward<Reduction::kMax>};

constexpr Op kArgMinOp = {
    "argmin",         "",    "As argmax, for the smallest element. NaN counts as the smallest.",
    kArgMaxOp.traits, Parse, UnarySignature,
    Shapes,           Types, Forward<Reduction::kMin>};

}  // namespace

OpList ArgReduceOperators() { return {&kArgMaxOp, &kArgMinOp}; }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLArgMaxForward, kArgMaxOp)
DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLArgMinForward, kArgMinOp)

}  // namespace dnnl_ops
