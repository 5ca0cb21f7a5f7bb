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
  const char* op;
  const char* array_op;
  bool scalar_first;
};

constexpr ScalarForm kScalarForms[] = {{"_plus_scalar", "broadcast_add", false},
                                       {"_minus_scalar", "broadcast_sub", false},
                                       {"_rminus_scalar", "broadcast_sub", true},
                                       {"_mul_scalar", "broadcast_mul", false},
                                       {"_div_scalar", "broadcast_div", false},
                                       {"_rdiv_scalar", "broadcast_div", true},
                                       {"_npi_true_divide_scalar", "broadcast_div", false}};

Value* SmallPower(Program& program, Value* x, std::optional<double> exponent) {
  if (exponent != 2.0 && exponent != 3.0) return nullptr;
  Value* square = program.Add("broadcast_mul", {x, x});
  return exponent == 2.0 ? square : program.Add("broadcast_mul", {square, x});
}

Value* Respell(Program& program, const Node& node) {
  const Value* output = node.outputs[0];
  const auto has_its_type = [&](const Value* input) { return input->dtype == output->dtype; };
  if (node.inputs.empty() || !std::all_of(node.inputs.begin(), node.inputs.end(), has_its_type))
    return nullptr;
  Value* x = node.inputs[0];
  if (node.Is("square")) return SmallPower(program, x, 2);
  if (node.Is("_npi_true_divide")) return program.Add("broadcast_div", node.inputs);
  if (node.Is("broadcast_power") && x->shape == output->shape)
    return SmallPower(program, x, ScalarOf(program, node.inputs[1]));
  if (node.Is("_power_scalar")) return SmallPower(program, x, node.param<BinaryParam>().scalar);
  // As an array of a narrow type, the scalar would be rounded.
  if (x->dtype != kFloat32 && x->dtype != kFloat64) return nullptr;
  for (const ScalarForm& form : kScalarForms) {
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
