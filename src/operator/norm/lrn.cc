#include "primitive/norm/lrn.h"

#include <cmath>

#include "dnnl_ops/ops/lrn.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  LRNParam param;
  fields.Required("nsize", param.nsize, "The number of channels in a window.");
  fields.Optional("alpha", param.alpha, "Scales the mean square.");
  fields.Optional("beta", param.beta, "The exponent.");
  fields.Optional("knorm", param.knorm, "Added to the scaled mean square.");
  fields.Optional("extra_channel", param.extra_channel,
                  "The side on which a window of even size reaches further: before as in PyTorch, "
                  "or after as in ONNX.",
                  {{"before", lrn_enum::kBefore}, {"after", lrn_enum::kAfter}});
  fields.Fill(param);
  return param;
}

void CheckParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<LRNParam>(attrs);
  Require(param.nsize >= 1, "nsize must be at least 1, not ", param.nsize);
  Require(std::isfinite(param.alpha) && std::isfinite(param.beta) && std::isfinite(param.knorm),
          "alpha, beta and knorm must be finite");
  Require(param.extra_channel == lrn_enum::kBefore || param.extra_channel == lrn_enum::kAfter,
          "extra_channel is none of its choices");
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return UnarySignature(attrs);
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return {{"out_grad data", 2}, {"data_grad", 1}};
}

void Shapes(Node& node) {
  SameShapes(node);
  Require(node.Shape(0).ndim() >= 2, "data ", node.Shape(0), " must have a channel axis, axis 1");
}

// Either direction: the data is the last input.
void Run(Call& call) {
  const auto& param = call.param<LRNParam>();
  const int data = call.input_count() - 1;
  const int before = (param.nsize - (param.extra_channel == lrn_enum::kAfter ? 1 : 0)) / 2;
  const LrnFormula formula = {before, param.nsize - 1 - before, param.knorm,
                              static_cast<double>(param.alpha) / param.nsize, param.beta};
  const Form form = call.FormOf(data).Unblocked();
  RunLrn(call.dtype(), form.RowsAlong(call.Shape(data), 1), formula, call.Read(data, form),
         data > 0 ? call.Read(0, form) : nullptr, call.Write(0, form, InPlace::kYes));
}

constexpr Op kLrnOp = {"LRN",
                       "",
                       "Local response normalisation: x / (knorm + alpha / nsize * s)^beta, where "
                       "s is the sum of x^2 over a window of nsize channels round x. Channels are "
                       "axis 1, and those past either end count as 0.",
                       traits::kInherit,
                       Parse,
                       ForwardSignature,
                       Shapes,
                       SameFloatTypes,
                       Run};

constexpr Op kLrnBackwardOp = {"_backward_LRN",
                               "",
                               "The gradient of LRN.",
                               traits::kInherit.Backward(),
                               Parse,
                               BackwardSignature,
                               Shapes,
                               SameFloatTypes,
                               Run};

}  // namespace

OpList LrnOperators() { return {&kLrnOp, &kLrnBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLLRNForward, kLrnOp)

void DNNLLRNBackward(const NodeAttrs& attrs, const OpContext& ctx,
                     const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                     const std::vector<NDArray>& outputs) {
  // MXNet also passes the norms that its own forward pass keeps.
  const size_t count = inputs.size() == 3 ? 2 : inputs.size();
  RunOperator(kLrnBackwardOp, attrs, ctx, {inputs.data(), count}, req, outputs);
}

}  // namespace dnnl_ops
