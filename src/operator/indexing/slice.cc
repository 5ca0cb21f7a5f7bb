// slice and slice_axis: a strided copy out of a window of the data, and for the gradient into it.
#include "dnnl_ops/ops/indexing.h"
#include "operator/indexing/shapes.h"
#include "operator/indexing/window.h"
#include "operator/movement/reshape.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

std::any ParseSlice(Fields& fields) {
  SliceParam param;
  fields.Required("begin", param.begin, "The first index on each leading axis.");
  fields.Required("end", param.end, "The index to stop before, on the same axes.");
  fields.Optional("step", param.step, "The steps, which may be negative. None or () means 1.");
  fields.Fill(param);
  return param;
}

std::any ParseSliceAxis(Fields& fields) {
  SliceAxisParam param;
  fields.Required("axis", param.axis, "The axis to slice.");
  fields.Required("begin", param.begin, "The first index.");
  fields.Required("end", param.end, "The index to stop before. None is the axis's size.");
  fields.Optional(
      "clamp", param.clamp,
      "Clamps the bounds to the axis, and allows an empty range. Otherwise they are refused.");
  fields.Fill(param);
  return param;
}

void Check(const SliceAxisParam& /*param*/) {}
void Check(const SliceParam& param) {
  Require(param.end.size() == param.begin.size() &&
              (param.step.empty() || param.step.size() == param.begin.size()),
          "begin, end and step must be of one length, but have ", param.begin.size(), ", ",
          param.end.size(), " and ", param.step.size(), " entries");
  for (const auto& step : param.step) Require(step != 0, "a step must not be 0");
}

SliceWindow WindowOf(const SliceParam& param, const TShape& data) {
  Require(param.begin.size() <= static_cast<size_t>(data.ndim()), "begin has ", param.begin.size(),
          " entries, more than the axes of data ", data);
  SliceWindow window(data);
  for (int axis = 0; axis < static_cast<int>(param.begin.size()); ++axis) {
    window.Narrow(axis, param.begin[axis], param.end[axis],
                  param.step.empty() ? 1 : param.step[axis].value_or(1));
  }
  return window;
}

SliceWindow WindowOf(const SliceAxisParam& param, const TShape& data) {
  const int axis = CheckedAxis(param.axis, data);
  SliceWindow window(data);
  window.Narrow(axis, param.begin, param.end, 1);
  const dim_t end = param.end.value_or(data[axis]);
  Require(param.clamp || (param.begin >= -data[axis] && end <= data[axis] &&
                          (window.shape[axis] > 0 || data[axis] == 0)),
          "begin ", param.begin, " and end ", end, " must enclose a part of axis ", axis,
          " of data ", data, ", unless clamp is set");
  return window;
}

template <typename Param>
bool AsView(const NodeAttrs& attrs, const StridedView& input, StridedViews& outputs) {
  const SliceWindow window = WindowOf(ParamOf<Param>(attrs), input.shape);
  StridedView& part = outputs[0] = {input.offset, window.shape, input.strides};
  for (int axis = 0; axis < window.shape.ndim(); ++axis) {
    // A layout has no negative strides.
    if (window.step[axis] < 0) return false;
    part.offset += window.first[axis] * input.strides[axis];
    part.strides[axis] *= window.step[axis];
  }
  return true;
}

template <typename Param, Signature (*kSignature)(const NodeAttrs&)>
Signature CheckedSignature(const NodeAttrs& attrs) {
  Check(ParamOf<Param>(attrs));
  return kSignature(attrs);
}

template <typename Param>
constexpr Op ForwardOp(const char* name, const char* aliases, const char* description,
                       decltype(Op::parse) parse) {
  return {
      name,
      aliases,
      description,
      traits::kInherit.Viewing(ViewKind::kSlice, AsView<Param>),
      parse,
      CheckedSignature<Param, UnarySignature>,
      [](Node& node) { node.OutputShapeIs(0, WindowOf(node.param<Param>(), node.Shape(0)).shape); },
      SameTypes,
      [](Call& call) { CopyFromWindow(call, WindowOf(call.param<Param>(), call.Shape(0))); }};
}

template <typename Param>
constexpr Op BackwardOp(const char* name, decltype(Op::parse) parse) {
  return {name,
          "",
          "Puts the gradient in its place among zeros.",
          traits::kInherit.Backward(),
          parse,
          CheckedSignature<Param, ReshapeBackwardSignature>,
          [](Node& node) {
            const TShape* data = SettleDataShape(node, 1);
            if (data) node.InputShapeIs(0, WindowOf(node.param<Param>(), *data).shape);
          },
          SameTypes,
          [](Call& call) {
            CopyToWindow(call, WindowOf(call.param<Param>(), *FindDataShape(call, 1)));
          }};
}

}  // namespace

constexpr Op kSliceOp = ForwardOp<SliceParam>(
    "slice", "crop _npx_slice _npi_slice",
    "data[begin:end:step] on each leading axis, for any type, as Python slices: a negative bound "
    "counts from the end, None is the farthest, and bounds are clamped to the axis.",
    ParseSlice);
constexpr Op kSliceBackwardOp = BackwardOp<SliceParam>("_backward_slice", ParseSlice);

constexpr Op kSliceAxisOp = ForwardOp<SliceAxisParam>(
    "slice_axis", "",
    "data[begin:end] on one axis, for any type. A negative bound counts from the end.",
    ParseSliceAxis);
constexpr Op kSliceAxisBackwardOp =
    BackwardOp<SliceAxisParam>("_backward_slice_axis", ParseSliceAxis);

OpList SliceOperators() {
  return {&kSliceOp, &kSliceBackwardOp, &kSliceAxisOp, &kSliceAxisBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLSliceForward, kSliceOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceBackward, kSliceBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceAxisForward, kSliceAxisOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSliceAxisBackward, kSliceAxisBackwardOp)

}  // namespace dnnl_ops
