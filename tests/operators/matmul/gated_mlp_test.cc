#include <cmath>

#include "dnnl_ops/ops/attention.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

double Activate(const std::string& name, double x) {
  if (name == "silu") return x / (1 + std::exp(-x));
  if (name == "gelu") return x * (1 + std::erf(x / std::sqrt(2))) / 2;
  if (name == "relu") return x < 0 ? 0 : x;
  return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
}

Tensor Apply(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  TShape shape = x.shape;
  const dim_t width = shape[shape.ndim() - 1] = weight.shape[0];
  const dim_t depth = weight.shape[1];
  Tensor y(shape, 0.0);
  for (dim_t i = 0; i < y.size(); ++i) {
    y[i] = bias[i % width];
    for (dim_t k = 0; k < depth; ++k)
      y[i] += x[i / width * depth + k] * weight[i % width * depth + k];
  }
  return y;
}

Case GatedCase(Random& random, TShape shape, dim_t features, dim_t hidden, dim_t outputs) {
  const std::string activation = random.Pick({"silu", "gelu", "gelu_tanh", "relu"});
  const bool has_biases = random.OneIn(2);
  Call call{"GatedMLP", {}, DNNLGatedMLPForward, {}, {}};
  if (activation != "silu" || random.OneIn(2)) call.attributes["act_type"] = activation;
  if (has_biases) call.attributes["no_bias"] = "False";

  shape.push_back(features);
  const double deviation = 1 / std::sqrt(features + 1);
  std::vector<Tensor>& in = call.inputs;
  in = {random.Normal(shape), random.Normal({hidden, features}, deviation),
        random.Normal({hidden, features}, deviation), random.Normal({outputs, hidden})};
  for (const dim_t size : {hidden, hidden, outputs}) {
    in.push_back(has_biases ? random.Normal({size}) : Tensor({size}, 0.0));
    if (random.dtype() != kFloat64 && random.OneIn(2)) in.back().dtype = kFloat32;
  }

  Tensor gated = Apply(in[0], in[1], in[4]);
  const Tensor up = Apply(in[0], in[2], in[5]);
  for (dim_t i = 0; i < up.size(); ++i) gated[i] = Activate(activation, gated[i]) * up[i];
  call.outputs = {SumOfProducts(Apply(gated, in[3], in[6]), features + hidden + 1)};
  if (!has_biases) in.resize(4);
  return {call};
}

SUITE_ON_EACH_ISA(GatedMLP);

TEST_P(GatedMLP, Small) {
  ExpectReached(CheckCases(70, [](Random& random) {
    const TShape rows = random.OneIn(8) ? TShape{} : random.Shape(random.Pick({1, 2, 3}), 40);
    return GatedCase(random, rows, random.Size(70), random.Size(90), random.Size(70));
  }));
}

TEST_P(GatedMLP, SeveralBlocksOfRows) {
  CheckCases(7, [](Random& random) {
    return GatedCase(random, {random.Int(1025, 2500)}, random.Size(8), random.Size(20),
                     random.Size(8));
  });
}

TEST_P(GatedMLP, EmptyAxes) {
  CheckCases(28, [](Random& random) {
    const auto size = [&] { return random.Pick<dim_t>({0, 3, 5}); };
    return GatedCase(random, {size()}, size(), size(), size());
  });
}

TEST(GatedMLPWeights, AreNeverStale) {
  const auto ones = [](const TShape& shape) { return ToArray(Tensor(shape, 1.0)); };
  const Arrays inputs = {ones({20, 4}), ones({8, 4}), ones({8, 4}), ones({2, 8})};
  const NodeAttrs attrs = MakeAttrs("GatedMLP", {{"act_type", "relu"}});
  double expected = 4 * 4 * 8;
  for (size_t changed = 1; changed < inputs.size(); ++changed) {
    EXPECT_EQ(ValuesOf(Invoke(attrs, {}, inputs)[0]), Values(40, expected));
    const std::vector<float> twos(inputs[changed].shape().Size(), 2);
    inputs[changed].SyncCopyFromCPU(twos.data(), twos.size());
    EXPECT_EQ(ValuesOf(Invoke(attrs, {}, inputs)[0]), Values(40, expected *= 2));
  }
}

TEST(GatedMLPErrors, NameTheirCause) {
  const auto run = [](const Attributes& attributes, const std::vector<TShape>& shapes) {
    Invoke(MakeAttrs("GatedMLP", attributes), {}, Arrays(shapes.begin(), shapes.end()));
  };
  const TShape x{2, 4}, in{8, 4}, out{3, 8};
  EXPECT_ERROR(run({}, {{}, in, in, out}), "GatedMLP", "at least one axis");
  EXPECT_ERROR(run({}, {x, {8}, in, out}), "gate_weight (8)", "rank 2");
  EXPECT_ERROR(run({}, {x, {8, 5}, in, out}), "gate_weight", "(8,4)");
  EXPECT_ERROR(run({}, {x, in, {7, 4}, out}), "up_weight", "(8,4)");
  EXPECT_ERROR(run({}, {x, in, in, {8, 3}}), "down_weight", "(8,8)");
  EXPECT_ERROR(run({{"no_bias", "False"}}, {x, in, in, out, {8}, {8}, {8}}), "down_bias", "(3)");
  EXPECT_ERROR(run({{"act_type", "tanh"}}, {x, in, in, out}), "tanh", "silu");
}

}  // namespace
}  // namespace dnnl_ops::test
