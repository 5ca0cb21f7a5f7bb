#include "dnnl_ops/ops/matmul.h"
#include "operator/matmul/matrices.h"
#include "operator/matmul/product.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  DotParam param;
  std::optional<int> storage_type;
  fields.Optional("transpose_a", param.transpose_a, "Sums over the first axis of lhs instead.");
  fields.Optional("transpose_b", param.transpose_b, "Sums over the last axis of rhs instead.");
  fields.Optional("forward_stype", storage_type, "The output is always dense.", {{"default", 0}});
  fields.Fill(param);
  return param;
}

// rhs follows lhs among the inputs.
TShape ProductShape(const Node& node, int lhs) {
  const auto& param = node.param<DotParam>();
  TShape shape;
  // Adds the axes that are kept, and returns the size of the one that is summed over.
  const auto split = [&](const TShape& factor, bool sums_first) {
    Require(factor.ndim() >= 1, "lhs and rhs must have at least one axis, but one is a scalar");
    const int summed = sums_first ? 0 : factor.ndim() - 1;
    for (int axis = 0; axis < factor.ndim(); ++axis) {
      if (axis != summed) shape.push_back(factor[axis]);
    }
    return factor[summed];
  };
  const dim_t a_depth = split(node.Shape(lhs), param.transpose_a);
  const dim_t b_depth = split(node.Shape(lhs + 1), !param.transpose_b);
  Require(a_depth == b_depth, "lhs ", node.Shape(lhs), " and rhs ", node.Shape(lhs + 1),
          " are summed over axes of sizes ", a_depth, " and ", b_depth, ", which must be equal");
  return shape.ndim() == 0 ? TShape{1} : shape;
}

// The factor as a matrix whose columns are summed over.
Matrices ReadFactor(Call& call, int input, bool sums_first) {
  if (sums_first) return ReadMatrices(call, input, 0, 1).Transposed();
  return ReadMatrices(call, input, 0, call.Shape(input).ndim() - 1);
}

void Forward(Call& call) {
  const auto& param = call.param<DotParam>();
  WriteProduct(call, 0, ReadFactor(call, 0, param.transpose_a),
               ReadFactor(call, 1, !param.transpose_b).Transposed());
}

void Backward(Call& call) {
  const auto& param = call.param<DotParam>();
  const bool sums_first[] = {param.transpose_a, !param.transpose_b};
  const Matrices out_grad = ReadMatrices(call, 0, 0, call.Shape(1).ndim() - 1);
  for (const int side : {0, 1}) {
    if (!call.Wants(side)) continue;
    const Matrices own = side == 0 ? out_grad : out_grad.Transposed();
    const Matrices other = ReadFactor(call, 2 - side, sums_first[1 - side]);
    sums_first[side] ? WriteProduct(call, side, other.Transposed(), own.Transposed())
                     : WriteProduct(call, side, own, other);
  }
}

}  // namespace

constexpr Op kDotOp = ProductOp<ProductShape>(
    "dot", "",
    "Sums products over the last axis of lhs and the first of rhs. The output has the other axes "
    "of lhs, then those of rhs; two vectors give shape (1).",
    Parse, Forward);
constexpr Op kDotBackwardOp =
    ProductBackwardOp<ProductShape>("_backward_dot", "", "The gradients of dot.", Parse, Backward);

OpList DotOperators() { return {&kDotOp, &kDotBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLDotForward, kDotOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLDotBackward, kDotBackwardOp)

}  // namespace dnnl_ops
