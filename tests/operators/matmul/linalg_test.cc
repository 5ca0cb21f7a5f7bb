#include "dnnl_ops/ops/linalg.h"

#include <cmath>

#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// Laplace's expansion along `row`, over the columns that are not in `used`.
double Minor(const double* matrix, dim_t order, dim_t row, unsigned used) {
  if (row == order) return 1;
  double sum = 0, sign = 1;
  for (dim_t column = 0; column < order; ++column) {
    if (used >> column & 1) continue;
    sum += sign * matrix[row * order + column] * Minor(matrix, order, row + 1, used | 1U << column);
    sign = -sign;
  }
  return sum;
}

Case DeterminantCase(Random& random) {
  const dim_t order = random.Int(0, 5), count = random.Size(300);
  const Tensor x = random.Normal(count == 1 ? TShape{order, order} : TShape{count, order, order});
  Tensor y({count}, 0.0);
  for (dim_t i = 0; i < count; ++i) y[i] = Minor(x.values.data() + i * order * order, order, 0, 0);
  const auto terms = static_cast<dim_t>(std::tgamma(order + 1));
  return {{"_linalg_det", {}, Unary<DNNLDetForward>, {x}, {SumOfProducts(y, terms)}}};
}

TEST(Determinant, OfSmallMatrices) { CheckCases(30, DeterminantCase); }

Case GroupedCase(Random& random) {
  const dim_t m = random.Size(40), n = random.Size(70), k = random.OneIn(10) ? 0 : random.Size(70);
  const dim_t groups = random.Size(5), choices = random.Int(1, 3);
  const bool transposed = random.OneIn(2), no_bias = random.OneIn(2);
  const Tensor x = random.Normal({m, k}), bias = random.Normal({groups, n});
  const Tensor weight = random.Normal(transposed ? TShape{groups, n, k} : TShape{groups, k, n});
  Tensor indices({m, choices}, 0.0), y({m, choices, n}, 0.0);
  indices.dtype = random.Pick({kInt32, kInt64});
  for (double& index : indices.values) index = static_cast<double>(random.Int(0, groups - 1));
  for (dim_t i = 0; i < y.size(); ++i) {
    const auto group = static_cast<dim_t>(indices[i / n]);
    y[i] = no_bias ? 0 : bias[group * n + i % n];
    for (dim_t j = 0; j < k; ++j) {
      y[i] += x[i / n / choices * k + j] *
              weight[group * n * k + (transposed ? i % n * k + j : j * n + i % n)];
    }
  }
  Call call{"grouped_matmul",
            {{"transpose_b", Flag(transposed)}, {"no_bias", Flag(no_bias)}},
            DNNLGroupedMatMulForward,
            {x, weight, indices},
            {SumOfProducts(y, k + 1)}};
  if (!no_bias) call.inputs.push_back(bias);
  return {call};
}

TEST(GroupedMatMul, AnyShape) { CheckCases(50, GroupedCase); }

TEST(GroupedMatMul, RefusesAGroupOutOfRange) {
  const Arrays inputs = {ToArray({{1, 1}, 1.0}), ToArray({{2, 1, 1}, 1.0}), ToArray({{1, 1}, 2.0})};
  EXPECT_ERROR(Invoke(MakeAttrs("grouped_matmul"), {}, inputs), "index 2", "out of range");
}

}  // namespace
}  // namespace dnnl_ops::test
