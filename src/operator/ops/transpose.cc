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

// The input's axis for each axis of the output.
template <bool kInverse>
TShape Order(const Node& node) {
  const TShape axes = CheckedPermutation(node.param<TransposeParam>().axes, node.Shape(0));
  if (!kInverse) return axes;
  TShape inverse = axes;
  for (int i = 0; i < axes.ndim(); ++i) inverse[static_cast<int>(axes[i])] = i;
  return inverse;
}

template <bool kInverse>
void Shapes(Node& node) {
  node.OutputShapeIs(0, Permute(node.Shape(0), Order<kInverse>(node)));
}

// A copy into the output's memory, seen with the input's axes.
template <bool kInverse>
void Run(Call& call) {
  const Sink sink = call.WriteOrAdd(0, call.OutputForm(0, Form::Plain()).Unblocked());
  const TShape strides = Permute(sink.layout->strides(), Order<!kInverse>(call));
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

void DNNLTransposeForward(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                          const OpReqType& req, const NDArray& output) {
  RunOperator(kTransposeOp, attrs, ctx, &input, &req, &output);
}

}  // namespace dnnl_ops
