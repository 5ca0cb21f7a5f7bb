// Gives floating arithmetic one spelling: broadcast_add, _sub, _mul and _div on arrays, with
// products for small powers.
#include <algorithm>

#include "base/element_type.h"
#include "dnnl_ops/ops/elementwise.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace dnnl_ops::graph {
namespace {

struct ScalarForm {
  const Op* op;
  const Op* array_op;
  bool scalar_first;
};

Value* SmallPower(Program& program, Value* x, std::optional<double> exponent) {
  if (exponent != 2.0 && exponent != 3.0) return nullptr;
  Value* square = program.Add(Ops().broadcast_mul, {x, x});
  return exponent == 2.0 ? square : program.Add(Ops().broadcast_mul, {square, x});
}

Value* Respell(Program& program, const Node& node) {
  const Value* output = node.outputs[0];
  const auto has_its_type = [&](const Value* input) { return input->dtype == output->dtype; };
  if (node.inputs.empty() || !std::all_of(node.inputs.begin(), node.inputs.end(), has_its_type))
    return nullptr;
  Value* x = node.inputs[0];
  if (node.Is(Ops().square)) return SmallPower(program, x, 2);
  if (node.Is(Ops().true_divide)) return program.Add(Ops().broadcast_div, node.inputs);
  if (node.Is(Ops().broadcast_power) && Matches(x->shape, output->shape))
    return SmallPower(program, x, ScalarOf(program, node.inputs[1]));
  if (node.Is(Ops().power_scalar)) return SmallPower(program, x, node.param<BinaryParam>().scalar);
  // As an array of a narrow type, the scalar would be rounded.
  if (x->dtype != kFloat32 && x->dtype != kFloat64) return nullptr;
  const ScalarForm forms[] = {{Ops().plus_scalar, Ops().broadcast_add, false},
                              {Ops().minus_scalar, Ops().broadcast_sub, false},
                              {Ops().rminus_scalar, Ops().broadcast_sub, true},
                              {Ops().mul_scalar, Ops().broadcast_mul, false},
                              {Ops().div_scalar, Ops().broadcast_div, false},
                              {Ops().rdiv_scalar, Ops().broadcast_div, true},
                              {Ops().true_divide_scalar, Ops().broadcast_div, false}};
  for (const ScalarForm& form : forms) {
    if (!node.Is(form.op) || node.param<BinaryParam>().alpha != 1) continue;
    Value* scalar = program.Numbers({}, {node.param<BinaryParam>().scalar}, x->dtype);
    return program.Add(form.array_op, form.scalar_first ? Values{scalar, x} : Values{x, scalar});
  }
  return nullptr;
}

}  // namespace

void RespellArithmetic(Program& program) {
  program.Rewrite([&](const Node& node) {
    return IsFloat(node.outputs[0]->dtype) ? Respell(program, node) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
