#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/normalization.h"
#include "harness/harness.h"
#include "harness/rows.h"

namespace dnnl_ops::test {
namespace {

double Largest(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.values) largest = std::max(largest, std::abs(value));
  return largest;
}

// y, mean and std.
std::vector<Expected> Normalise(const Tensor& x, int axis, const Tensor& gamma, const Tensor& beta,
                                double eps) {
  const Rows rows(x.shape, axis);
  const auto length = static_cast<double>(rows.length);
  TShape row_shape = x.shape;
  row_shape[axis] = 1;
  Tensor y = x;
  Tensor means(row_shape, 0.0);
  Tensor deviations(row_shape, 0.0);
  double conditioning = 1;
  for (dim_t row = 0; row < rows.count; ++row) {
    long double sum = 0;
    for (dim_t i = 0; i < rows.length; ++i) sum += x[rows.At(row, i)];
    const double mean = means[row] = static_cast<double>(sum / length);
    double squares = 0;
    for (dim_t i = 0; i < rows.length; ++i) squares += std::pow(x[rows.At(row, i)] - mean, 2);
    const double deviation = deviations[row] = std::sqrt(squares / length + eps);
    for (dim_t i = 0; i < rows.length; ++i) {
      y[rows.At(row, i)] = (x[rows.At(row, i)] - mean) / deviation * gamma[i] + beta[i];
    }
    // Rounding the mean to the type moves y by this many roundings. Subtracting the squared mean
    // from the mean square would cost the square of it.
    conditioning = std::max(conditioning, std::abs(mean) / deviation);
  }
  return {{y, rows.length, conditioning}, {means, rows.length, 1}, {deviations, rows.length}};
}

// dx, dgamma and dbeta, from the statistics as they are stored.
std::vector<Expected> Gradients(const Tensor& dy, const Tensor& x, int axis, const Tensor& gamma,
                                const Tensor& means, const Tensor& deviations) {
  const Rows rows(x.shape, axis);
  Tensor dx = x;
  Tensor dgamma(gamma.shape, 0.0);
  Tensor dbeta(gamma.shape, 0.0);
  Tensor scaled = x;
  for (dim_t row = 0; row < rows.count; ++row) {
    const auto normal = [&](dim_t at) { return (x[at] - means[row]) / deviations[row]; };
    double average = 0;
    double correlation = 0;
    for (dim_t i = 0; i < rows.length; ++i) {
      const dim_t at = rows.At(row, i);
      scaled[at] = dy[at] * gamma[i] / deviations[row];
      average += scaled[at] / static_cast<double>(rows.length);
      correlation += scaled[at] * normal(at) / static_cast<double>(rows.length);
      dgamma[i] += dy[at] * normal(at);
      dbeta[i] += dy[at];
    }
    for (dim_t i = 0; i < rows.length; ++i) {
      const dim_t at = rows.At(row, i);
      dx[at] = scaled[at] - average - normal(at) * correlation;
    }
  }
  return {{dx, rows.length, Largest(scaled)},
          SumOfProducts(dgamma, rows.count),
          SumOfProducts(dbeta, rows.count)};
}

enum class Data { kCentred, kFarFromZero, kNonFinite, kNoRows };

Case MakeCase(Random& random, Data data) {
  auto [shape, axis, spelling] = DrawRows(random);
  if (data == Data::kNoRows) shape = {0, shape[axis]}, axis = 1, spelling = "1";
  Attributes attributes;
  if (axis != shape.ndim() - 1 || random.OneIn(2)) attributes["axis"] = spelling;
  if (random.OneIn(2)) attributes["output_mean_var"] = "True";
  const float eps = random.Pick({1e-5f, 1e-5f, 1e-3f, 0.5f});
  if (eps != 1e-5f) attributes["eps"] = Text(eps);

  Tensor x = random.Normal(shape, 1, data == Data::kFarFromZero ? random.Pick({1000, -300}) : 0);
  if (data == Data::kNonFinite) random.Poison(&x);
  const Tensor gamma = random.Normal({shape[axis]});
  const Tensor beta = random.Normal({shape[axis]});
  Call forward = {"LayerNorm",
                  attributes,
                  DNNLLayerNormForward,
                  {x, gamma, beta},
                  Normalise(x, axis, gamma, beta, eps)};
  if (data == Data::kNonFinite) return {forward};

  const Tensor dy = random.Normal(shape);
  Tensor means = forward.outputs[1].tensor;
  Tensor deviations = forward.outputs[2].tensor;
  for (double& value : means.values) value = RoundTo(random.dtype(), value);
  for (double& value : deviations.values) value = RoundTo(random.dtype(), value);
  Call backward = {"_backward_LayerNorm",
                   attributes,
                   DNNLLayerNormBackward,
                   {dy, x, gamma, means, deviations},
                   Gradients(dy, x, axis, gamma, means, deviations)};
  if (random.OneIn(2)) backward.inputs.push_back(beta);
  return {forward, backward, data == Data::kCentred};
}

Coverage Check(int count, Data data) {
  return CheckCases(count, [&](Random& random) { return MakeCase(random, data); });
}

SUITE_ON_EACH_ISA(LayerNorm);

TEST_P(LayerNorm, AnyAxis) { ExpectReached(Check(120, Data::kCentred)); }
TEST_P(LayerNorm, MeanFarFromZero) { Check(30, Data::kFarFromZero); }
TEST_P(LayerNorm, NonFiniteData) { Check(30, Data::kNonFinite); }
TEST_P(LayerNorm, NoRows) { Check(6, Data::kNoRows); }

}  // namespace
}  // namespace dnnl_ops::test
