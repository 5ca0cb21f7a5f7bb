#include "base/integer.h"
#include "dnnl_ops/ops/elementwise.h"
#include "operator/elementwise/arrays.h"
#include "operator/prelude.h"
#include "operator/seed.h"
#include "primitive/elementwise/binary.h"
#include "primitive/elementwise/random.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  DropoutParam param;
  fields.Optional("p", param.p, "The chance that an element is dropped, from 0 to 1.");
  fields.Optional("mode", param.mode, "Whether elements are dropped in inference too.",
                  {{"training", dropout::kTraining}, {"always", dropout::kAlways}});
  fields.Optional("axes", param.axes, "The mask has size 1 along these, and is broadcast.");
  fields.Optional("bool_mask", param.bool_mask,
                  "The mask is bool and leaves out the factor 1 / (1 - p). The backward call then "
                  "needs the forward call's is_train.");
  fields.Fill(param);
  return param;
}

void CheckAttributes(const NodeAttrs& attrs) {
  const auto& param = ParamOf<DropoutParam>(attrs);
  Require(param.p >= 0 && param.p <= 1, "p must be from 0 to 1, not ", param.p);
  Require(param.mode == dropout::kTraining || param.mode == dropout::kAlways, "mode ", param.mode,
          " is not a DropoutOpMode");
}

// Input 0 has the data's shape and type.
TShape MaskShape(const Node& node) {
  TShape shape = node.Shape(0);
  for (const dim_t axis : node.param<DropoutParam>().axes) {
    shape[CheckedAxis(static_cast<int>(Clamp(axis, INT32_MIN, INT32_MAX)), node.Shape(0))] = 1;
  }
  return shape;
}

int MaskType(const Node& node) {
  const int dtype = node.FloatType(0);
  return node.param<DropoutParam>().bool_mask ? kBool : dtype;
}

bool DrawsMask(const NodeAttrs& attrs, bool is_train) {
  const auto& param = ParamOf<DropoutParam>(attrs);
  return param.p > 0 && (is_train || param.mode == dropout::kAlways);
}

bool Drops(const Call& call) { return DrawsMask(call.attrs(), call.ctx().is_train); }

double Scale(const Call& call) {
  const double p = call.param<DropoutParam>().p;
  return !Drops(call) ? 1 : p < 1 ? 1 / (1 - p) : 0;
}

// Output 0 from input 0.
void ApplyMask(Call& call, const MapInput& mask) {
  const MapInput x = ReadForMap(call, 0, call.Shape(0).ndim());
  RunBinary(mask.dtype == kBool ? BinaryKind::kScaledMul : BinaryKind::kMul, Scale(call), x.dtype,
            x, mask, WriteForMap(call, 0));
}

// The mask is drawn in plain order, so that a seed gives the same one in every layout.
void Forward(Call& call) {
  if (!Drops(call)) {
    if (call.Wants(1)) RunCopy(Constant(1, kFloat32).input(), WriteForMap(call, 1, InPlace::kNo));
    if (!call.Wants(0)) return;
    const MapInput x = ReadForMap(call, 0, call.Shape(0).ndim());
    return RunCopy(x, WriteForMap(call, 0));
  }
  const int dtype = MaskType(call);
  const Layout layout = Layout::Plain(MaskShape(call));
  void* mask = call.Write(1, Form::Plain());
  if (!mask) mask = call.scratch().TakeBytes(layout.Size() * TypeSize(dtype));
  RunBernoulli(dtype, DrawSeed(call.ctx()), call.param<DropoutParam>().p, Scale(call), mask,
               static_cast<int64_t>(layout.Size()));
  if (call.Wants(0)) ApplyMask(call, {mask, dtype, &layout});
}

}  // namespace

constexpr Op kDropoutOp = {
    "Dropout",
    "_npx_dropout",
    "data * mask. In training the mask is 0 with chance p and otherwise 1 / (1 - p), drawn from "
    "the call's seed or else the process's sequence. In inference it is 1.",
    traits::kInherit.Drawing(DrawsMask),
    Parse,
    [](const NodeAttrs& attrs) {
      CheckAttributes(attrs);
      return Signature{{"data", 1}, {"output mask:h", 2}};
    },
    [](Node& node) {
      node.OutputShapeIs(0, node.Shape(0));
      node.OutputShapeIs(1, MaskShape(node));
    },
    [](Node& node) {
      node.OutputTypeIs(0, node.FloatType(0));
      node.OutputTypeIs(1, MaskType(node));
    },
    Forward};

constexpr Op kDropoutBackwardOp = {
    "_backward_Dropout",
    "",
    "Applies the mask of Dropout to the gradient.",
    traits::kInherit.Backward(),
    Parse,
    [](const NodeAttrs& attrs) {
      CheckAttributes(attrs);
      return Signature{{"out_grad mask:h", 2}, {"data_grad", 1}};
    },
    [](Node& node) {
      node.InputShapeIs(1, MaskShape(node));
      node.OutputShapeIs(0, node.Shape(0));
    },
    [](Node& node) {
      node.InputTypeIs(1, MaskType(node));
      node.OutputTypeIs(0, node.Type(0));
    },
    [](Call& call) { ApplyMask(call, ReadForMap(call, 1, call.Shape(0).ndim())); }};

OpList DropoutOperators() { return {&kDropoutOp, &kDropoutBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLDropoutForward, kDropoutOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLDropoutBackward, kDropoutBackwardOp)

}  // namespace dnnl_ops
