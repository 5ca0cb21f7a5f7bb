#include "dnnl_ops/ops/movement.h"
#include "operator/ops/prelude.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  TransposeParam param;
  fields.Optional("axes", param.axes,
                  "The data's axis for each axis of the output. Empty reverses them.");
  fields.Fill();
  return param;
}

// Takes one value for each axis from the data's order to the output's, or back.
TShape Rearrange(const Node& node, const TShape& values, bool back) {
  const TShape axes = CheckedPermutation(node.param<TransposeParam>().axes, values);
  TShape result = values;
  for (int i = 0; i < axes.ndim(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    result[back ? axis : i] = values[back ? i : axis];
  }
  return result;
}

template <bool kInverse>
void Shapes(Node& node) {
  node.OutputShapeIs(0, Rearrange(node, node.Shape(0), kInverse));
}

// A copy into the output's memory, seen with the input's axes.
template <bool kInverse>
void Run(Call& call) {
  const Sink sink = call.WriteOrAdd(0, call.OutputForm(0, Form::Plain()).Unblocked());
  const TShape strides = Rearrange(call, sink.layout->strides(), !kInverse);
  call.ReadInto(0, sink.data, Layout::Strided(call.Shape(0), strides), sink.accumulate);
}

}  // namespace

constexpr Op kTransposeOp = {
    "transpose", "",        "Permutes the axes.", Parse, UnarySignature, Shapes<false>,
    SameTypes,   Run<false>};

constexpr Op kTransposeBackwardOp = {"_backward_transpose",
                                     "",
                                     "The gradient of transpose: the inverse permutation.",
                                     Parse,
                                     [](const NodeAttrs&) {
                                       return Signature{{"out_grad", 1}, {"data_grad", 1}};
                                     },
                                     Shapes<true>,
                                     SameTypes,
                                     Run<true>};

OpList TransposeOperators() { return {&kTransposeOp, &kTransposeBackwardOp}; }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLTransposeForward, kTransposeOp)

}  // namespace dnnl_ops
