#include "dnnl_ops/ops/matmul.h"
#include "operator/matmul/matrices.h"
#include "operator/matmul/product.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  DotParam param;
  std::optional<int> storage_type;
  fields.Optional("transpose_a", param.transpose_a, "Swaps the last two axes of lhs.");
  fields.Optional("transpose_b", param.transpose_b, "Swaps the last two axes of rhs.");
  fields.Optional("forward_stype", storage_type, "The output is always dense.", {{"default", 0}});
  fields.Fill(param);
  return param;
}

// rhs follows lhs among the inputs.
TShape ProductShape(const Node& node, int lhs) {
  const auto& param = node.param<DotParam>();
  const TShape& a = node.Shape(lhs);
  const TShape& b = node.Shape(lhs + 1);
  const int row = a.ndim() - 2;
  const int column = row + 1;
  Require(a.ndim() >= 3 && b.ndim() == a.ndim(), "lhs ", a, " and rhs ", b,
          " must have the same rank, of at least 3");
  for (int axis = 0; axis < row; ++axis) {
    Require(a[axis] == b[axis], "lhs ", a, " and rhs ", b,
            " must have the same leading axes; they are not broadcast");
  }
  const dim_t a_depth = a[param.transpose_a ? row : column];
  const dim_t b_depth = b[param.transpose_b ? column : row];
  Require(a_depth == b_depth, "lhs ", a, " and rhs ", b, " are summed over axes of sizes ", a_depth,
          " and ", b_depth, ", which must be equal");
  TShape sizes = a;
  sizes[row] = a[param.transpose_a ? column : row];
  sizes[column] = b[param.transpose_b ? row : column];
  return sizes;
}

Matrices ReadFactor(Call& call, int input, bool transpose) {
  const int rank = call.Shape(input).ndim();
  const Matrices matrices = ReadMatrices(call, input, rank - 2, rank - 1);
  return transpose ? matrices.Transposed() : matrices;
}

void Forward(Call& call) {
  const auto& param = call.param<DotParam>();
  WriteProduct(call, 0, ReadFactor(call, 0, param.transpose_a),
               ReadFactor(call, 1, param.transpose_b));
}

// Writes the gradient a * b of a factor, or its transpose for a factor that was transposed.
void WriteGradient(Call& call, int output, bool transpose, const Matrices& a, const Matrices& b) {
  WriteProduct(call, output, transpose ? b.Transposed() : a, transpose ? a.Transposed() : b);
}

void Backward(Call& call) {
  const auto& param = call.param<DotParam>();
  const Matrices out_grad = ReadFactor(call, 0, false);
  if (call.Wants(0)) {
    WriteGradient(call, 0, param.transpose_a, out_grad, ReadFactor(call, 2, !param.transpose_b));
  }
  if (call.Wants(1)) {
    WriteGradient(call, 1, param.transpose_b, ReadFactor(call, 1, !param.transpose_a), out_grad);
  }
}

}  // namespace

constexpr Op kBatchDotOp = ProductOp<ProductShape>(
    "batch_dot", "_npx_batch_dot",
    "Matrix products over the last two axes, for equal ranks of 3 or more and equal leading axes.",
    Parse, Forward);
constexpr Op kBatchDotBackwardOp = ProductBackwardOp<ProductShape>(
    "_backward_batch_dot", "", "The gradients of batch_dot.", Parse, Backward);

OpList BatchDotOperators() { return {&kBatchDotOp, &kBatchDotBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLBatchDotForward, kBatchDotOp)

}  // namespace dnnl_ops
