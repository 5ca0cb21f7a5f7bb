// Activation and LeakyReLU.
#include <cmath>

#include "dnnl_ops/ops/activation.h"
#include "operator/elementwise/arrays.h"
#include "operator/prelude.h"
#include "operator/seed.h"
#include "primitive/elementwise/binary.h"
#include "primitive/elementwise/random.h"

namespace dnnl_ops {
namespace {

std::any ParseActivation(Fields& fields) {
  using namespace activation;
  ActivationParam param;
  fields.Required("act_type", param.act_type, "The function.",
                  {{"relu", kReLU},
                   {"sigmoid", kSigmoid},
                   {"log_sigmoid", kLogSigmoid},
                   {"mish", kMish},
                   {"tanh", kTanh},
                   {"softrelu", kSoftReLU},
                   {"softsign", kSoftSign}});
  fields.Fill(param);
  return param;
}

EltwiseKind KindOf(const ActivationParam& param) {
  switch (param.act_type) {
    case activation::kReLU:
      return EltwiseKind::kRelu;
    case activation::kSigmoid:
      return EltwiseKind::kSigmoid;
    case activation::kLogSigmoid:
      return EltwiseKind::kLogSigmoid;
    case activation::kMish:
      return EltwiseKind::kMish;
    case activation::kTanh:
      return EltwiseKind::kTanh;
    case activation::kSoftReLU:
      return EltwiseKind::kSoftRelu;
    case activation::kSoftSign:
      return EltwiseKind::kSoftSign;
    default:
      Fail("act_type ", param.act_type, " is not an ActivationOpType");
  }
}

Signature ActivationSignature(const NodeAttrs& attrs) {
  KindOf(ParamOf<ActivationParam>(attrs));
  return UnarySignature(attrs);
}

Signature ActivationBackwardSignature(const NodeAttrs& attrs) {
  const bool relu = KindOf(ParamOf<ActivationParam>(attrs)) == EltwiseKind::kRelu;
  return {{"out_grad output data", relu ? 2 : 3}, {"data_grad", 1}};
}

void ActivationForward(Call& call) { ApplyEltwise(call, {KindOf(call.param<ActivationParam>())}); }

void ActivationBackward(Call& call) {
  const EltwiseKind kind = KindOf(call.param<ActivationParam>());
  ApplyEltwiseBackward(call, {kind}, GradientReadsOutput(kind) ? 1 : 2);
}

std::any ParseLeakyRelu(Fields& fields) {
  using namespace leakyrelu;
  LeakyReLUParam param;
  fields.Optional("act_type", param.act_type, "The function.",
                  {{"leaky", kLeakyReLU},
                   {"prelu", kPReLU},
                   {"rrelu", kRReLU},
                   {"elu", kELU},
                   {"selu", kSELU},
                   {"gelu", kGELU},
                   {"gelu_erf", kGELU},
                   {"gelu_tanh", kGELU_TANH}});
  fields.Optional("slope", param.slope, "The factor below zero, for leaky and elu.");
  fields.Optional("lower_bound", param.lower_bound, "The least slope of rrelu.");
  fields.Optional("upper_bound", param.upper_bound, "The greatest slope of rrelu.");
  fields.Fill(param);
  return param;
}

int CheckedLeakyType(const NodeAttrs& attrs) {
  const auto& param = ParamOf<LeakyReLUParam>(attrs);
  Require(param.act_type >= leakyrelu::kLeakyReLU && param.act_type <= leakyrelu::kGELU_TANH,
          "act_type ", param.act_type, " is not a LeakyReLUOpType");
  Require(std::isfinite(param.slope), "slope must be finite, not ", param.slope);
  Require(
      param.act_type != leakyrelu::kRReLU || (param.lower_bound <= param.upper_bound &&
                                              std::isfinite(param.upper_bound - param.lower_bound)),
      "lower_bound=", param.lower_bound, " and upper_bound=", param.upper_bound,
      " must be finite and in order");
  return param.act_type;
}

EltwiseKind KindOf(const LeakyReLUParam& param) {
  if (param.act_type == leakyrelu::kELU) return EltwiseKind::kElu;
  if (param.act_type == leakyrelu::kSELU) return EltwiseKind::kSelu;
  if (param.act_type == leakyrelu::kGELU_TANH) return EltwiseKind::kTanhGelu;
  return param.act_type == leakyrelu::kGELU ? EltwiseKind::kGelu : EltwiseKind::kLeaky;
}

Signature LeakySignature(const NodeAttrs& attrs) {
  const int type = CheckedLeakyType(attrs);
  return {{"data gamma:p", type == leakyrelu::kPReLU ? 2 : 1},
          {"output mask", type == leakyrelu::kRReLU ? 2 : 1}};
}

Signature LeakyBackwardSignature(const NodeAttrs& attrs) {
  const int type = CheckedLeakyType(attrs);
  if (type == leakyrelu::kPReLU) {
    return {{"out_grad data gamma:p output", 4}, {"data_grad gamma_grad:p", 2}};
  }
  if (type == leakyrelu::kRReLU) {
    return {{"out_grad mask_grad data output mask", 5}, {"data_grad", 1}};
  }
  return {{"out_grad data output", 3, 2}, {"data_grad", 1}};
}

void RequireOneArrayForm(const NodeAttrs& attrs) {
  const int type = CheckedLeakyType(attrs);
  Require(type != leakyrelu::kPReLU && type != leakyrelu::kRReLU,
          "prelu and rrelu have a second array, so they go through Invoke");
}

// gamma follows the data among the inputs.
void GammaShape(Node& node, int data) {
  const TShape& shape = node.Shape(data);
  const TShape* gamma = node.FindShape(data + 1);
  if (gamma && gamma->Size() == 1) return;
  node.InputShapeIs(data + 1, {shape.ndim() >= 2 ? shape[1] : 1});
}

void LeakyShapes(Node& node) {
  if (node.param<LeakyReLUParam>().act_type != leakyrelu::kPReLU) return SameShapes(node);
  GammaShape(node, 0);
  node.OutputShapeIs(0, node.Shape(0));
}

void LeakyBackwardShapes(Node& node) {
  if (node.param<LeakyReLUParam>().act_type != leakyrelu::kPReLU) return SameShapes(node);
  GammaShape(node, 1);
  node.InputShapeIs(0, node.Shape(1));
  node.InputShapeIs(3, node.Shape(1));
  node.OutputShapeIs(0, node.Shape(1));
  node.OutputShapeIs(1, node.Shape(2));
}

// gamma as it broadcasts to the data, which comes before it.
MapInput ReadGamma(Call& call, int gamma) {
  TShape shape(call.Size(gamma) == 1 ? 0 : call.Shape(gamma - 1).ndim() - 1, 1);
  if (shape.ndim() > 0) shape[0] = call.Size(gamma);
  return ReadReshaped(call, gamma, shape);
}

void ApplySlopes(Call& call, const MapInput& slopes) {
  const MapInput x = ReadForMap(call, 0, call.Shape(0).ndim());
  RunBinary(BinaryKind::kPrelu, 0, x.dtype, x, slopes, WriteForMap(call, 0));
}

void PreluBackward(Call& call) {
  if (IsHalf(call.dtype()) || !call.Wants(1)) {
    const MapInput x = ReadForMap(call, 1, call.Shape(0).ndim());
    return WritePreluGradients(call, x, ReadGamma(call, 2));
  }
  const Form form = call.FormOf(1).Unblocked();
  const AxisShape channels =
      call.Size(2) == 1 ? AxisShape{1, 1, call.Size(0)} : form.RowsAlong(call.Shape(0), 1);
  RunPreluBackward(call.dtype(), channels, call.Read(0, form), call.Read(1, form),
                   call.Read(2, Form::Plain()), call.Write(0, form, InPlace::kYes),
                   call.Write(1, Form::Plain()));
}

// In plain order, so that a seed gives the same mask in every layout.
void RreluForward(Call& call) {
  const auto& param = call.param<LeakyReLUParam>();
  const int64_t count = call.Size(0);
  void* mask = call.Write(1, Form::Plain());
  if (!mask) mask = call.scratch().TakeBytes(count * TypeSize(call.dtype()));
  if (call.ctx().is_train) {
    RunUniform(call.dtype(), DrawSeed(call.ctx()), param.lower_bound, param.upper_bound, mask,
               count);
  } else {
    const double mean = (double{param.lower_bound} + param.upper_bound) / 2;
    RunUniform(call.dtype(), 0, mean, mean, mask, count);
  }
  const Layout layout = Layout::Plain(call.Shape(0));
  if (call.Wants(0)) ApplySlopes(call, {mask, call.dtype(), &layout});
}

void RreluBackward(Call& call) {
  const int rank = call.Shape(0).ndim();
  const MapInput x = ReadForMap(call, 2, rank);
  WritePreluGradients(call, x, ReadForMap(call, 4, rank));
}

void LeakyForward(Call& call) {
  const auto& param = call.param<LeakyReLUParam>();
  if (param.act_type == leakyrelu::kPReLU) return ApplySlopes(call, ReadGamma(call, 1));
  if (param.act_type == leakyrelu::kRReLU) return RreluForward(call);
  ApplyEltwise(call, {KindOf(param), param.slope});
}

void LeakyBackward(Call& call) {
  const auto& param = call.param<LeakyReLUParam>();
  if (param.act_type == leakyrelu::kPReLU) return PreluBackward(call);
  if (param.act_type == leakyrelu::kRReLU) return RreluBackward(call);
  ApplyEltwiseBackward(call, {KindOf(param), param.slope}, 1);
}

bool DrawsSlopes(const NodeAttrs& attrs, bool is_train) {
  return is_train && ParamOf<LeakyReLUParam>(attrs).act_type == leakyrelu::kRReLU;
}

}  // namespace

constexpr Op kActivationOp = {"Activation",
                              "_npx_activation",
                              "Applies a function to each element: relu max(x, 0), sigmoid, tanh, "
                              "softrelu ln(1 + e^x), log_sigmoid, softsign x / (1 + |x|) or mish x "
                              "* tanh(softrelu(x)). NaN stays, and relu keeps -0.",
                              traits::kElementwise,
                              ParseActivation,
                              ActivationSignature,
                              SameShapes,
                              SameFloatTypes,
                              ActivationForward};

constexpr Op kActivationBackwardOp = {"_backward_Activation",
                                      "",
                                      "The gradient of Activation.",
                                      traits::kElementwise.Backward(),
                                      ParseActivation,
                                      ActivationBackwardSignature,
                                      SameShapes,
                                      SameFloatTypes,
                                      ActivationBackward};

constexpr Op kLeakyReluOp = {
    "LeakyReLU",
    "_npx_leaky_relu",
    "Applies a rectifier that lets negative values through. Where x <= 0, leaky gives slope * x "
    "and elu slope * (e^x - 1); selu is a scaled elu. prelu takes its slopes from gamma: one, or "
    "one for each index of axis 1. rrelu draws them into mask in training, and otherwise takes "
    "their mean. gelu and gelu_erf are x * (1 + erf(x / sqrt(2))) / 2, and gelu_tanh is its "
    "approximation by tanh.",
    traits::kElementwise.Drawing(DrawsSlopes),
    ParseLeakyRelu,
    LeakySignature,
    LeakyShapes,
    SameFloatTypes,
    LeakyForward};

constexpr Op kLeakyReluBackwardOp = {"_backward_LeakyReLU",
                                     "",
                                     "The gradients of LeakyReLU.",
                                     traits::kElementwise.Backward(),
                                     ParseLeakyRelu,
                                     LeakyBackwardSignature,
                                     LeakyBackwardShapes,
                                     SameFloatTypes,
                                     LeakyBackward};

OpList ActivationOperators() {
  return {&kActivationOp, &kActivationBackwardOp, &kLeakyReluOp, &kLeakyReluBackwardOp};
}

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLActivationForward, kActivationOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLActivationBackward, kActivationBackwardOp)

void DNNLLeakyReluForward(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                          const OpReqType& req, const NDArray& output) {
  static constexpr Op kOp = kLeakyReluOp.With([](const NodeAttrs& leaky) {
    RequireOneArrayForm(leaky);
    return UnarySignature(leaky);
  });
  RunOperator(kOp, attrs, ctx, &input, &req, &output);
}

void DNNLLeakyReluBackward(const NodeAttrs& attrs, const OpContext& ctx,
                           const std::vector<NDArray>& inputs, const std::vector<OpReqType>& req,
                           const std::vector<NDArray>& outputs) {
  static constexpr Op kOp = kLeakyReluBackwardOp.With([](const NodeAttrs& leaky) {
    RequireOneArrayForm(leaky);
    return Signature{{"out_grad data", 2}, {"data_grad", 1}};
  });
  RunOperator(kOp, attrs, ctx, inputs, req, outputs);
}

}  // namespace dnnl_ops
