#include "graph/passes/match.h"

#include <algorithm>
#include <cmath>

#include "base/element_type.h"
#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/elementwise.h"

namespace dnnl_ops::graph {
namespace {

FusionParam Fusing(int kind, std::optional<double> slope = std::nullopt) {
  FusionParam fusion;
  fusion.activation = kind;
  fusion.activation_slope = slope;
  return fusion;
}

void Multiply(Program& program, Value* value, int depth, Product* product) {
  constexpr int kMostDepth = 4;
  if (const auto scalar = ScalarOf(program, value)) {
    product->scale *= *scalar;
    return;
  }
  const Node* node = depth == 0           ? value->producer
                     : depth < kMostDepth ? SoleProducer(value)
                                          : nullptr;
  const auto has_its_type = [&](const Value* input) { return input->dtype == value->dtype; };
  if (node != nullptr && IsFloat(value->dtype) &&
      std::all_of(node->inputs.begin(), node->inputs.end(), has_its_type)) {
    if (node->Is(Ops().broadcast_mul)) {
      for (Value* input : node->inputs) Multiply(program, input, depth + 1, product);
      return;
    }
    if (const auto divisor =
            node->Is(Ops().broadcast_div) ? ScalarOf(program, node->inputs[1]) : std::nullopt) {
      product->scale /= *divisor;
      return Multiply(program, node->inputs[0], depth + 1, product);
    }
  }
  product->factors.push_back(value);
}

}  // namespace

Node* SoleProducer(const Value* value) {
  Node* node = value->producer;
  if (node == nullptr || value->index != 0 || value->is_constant || node->modified_inputs != 0)
    return nullptr;
  int uses = 0;
  for (const Value* output : node->outputs) uses += output->uses;
  return uses == 1 ? node : nullptr;
}

Node* ProducerOf(const Value* value, const Op* op) {
  Node* node = value->producer;
  return node != nullptr && value->index == 0 && node->Is(op) ? node : nullptr;
}

Value* Unreshaped(Value* value) {
  return value->producer != nullptr && KeepsPlainOrder(*value->producer) &&
                 !value->producer->inputs[0]->is_modified
             ? value->producer->inputs[0]
             : value;
}

std::optional<double> ScalarOf(Program& program, Value* value) {
  if (!value->is_constant || value->size() != 1) return std::nullopt;
  return program.NumbersOf(value)[0];
}

bool IsClose(double number, double exact, int dtype) {
  const double tolerance = dtype == kBfloat16  ? 0x1p-7
                           : dtype == kFloat16 ? 0x1p-10
                           : dtype == kFloat32 ? 2e-6
                                               : 1e-12;
  return std::abs(number - exact) <= tolerance * std::abs(exact);
}

bool LiesAlong(const Value* operand, const SizeList& shape, int axis) {
  const int own_axis = axis - (shape.ndim() - operand->rank());
  if (operand->rank() > shape.ndim() || own_axis < 0) return false;
  SizeList along(operand->rank(), 1);
  along[own_axis] = shape[axis];
  return Matches(operand->shape, along);
}

Product ProductOf(Program& program, Value* value) {
  Product product;
  Multiply(program, value, 0, &product);
  return product;
}

FusionParam ActivationOf(const Node& node) {
  using namespace fused_enum;
  if (node.Is(Ops().relu)) return Fusing(kReLU);
  if (node.Is(Ops().sigmoid)) return Fusing(kSigmoid);
  if (node.Is(Ops().tanh)) return Fusing(kTanh);
  if (node.Is(Ops().silu)) return Fusing(kSiLU);
  if (node.Is(Ops().hard_swish)) return Fusing(kHardSwish);
  if (node.Is(Ops().gelu))
    return Fusing(node.param<UnaryParam>().approximate == 0 ? kGELU : kGELUTanh);
  if (node.Is(Ops().clip)) {
    const auto& param = node.param<UnaryParam>();
    if (!(param.a_min.value_or(-HUGE_VAL) <= param.a_max.value_or(HUGE_VAL))) return {};
    FusionParam clip = Fusing(kClip);
    clip.activation_min = param.a_min;
    clip.activation_max = param.a_max;
    return clip;
  }
  if (node.Is(Ops().hard_sigmoid) && node.param<UnaryParam>().beta == 0.5)
    return Fusing(kHardSigmoid, node.param<UnaryParam>().alpha);
  if (node.Is(Ops().activation)) {
    const int type = node.param<ActivationParam>().act_type;
    if (type == activation::kReLU) return Fusing(kReLU);
    if (type == activation::kSigmoid) return Fusing(kSigmoid);
    if (type == activation::kTanh) return Fusing(kTanh);
  }
  if (node.Is(Ops().leaky_relu)) {
    const auto& param = node.param<LeakyReLUParam>();
    if (param.act_type == leakyrelu::kGELU) return Fusing(kGELU);
    if (param.act_type == leakyrelu::kLeakyReLU) return Fusing(kLeaky, param.slope);
  }
  return {};
}

bool IsAddition(const Node& node) {
  const bool adds = node.Is(Ops().broadcast_add)
                        ? node.param<BinaryParam>().alpha == 1
                        : node.IsAny({Ops().elemwise_add, Ops().add_n}) && node.inputs.size() == 2;
  return adds && node.inputs[0]->dtype == node.inputs[1]->dtype;
}

}  // namespace dnnl_ops::graph
