// transpose and SwapAxis.
#include <numeric>
#include <utility>

#include "dnnl_ops/ops/movement.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  TransposeParam param;
  fields.Optional("axes", param.axes,
                  "The data's axis for each axis of the output. Empty reverses them.");
  fields.Fill(param);
  return param;
}

std::any ParseSwap(Fields& fields) {
  SwapAxisParam param;
  fields.Optional("dim1", param.dim1, "One axis.");
  fields.Optional("dim2", param.dim2, "The other axis.");
  fields.Fill(param);
  return param;
}

// These give the input's axis for each axis of the output.
using Permutation = TShape (*)(const NodeAttrs& attrs, const TShape& shape);

TShape Transposed(const NodeAttrs& attrs, const TShape& shape) {
  return CheckedPermutation(ParamOf<TransposeParam>(attrs).axes, shape);
}

TShape Inverse(const TShape& axes) {
  TShape inverse = axes;
  for (int i = 0; i < axes.ndim(); ++i) inverse[static_cast<int>(axes[i])] = i;
  return inverse;
}

TShape TransposedBack(const NodeAttrs& attrs, const TShape& shape) {
  return Inverse(Transposed(attrs, shape));
}

TShape Swapped(const NodeAttrs& attrs, const TShape& shape) {
  const auto& param = ParamOf<SwapAxisParam>(attrs);
  TShape axes = shape;
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[CheckedAxis(param.dim1, shape)], axes[CheckedAxis(param.dim2, shape)]);
  return axes;
}

template <Permutation kAxes>
void Shapes(Node& node) {
  node.OutputShapeIs(0, Permute(node.Shape(0), kAxes(node.attrs(), node.Shape(0))));
}

template <Permutation kAxes>
bool AsView(const NodeAttrs& attrs, const StridedView& input, StridedViews& outputs) {
  outputs[0].strides = Permute(input.strides, kAxes(attrs, input.shape));
  return true;
}

// A copy into the output's memory, seen with the input's axes.
template <Permutation kAxes>
void Run(Call& call) {
  const Sink sink = call.WriteOrAdd(0, call.OutputForm(0, Form::Plain()).Unblocked());
  const TShape strides =
      Permute(sink.layout->strides(), Inverse(kAxes(call.attrs(), call.Shape(0))));
  call.ReadInto(0, sink.data, Layout::Strided(call.Shape(0), strides), sink.accumulate);
}

}  // namespace

constexpr Op kTransposeOp = {"transpose",
                             "",
                             "Permutes the axes of an array of any type.",
                             traits::kStridedInputs.Viewing(ViewKind::kPermute, AsView<Transposed>),
                             Parse,
                             UnarySignature,
                             Shapes<Transposed>,
                             SameTypes,
                             Run<Transposed>};

constexpr Op kTransposeBackwardOp = {"_backward_transpose",
                                     "",
                                     "Applies the inverse permutation.",
                                     traits::kStridedInputs.Backward(),
                                     Parse,
                                     GradientOnlySignature,
                                     Shapes<TransposedBack>,
                                     SameTypes,
                                     Run<TransposedBack>};

constexpr Op kSwapAxisOp = {"SwapAxis",
                            "swapaxes _npi_swapaxes",
                            "Exchanges two axes of an array of any type.",
                            traits::kStridedInputs.Viewing(ViewKind::kPermute, AsView<Swapped>),
                            ParseSwap,
                            UnarySignature,
                            Shapes<Swapped>,
                            SameTypes,
                            Run<Swapped>};

constexpr Op kSwapAxisBackwardOp = {"_backward_SwapAxis",
                                    "",
                                    "Exchanges them back.",
                                    traits::kStridedInputs.Backward(),
                                    ParseSwap,
                                    GradientOnlySignature,
                                    Shapes<Swapped>,
                                    SameTypes,
                                    Run<Swapped>};

OpList TransposeOperators() {
  return {&kTransposeOp, &kTransposeBackwardOp, &kSwapAxisOp, &kSwapAxisBackwardOp};
}

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLTransposeForward, kTransposeOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSwapAxisForward, kSwapAxisOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSwapAxisBackward, kSwapAxisBackwardOp)

}  // namespace dnnl_ops
