#include <Eigen/LU>
#include <algorithm>

#include "dnnl_ops/ops/linalg.h"
#include "operator/prelude.h"
#include "runtime/parallel.h"

namespace dnnl_ops {
namespace {

void Shapes(Node& node) {
  const TShape& data = node.Shape(0);
  const int rank = data.ndim();
  Require(rank >= 2 && data[rank - 1] == data[rank - 2], "A ", data,
          " must end in two axes of one size");
  node.OutputShapeIs(0, rank == 2 ? TShape{1} : TShape(data.begin(), data.end() - 2));
}

// Eigen reads each matrix as its transpose, which has the same determinant.
void Forward(Call& call) {
  const int64_t order = call.Shape(0)[call.Shape(0).ndim() - 1];
  const int64_t count = call.Size(0) / (order * order);
  const auto* matrices = static_cast<const double*>(call.ReadAs(0, Form::Plain(), kFloat64));
  auto* output = static_cast<double*>(call.WriteAs(0, Form::Plain(), kFloat64));
  ParallelFor(count, call.Size(0) * (order + 30), [&](int64_t begin, int64_t end) {
    Eigen::PartialPivLU<Eigen::MatrixXd> factors(order);
    for (int64_t at = begin; at < end; ++at) {
      factors.compute(Eigen::MatrixXd::Map(matrices + at * order * order, order, order));
      output[at] = factors.determinant();
    }
  });
}

void ForwardOnEmpty(Call& call) {
  std::fill_n(static_cast<double*>(call.WriteAs(0, Form::Plain(), kFloat64)),
              call.FindOutputShape(0)->Size(), 1.0);
}

}  // namespace

constexpr Op kDeterminantOp = {
    "_linalg_det",
    "linalg_det",
    "The determinants of the matrices in the last two axes, by LU decomposition in float64. One "
    "matrix gives the shape (1,), and an empty one the value 1.",
    traits::kPlain,
    ParseNoAttributes,
    [](const NodeAttrs&) {
      return Signature{{"A", 1}, {"output", 1}};
    },
    Shapes,
    SameFloatTypes,
    Forward,
    ForwardOnEmpty};

OpList DeterminantOperators() { return {&kDeterminantOp}; }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLDetForward, kDeterminantOp)

}  // namespace dnnl_ops
