// Finds activations that are spelled out as x times a function of x: both forms of GELU, SiLU and
// hard swish. Also finds Snake, x + gain * sin(frequency * x)^2.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/element_type.h"
#include "dnnl_ops/ops/elementwise.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "operator/elementwise/snake.h"

namespace dnnl_ops::graph {
namespace {

// From the constant term up.
using Cubic = std::array<double, 4>;

// However its sums and products are grouped.
std::optional<Cubic> AsCubicOf(Program& program, Value* value, const Value* x, int depth = 0) {
  constexpr int kMostDepth = 6;
  if (value == x) return Cubic{0, 1};
  if (const auto scalar = ScalarOf(program, value)) return Cubic{*scalar};
  const Node* node = value->producer;
  if (node == nullptr || depth == kMostDepth || value->dtype != x->dtype ||
      !(IsAddition(*node) || node->IsAny({Ops().broadcast_mul, Ops().broadcast_div})))
    return std::nullopt;
  const auto a = AsCubicOf(program, node->inputs[0], x, depth + 1);
  auto b = a ? AsCubicOf(program, node->inputs[1], x, depth + 1) : std::nullopt;
  if (!b || (node->Is(Ops().broadcast_div) && *b != Cubic{(*b)[0]})) return std::nullopt;
  if (IsAddition(*node))
    return Cubic{(*a)[0] + (*b)[0], (*a)[1] + (*b)[1], (*a)[2] + (*b)[2], (*a)[3] + (*b)[3]};
  if (node->Is(Ops().broadcast_div)) b = Cubic{1 / (*b)[0]};
  std::array<double, 7> product{};
  for (size_t i = 0; i < 16; ++i) product[i / 4 + i % 4] += (*a)[i / 4] * (*b)[i % 4];
  if (product[4] != 0 || product[5] != 0 || product[6] != 0) return std::nullopt;
  return Cubic{product[0], product[1], product[2], product[3]};
}

// Whether `gate` is 1 + function(the cubic of x).
bool IsOnePlus(Program& program, const Value* gate, const Op* function, const Value* x,
               const Cubic& wanted) {
  if (gate->producer == nullptr || !IsAddition(*gate->producer)) return false;
  const auto is_close = [&](double number, double exact) {
    return IsClose(number, exact, x->dtype);
  };
  for (const auto& [one, term] : EitherOrder(*gate->producer)) {
    const Node* node = ProducerOf(term, function);
    if (node == nullptr || ScalarOf(program, one) != 1.0) continue;
    const auto cubic = AsCubicOf(program, node->inputs[0], x);
    return cubic && std::equal(cubic->begin(), cubic->end(), wanted.begin(), is_close);
  }
  return false;
}

Value* Fuse(Program& program, double scale, Value* x, const Value* gate) {
  if (scale == 0.5) {
    const double slope = std::sqrt(2 / M_PI);
    if (IsOnePlus(program, gate, Ops().erf, x, {0, M_SQRT1_2})) return program.Add(Ops().gelu, {x});
    if (IsOnePlus(program, gate, Ops().tanh, x, {0, slope, 0, 0.044715 * slope})) {
      UnaryParam by_tanh;
      by_tanh.approximate = 1;
      return program.Add(Ops().gelu, {x}, by_tanh);
    }
  }
  if (scale != 1 || gate->producer == nullptr || gate->producer->inputs != Values{x})
    return nullptr;
  const int function = ActivationOf(*gate->producer).activation;
  if (function == fused_enum::kSigmoid) return program.Add(Ops().silu, {x});
  const bool is_hard = function == fused_enum::kHardSigmoid &&
                       IsClose(gate->producer->param<UnaryParam>().alpha, 1.0 / 6, x->dtype);
  return is_hard ? program.Add(Ops().hard_swish, {x}) : nullptr;
}

// The other factor, if `product` is a product of x that nothing else needs.
Value* FactorBeside(const Value* product, const Value* x) {
  const Node* node = SoleProducer(product);
  if (node == nullptr || !node->Is(Ops().broadcast_mul)) return nullptr;
  return node->inputs[0] == x ? node->inputs[1] : node->inputs[1] == x ? node->inputs[0] : nullptr;
}

Value* AsSnake(Program& program, Value* x, const Value* wave) {
  const Node* product = SoleProducer(wave);
  if (product == nullptr || !product->Is(Ops().broadcast_mul) || !IsFloat(x->dtype)) return nullptr;
  for (const auto& [gain, square] : EitherOrder(*product)) {
    const Node* squaring = ProducerOf(square, Ops().broadcast_mul);
    const Value* sine = squaring != nullptr ? FactorBeside(square, squaring->inputs[0]) : nullptr;
    if (sine == nullptr || sine != squaring->inputs[0] || sine->uses != 2) continue;
    const Node* sin = ProducerOf(sine, Ops().sin);
    Value* frequency = sin != nullptr ? FactorBeside(sin->inputs[0], x) : nullptr;
    if (frequency != nullptr && frequency->dtype == x->dtype && gain->dtype == x->dtype &&
        Matches(x->shape, wave->shape))
      return program.Add(&kSnakeOp, {x, frequency, gain});
  }
  return nullptr;
}

}  // namespace

void FuseActivations(Program& program) {
  program.Rewrite([&](const Node& node) -> Value* {
    if (IsAddition(node)) {
      Value* snake = AsSnake(program, node.inputs[0], node.inputs[1]);
      return snake != nullptr ? snake : AsSnake(program, node.inputs[1], node.inputs[0]);
    }
    if (!node.IsAny({Ops().broadcast_mul, Ops().broadcast_div})) return nullptr;
    const auto [scale, factors] = ProductOf(program, node.outputs[0]);
    for (size_t i = 0; i < 2 && factors.size() == 2; ++i) {
      Value* fused = Matches(factors[i]->shape, node.outputs[0]->shape)
                         ? Fuse(program, scale, factors[i], factors[1 - i])
                         : nullptr;
      if (fused != nullptr) return fused;
    }
    return nullptr;
  });
}

}  // namespace dnnl_ops::graph
