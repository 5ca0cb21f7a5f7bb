// Sums and copies, which are each other's gradients.
#include "primitive/movement/sum.h"

#include "dnnl_ops/ops/movement.h"
#include "operator/movement/reshape.h"
#include "operator/movement/sum.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

std::any ParseAddN(Fields& fields) {
  ElementWiseSumParam param;
  fields.Required("num_args", param.num_args, "The number of arrays to add, up to 2^20.");
  fields.Fill(param);
  return param;
}

int ArgumentCount(const NodeAttrs& attrs) {
  return CheckedArgumentCount(ParamOf<ElementWiseSumParam>(attrs).num_args);
}

void Sum(Call& call) {
  const Form form = call.CommonForm();
  int count = call.input_count();
  const void** sources = call.scratch().Take<const void*>(count + 1);
  for (int i = 0; i < count; ++i) sources[i] = call.Read(i, form);
  const Sink sink = call.WriteOrAdd(0, form, InPlace::kYes);
  if (sink.accumulate) sources[count++] = sink.data;
  RunSum(call.dtype(), sources, count, sink.data, call.Size(0));
}

void CopyToOutputs(Call& call) {
  for (int i = 0; i < call.output_count(); ++i) {
    if (!call.Wants(i)) continue;
    const Sink sink = call.WriteOrAdd(i, call.OutputForm(i, call.FormOf(0)),
                                      call.Adds(i) ? InPlace::kNo : InPlace::kYes);
    call.ReadInto(0, sink.data, *sink.layout, sink.accumulate);
  }
}

void Copy(Call& call) {
  call.KeepLayouts();
  CopyToOutputs(call);
}

// Flatten's gradient is this operator too, so the shapes may differ.
void CopyBackward(Call& call) {
  *call.FindOutputShape(0) == call.Shape(0) ? Copy(call) : CopyInPlainOrder(call);
}

void CopyBackwardShapes(Node& node) {
  node.input_count() > 1 || node.FindOutputShape(0) ? ReshapeBackwardShapes(node)
                                                    : SameShapes(node);
}

}  // namespace

constexpr Op kAddNOp = {"add_n",
                        "ElementWiseSum _npx_add_n",
                        "Adds arrays of one shape and any one type, from left to right.",
                        traits::kElementwise.WithGradient(Gradient::kPassedOn),
                        ParseAddN,
                        [](const NodeAttrs& attrs) {
                          return Signature{{"arg#", ArgumentCount(attrs)}, {"output", 1}};
                        },
                        SameShapes,
                        SameTypes,
                        Sum};

constexpr Op kAddNBackwardOp = {
    "_backward_add_n",
    "",
    "Passes the gradient to each input of add_n.",
    traits::kElementwise.Backward(),
    ParseAddN,
    [](const NodeAttrs& attrs) {
      return Signature{{"out_grad", 1}, {"arg#_grad", ArgumentCount(attrs)}};
    },
    SameShapes,
    SameTypes,
    CopyToOutputs};

constexpr Op kElemwiseAddOp = {"elemwise_add",
                               "_add _plus _Plus",
                               "Adds two arrays of one shape and any one type.",
                               kAddNOp.traits,
                               ParseNoAttributes,
                               [](const NodeAttrs&) {
                                 return Signature{{"lhs rhs", 2}, {"output", 1}};
                               },
                               SameShapes,
                               SameTypes,
                               Sum};

constexpr Op kElemwiseAddBackwardOp = {
    "_backward_add",
    "_backward_elemwise_add",
    "Passes the gradient to both inputs of elemwise_add.",
    traits::kElementwise.Backward(),
    ParseNoAttributes,
    [](const NodeAttrs&) {
      return Signature{{"out_grad", 1}, {"lhs_grad rhs_grad", 2}};
    },
    SameShapes,
    SameTypes,
    CopyToOutputs};

constexpr Op kCopyOp = {"_copy",
                        "identity",
                        "Copies an array of any type. The output keeps its layout.",
                        traits::kElementwise.Viewing(ViewKind::kReshape, ReshapedView)
                            .WithGradient(Gradient::kPassedOn),
                        ParseNoAttributes,
                        UnarySignature,
                        SameShapes,
                        SameTypes,
                        Copy};

constexpr Op kBlockGradOp = {"BlockGrad",
                             "stop_gradient",
                             "A copy that gradients do not pass through.",
                             kCopyOp.traits.WithGradient(Gradient::kZero),
                             ParseNoAttributes,
                             UnarySignature,
                             SameShapes,
                             SameTypes,
                             Copy};

constexpr Op kCopyBackwardOp = {
    "_backward_copy",
    "_backward__copy",
    "Copies the gradient, into another shape if it serves Flatten.",
    traits::kElementwise.Backward().Viewing(ViewKind::kReshape, ReshapedView),
    ParseNoAttributes,
    ReshapeBackwardSignature,
    CopyBackwardShapes,
    SameTypes,
    CopyBackward};

OpList SumOperators() {
  return {&kAddNOp, &kAddNBackwardOp, &kElemwiseAddOp, &kElemwiseAddBackwardOp,
          &kCopyOp, &kCopyBackwardOp, &kBlockGradOp};
}

void DNNLSumForward(const NodeAttrs& attrs, const OpContext& ctx,
                    const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                    const std::vector<NDArray>& outputs) {
  static constexpr Op kAnyCountOp = kAddNOp.With([](const NodeAttrs& sum) {
    if (sum.op != nullptr) FailForeignAttributes(sum);
    return Signature{{"arg#", Ports::kAnyCount}, {"output", 1}};
  });
  const Op& op = attrs.parsed.has_value()      ? kAddNOp
                 : attrs.op == &kElemwiseAddOp ? kElemwiseAddOp
                                               : kAnyCountOp;
  RunOperator(op, attrs, ctx, inputs, req, outputs);
}

void DNNLSum(const Memory& a, const Memory& b, const Memory& out) {
  static constexpr Op kOp = [] {
    Op op = kElemwiseAddOp;
    op.name = "DNNLSum";
    op.run = [](Call& call) {
      call.KeepLayouts();
      Sum(call);
    };
    return op;
  }();
  using detail::ArrayBridge;
  const NDArray inputs[] = {ArrayBridge::Handle(a), ArrayBridge::Handle(b)};
  const OpReqType req = kWriteTo;
  RunOperator(kOp, NodeAttrs(), OpContext(), {inputs, 2}, &req, &ArrayBridge::Handle(out));
}

void DNNLCopy(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
              const OpReqType& req, const NDArray& output) {
  RunOperator(attrs.op == &kCopyBackwardOp ? kCopyBackwardOp : kCopyOp, attrs, ctx, &input, &req,
              &output);
}

}  // namespace dnnl_ops
