#include "primitive/layer_norm.h"

#include <cmath>

#include "dnnl_ops/ops/normalization.h"
#include "operator/ops/prelude.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  LayerNormParam param;
  fields.Optional("axis", param.axis, "The axis to normalise over.");
  fields.Optional("eps", param.eps, "Added to the variance.");
  fields.Optional("output_mean_var", param.output_mean_var,
                  "Tells a host to show mean and std, which are outputs in any case.");
  fields.Fill();
  return param;
}

void CheckParam(const NodeAttrs& attrs) {
  const float eps = ParamOf<LayerNormParam>(attrs).eps;
  Require(eps >= 0 && std::isfinite(eps), "eps must be finite and not negative, but is ", eps);
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return {{"data gamma beta", 3}, {"output mean std", 3}};
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return {{"out_grad data gamma mean std beta", 6, 5}, {"data_grad gamma_grad beta_grad", 3}};
}

int Axis(const Node& node, const TShape& data) {
  return CheckedAxis(node.param<LayerNormParam>().axis, data);
}

struct Shapes {
  Shapes(const Node& node, int input) : data(node.Shape(input)), axis(Axis(node, data)) {
    for (int i = 0; i < data.ndim(); ++i) statistic_sizes[i] = i == axis ? 1 : data[i];
  }
  Sizes parameter() const { return {data.begin() + axis, 1}; }
  Sizes statistic() const { return {statistic_sizes, data.ndim()}; }

  const TShape& data;
  int axis;
  dim_t statistic_sizes[TShape::kMaxRank];
};

void ForwardShapes(Node& node) {
  const Shapes shapes(node, 0);
  node.InputShapeIs(1, shapes.parameter());
  node.InputShapeIs(2, shapes.parameter());
  node.OutputShapeIs(0, shapes.data);
  node.OutputShapeIs(1, shapes.statistic());
  node.OutputShapeIs(2, shapes.statistic());
}

void BackwardShapes(Node& node) {
  const Shapes shapes(node, 1);
  node.InputShapeIs(0, shapes.data);
  node.InputShapeIs(2, shapes.parameter());
  node.InputShapeIs(3, shapes.statistic());
  node.InputShapeIs(4, shapes.statistic());
  if (node.input_count() > 5) node.InputShapeIs(5, shapes.parameter());
  node.OutputShapeIs(0, shapes.data);
  node.OutputShapeIs(1, shapes.parameter());
  node.OutputShapeIs(2, shapes.parameter());
}

// The statistics take the data's form, which puts them in the order of its rows.
void Forward(Call& call) {
  const Form form = call.FormOf(0).Unblocked();
  const TShape& shape = call.Shape(0);
  RunLayerNorm(call.dtype(), form.RowsAlong(shape, Axis(call, shape)),
               call.param<LayerNormParam>().eps, call.Read(0, form), call.Read(1, Form::Plain()),
               call.Read(2, Form::Plain()), call.Write(0, form, InPlace::kYes), call.Write(1, form),
               call.Write(2, form));
}

void Backward(Call& call) {
  const Form form = call.FormOf(1).Unblocked();
  const TShape& shape = call.Shape(1);
  RunLayerNormBackward(call.dtype(), form.RowsAlong(shape, Axis(call, shape)), call.Read(0, form),
                       call.Read(1, form), call.Read(2, Form::Plain()), call.Read(3, form),
                       call.Read(4, form), call.Write(0, form, InPlace::kYes),
                       call.Write(1, Form::Plain()), call.Write(2, Form::Plain()));
}

}  // namespace

constexpr Op kLayerNormOp = {"LayerNorm",
                             "_npx_layer_norm",
                             "Normalises along an axis, then scales by gamma and adds beta.",
                             Parse,
                             ForwardSignature,
                             ForwardShapes,
                             SameFloatTypes,
                             Widened<Forward>};

constexpr Op kLayerNormBackwardOp = {"_backward_LayerNorm",
                                     "",
                                     "The gradients of LayerNorm.",
                                     Parse,
                                     BackwardSignature,
                                     BackwardShapes,
                                     SameFloatTypes,
                                     Widened<Backward>};

OpList LayerNormOperators() { return {&kLayerNormOp, &kLayerNormBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLLayerNormForward, kLayerNormOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLLayerNormBackward, kLayerNormBackwardOp)

}  // namespace dnnl_ops
