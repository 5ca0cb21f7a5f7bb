#include "dnnl_ops/ops/l2_normalization.h"

#include <algorithm>
#include <cmath>

#include "harness/harness.h"

namespace dnnl_ops::test {
namespace {

Case L2NormalizationCase(Random& random) {
  const std::string mode = random.Pick({"instance", "channel", "spatial"});
  const TShape shape = random.Shape(static_cast<int>(random.Int(2, 5)), random.Pick({500, 30'000}));
  const Tensor x = random.Normal(shape);
  const Tensor dy = random.Normal(shape);
  // Elements with one offset share a sum.
  TShape strides = PlainStrides(shape);
  for (int axis = 1; axis < shape.ndim(); ++axis) {
    if (mode == "instance" || (mode == "channel") == (axis == 1)) strides[axis] = 0;
  }
  const std::vector<dim_t> sum_of = Offsets(shape, strides);
  Values squares(x.size(), 0.25);
  Values products(x.size(), 0);
  for (dim_t i = 0; i < x.size(); ++i) {
    squares[sum_of[i]] += x[i] * x[i];
    products[sum_of[i]] += x[i] * dy[i];
  }
  const dim_t terms = std::count(sum_of.begin(), sum_of.end(), 0);
  Expected y{x, terms};
  Expected dx{x, terms, 1 / std::sqrt(terms)};
  for (dim_t i = 0; i < x.size(); ++i) {
    const double norm = std::sqrt(squares[sum_of[i]]);
    y.tensor[i] = x[i] / norm;
    dx.tensor[i] = dy[i] / norm - x[i] * products[sum_of[i]] / (norm * norm * norm);
  }
  const Attributes attributes = {{"mode", mode}, {"eps", "0.25"}};
  return {
      {"L2Normalization", attributes, DNNLL2NormalizationForward, {x}, {y}},
      Call{"_backward_L2Normalization", attributes, DNNLL2NormalizationBackward, {dy, x}, {dx}}};
}

TEST(L2Normalization, AnyMode) { ExpectReached(CheckCases(56, L2NormalizationCase)); }

}  // namespace
}  // namespace dnnl_ops::test
