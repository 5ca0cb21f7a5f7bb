#include "graph/passes/match.h"

#include <algorithm>
#include <cmath>

#include "base/element_type.h"
#include "dnnl_ops/ops/activation.h"
#include "dnnl_ops/ops/elementwise.h"

namespace dnnl_ops::graph {
namespace {

Attributes Named(const std::string& activation) { return {{"activation", activation}}; }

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
    if (node->Is("broadcast_mul")) {
      for (Value* input : node->inputs) Multiply(program, input, depth + 1, product);
      return;
    }
    if (const auto divisor =
            node->Is("broadcast_div") ? ScalarOf(program, node->inputs[1]) : std::nullopt) {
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

Node* ProducerOf(const Value* value, std::string_view op) {
  Node* node = value->producer;
  return node != nullptr && value->index == 0 && node->Is(op) ? node : nullptr;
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

bool LiesAlong(const Value* operand, const TShape& shape, int axis) {
  const int own_axis = axis - (shape.ndim() - operand->rank());
  return operand->rank() <= shape.ndim() && own_axis >= 0 &&
         operand->shape[own_axis] == shape[axis] &&
         operand->size() == static_cast<size_t>(shape[axis]);
}

Product ProductOf(Program& program, Value* value) {
  Product product;
  Multiply(program, value, 0, &product);
  return product;
}

Attributes ActivationOf(const Node& node) {
  if (node.IsAny({"relu", "sigmoid", "tanh", "silu", "hard_swish"}))
    return Named(node.attrs.op->name);
  if (node.Is("gelu"))
    return Named(node.param<UnaryParam>().approximate == 0 ? "gelu" : "gelu_tanh");
  if (node.Is("clip")) {
    const auto& param = node.param<UnaryParam>();
    if (!(param.a_min.value_or(-HUGE_VAL) <= param.a_max.value_or(HUGE_VAL))) return {};
    const auto text = [](std::optional<double> bound) {
      return bound ? ExactText(*bound) : "None";
    };
    return {{"activation", "clip"},
            {"activation_min", text(param.a_min)},
            {"activation_max", text(param.a_max)}};
  }
  if (node.Is("hard_sigmoid") && node.param<UnaryParam>().beta == 0.5) {
    return {{"activation", "hard_sigmoid"},
            {"activation_slope", ExactText(node.param<UnaryParam>().alpha)}};
  }
  if (node.Is("Activation")) {
    const int type = node.param<ActivationParam>().act_type;
    if (type == activation::kReLU) return Named("relu");
    if (type == activation::kSigmoid) return Named("sigmoid");
    if (type == activation::kTanh) return Named("tanh");
  }
  if (node.Is("LeakyReLU")) {
    const auto& param = node.param<LeakyReLUParam>();
    if (param.act_type == leakyrelu::kGELU) return Named("gelu");
    if (param.act_type == leakyrelu::kLeakyReLU)
      return {{"activation", "leaky"}, {"activation_slope", ExactText(param.slope)}};
  }
  return {};
}

bool IsAddition(const Node& node) {
  const bool adds = node.Is("broadcast_add")
                        ? node.param<BinaryParam>().alpha == 1
                        : node.IsAny({"elemwise_add", "add_n"}) && node.inputs.size() == 2;
  return adds && node.inputs[0]->dtype == node.inputs[1]->dtype;
}

}  // namespace dnnl_ops::graph
