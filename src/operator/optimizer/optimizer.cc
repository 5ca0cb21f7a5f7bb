// The steps of SGD, Adam and AdamW.
#include "dnnl_ops/ops/optimizer.h"

#include <cmath>
#include <cstring>

#include "operator/prelude.h"
#include "primitive/optimizer/update.h"

namespace dnnl_ops {
namespace {

// The states follow these two. AdamW's last input is the gradient's factor.
constexpr int kWeight = 0, kGrad = 1, kFirstState = 2, kRescale = 4;

template <UpdateRule kRule>
std::any Parse(Fields& fields) {
  OptimizerParam param;
  fields.Required("lr", param.lr, "The learning rate.");
  fields.Optional("wd", param.wd, "The weight decay.");
  fields.Optional("clip_gradient", param.clip_gradient,
                  "clip(x) keeps x within plus and minus this, unless it is negative.");
  if (kRule == UpdateRule::kMomentum)
    fields.Optional("momentum", param.momentum, "The decay of mom.");
  if (StateCount(kRule) == 2) {
    fields.Optional("beta1", param.beta1, "The decay of mean.");
    fields.Optional("beta2", param.beta2, "The decay of var.");
    fields.Optional("epsilon", param.epsilon, "Keeps the divisor from 0.");
  }
  if (kRule == UpdateRule::kAdamW) {
    fields.Required("eta", param.eta, "Multiplies the whole step, the weight decay included.");
  } else {
    fields.Optional("rescale_grad", param.rescale_grad, "Multiplies the gradient.");
    fields.Optional("lazy_update", param.lazy_update, "Has no effect: no gradient is sparse.");
  }
  fields.Fill(param);
  return param;
}

template <UpdateRule kRule>
Signature SignatureOf(const NodeAttrs& attrs) {
  ParamOf<OptimizerParam>(attrs);
  constexpr int kStates = StateCount(kRule);
  const Ports inputs{kRule == UpdateRule::kMomentum ? "weight:p grad mom:r"
                                                    : "weight:p grad mean:r var:r rescale_grad",
                     kFirstState + kStates + (kRule == UpdateRule::kAdamW ? 1 : 0)};
  return {inputs, {"output", 1}, ((1U << kStates) - 1) << kFirstState, kStates > 0};
}

void Shapes(Node& node) {
  for (int input = kGrad; input < std::min(node.input_count(), kRescale); ++input)
    node.InputShapeIs(input, node.Shape(kWeight));
  node.OutputShapeIs(0, node.Shape(kWeight));
  if (node.input_count() <= kRescale) return;
  const TShape* rescale = node.FindShape(kRescale);
  if (rescale == nullptr || rescale->Size() != 1) node.InputShapeIs(kRescale, {1});
}

void Types(Node& node) {
  const int dtype = node.FloatType(kWeight);
  for (int input = kGrad; input < std::min(node.input_count(), kRescale); ++input)
    node.ParameterType(input, dtype, dtype);
  node.OutputTypeIs(0, dtype);
  if (node.input_count() <= kRescale) return;
  if (node.FindType(kRescale) == kUnknownType) node.InputTypeIs(kRescale, kFloat32);
  node.FloatType(kRescale);
}

void Step(UpdateRule rule, Call& call) {
  call.Widen();
  const auto& param = call.param<OptimizerParam>();
  const int dtype = call.dtype();
  const Form form = call.FormOf(kWeight);
  UpdateStep step{};
  step.rule = rule;
  step.lr = param.lr;
  step.wd = param.wd;
  step.rescale = rule == UpdateRule::kAdamW
                     ? *static_cast<const double*>(call.ReadAs(kRescale, Form::Plain(), kFloat64))
                     : param.rescale_grad;
  step.clip = param.clip_gradient >= 0 ? param.clip_gradient : INFINITY;
  step.beta1 = rule == UpdateRule::kMomentum ? param.momentum : param.beta1;
  step.beta2 = param.beta2;
  step.epsilon = param.epsilon;
  step.eta = param.eta;
  step.weight = call.Read(kWeight, form);
  const size_t bytes = call.Size(kWeight) * TypeSize(dtype);

  // This is how loss scaling skips a step whose gradients have overflowed.
  if (rule == UpdateRule::kAdamW && (step.rescale == 0 || !std::isfinite(step.rescale))) {
    void* output = call.Write(0, form, InPlace::kYes);
    if (output != nullptr && output != step.weight) std::memcpy(output, step.weight, bytes);
    return;
  }
  step.grad = call.Read(kGrad, form);
  for (int state = 0; state < StateCount(rule); ++state)
    step.states[state] = call.Update(kFirstState + state, form, dtype);
  step.output = call.Write(0, form, InPlace::kYes);
  if (step.output == nullptr) step.output = call.scratch().TakeBytes(bytes);
  RunUpdate(dtype, step, call.Size(kWeight));
}

template <UpdateRule kRule>
constexpr Op Row(const char* name, const char* description) {
  return {name,
          "",
          description,
          traits::kElementwise,
          Parse<kRule>,
          SignatureOf<kRule>,
          Shapes,
          Types,
          [](Call& call) { Step(kRule, call); }};
}

constexpr Op kSgdOp = Row<UpdateRule::kSgd>(
    "sgd_update",
    "A step of SGD: weight - lr * (clip(rescale_grad * grad) + wd * weight). The output may be the "
    "weight itself. Beside a 16-bit weight the gradient and any states may be float32.");

constexpr Op kMomentumOp = Row<UpdateRule::kMomentum>(
    "sgd_mom_update",
    "A step of SGD with momentum. In place, mom = momentum * mom - lr * (clip(rescale_grad * grad) "
    "+ wd * weight). The output is weight + mom.");

constexpr Op kAdamOp = Row<UpdateRule::kAdam>(
    "adam_update",
    "A step of Adam, with g = clip(rescale_grad * grad + wd * weight). In place, mean = beta1 * "
    "mean + (1 - beta1) * g and var = beta2 * var + (1 - beta2) * g * g. The output is weight - lr "
    "* mean / (sqrt(var) + epsilon). To correct the bias of step t, multiply lr by sqrt(1 - "
    "beta2^t) / (1 - beta1^t).");

constexpr Op kAdamWOp = Row<UpdateRule::kAdamW>(
    "_adamw_update",
    "A step of AdamW: as adam_update with g = clip(rescale_grad * grad), but the output is weight "
    "- eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight). rescale_grad has one element. If "
    "that is 0 or not finite, the states stay and the output is the weight.");

}  // namespace

OpList OptimizerOperators() { return {&kSgdOp, &kMomentumOp, &kAdamOp, &kAdamWOp}; }

}  // namespace dnnl_ops
