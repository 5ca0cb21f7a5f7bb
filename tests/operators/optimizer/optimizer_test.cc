// The steps of SGD, Adam and AdamW.
#include "dnnl_ops/ops/optimizer.h"

#include <algorithm>
#include <cmath>

#include "dnnl_ops/graph.h"
#include "harness/harness.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// float32 holds these exactly.
constexpr double kLr = 0.125, kBeta1 = 0.875, kBeta2 = 0.96875, kEpsilon = 0x1p-10, kEta = 0.75;

Case StepCase(Random& random, const std::string& op) {
  const bool is_adamw = op == "_adamw_update";
  const bool is_adam = is_adamw || op == "adam_update";
  const TShape shape =
      random.Shape(static_cast<int>(random.Int(0, 4)), random.Pick({40, 1000, 60'000}));
  const double wd = random.Pick({0.0, 0.25});
  const double clip = random.Pick({-1.0, -1.0, 0.0, 0.5});
  const double rescale = is_adamw && random.OneIn(5) ? random.Pick<double>({0, NAN, INFINITY})
                                                     : random.Pick({1.0, 0.5, -2.0});
  Call call{
      op, {{"lr", Text(kLr)}, {"wd", Text(wd)}, {"clip_gradient", Text(clip)}}, nullptr, {}, {}};
  call.attributes[is_adamw ? "eta" : "rescale_grad"] = Text(is_adamw ? kEta : rescale);
  if (op == "sgd_mom_update") call.attributes["momentum"] = Text(kBeta1);
  if (is_adam) {
    call.attributes.insert(
        {{"beta1", Text(kBeta1)}, {"beta2", Text(kBeta2)}, {"epsilon", Text(kEpsilon)}});
  }

  Tensor weight = random.Normal(shape), grad = random.Normal(shape);
  Tensor first = random.Normal(shape), second = random.Normal(shape);
  for (double& value : second.values) value = std::abs(value);
  if (random.OneIn(8)) random.Poison(&grad);
  if (random.dtype() != kFloat64 && random.OneIn(2)) first.dtype = second.dtype = kFloat32;
  call.inputs = {weight, grad, first, second, Tensor({1}, rescale)};
  call.inputs.resize(is_adamw ? 5 : is_adam ? 4 : op == "sgd_update" ? 2 : 3);

  if (rescale == 0 || !std::isfinite(rescale)) {
    call.outputs = {Exactly(weight)};
    return {call};
  }
  for (dim_t i = 0; i < weight.size(); ++i) {
    double g = rescale * grad[i] + (op == "adam_update" ? wd * weight[i] : 0);
    if (clip >= 0) g = std::clamp(g, -clip, clip);
    if (!is_adam) {
      first[i] = (op == "sgd_update" ? 0 : kBeta1 * first[i]) - kLr * wd * weight[i] - kLr * g;
      weight[i] += first[i];
      continue;
    }
    first[i] = kBeta1 * first[i] + (1 - kBeta1) * g;
    second[i] = kBeta2 * second[i] + (1 - kBeta2) * g * g;
    const double step = kLr * first[i] / (std::sqrt(second[i]) + kEpsilon);
    weight[i] -= is_adamw ? kEta * (step + wd * weight[i]) : step;
  }
  call.outputs = {{weight, 4, 1}};
  if (op != "sgd_update") call.modified[2] = {first, 3, 1};
  if (is_adam) call.modified[3] = {second, 3, 1};
  return {call};
}

Coverage Check(const std::string& op) {
  return CheckCases(40, [&](Random& random) { return StepCase(random, op); });
}

SUITE_ON_EACH_ISA(Optimizers);

TEST_P(Optimizers, Sgd) { Check("sgd_update"); }
TEST_P(Optimizers, SgdWithMomentum) { Check("sgd_mom_update"); }
TEST_P(Optimizers, Adam) { ExpectReached(Check("adam_update"), {"optimizer"}); }
TEST_P(Optimizers, AdamW) { Check("_adamw_update"); }

TEST_P(Optimizers, StatesDecayToZeroAndNotToSubnormalNumbers) {
  const NDArray weight({3}), grad({3});
  const NDArray mean = ToArray({{3}, 1e-37}), var = ToArray({{3}, 1e-37});
  const NodeAttrs adam = MakeAttrs("adam_update", {{"lr", "1"}, {"beta2", "0.9"}});
  for (int step = 0; step < 30; ++step)
    Invoke(adam, {}, {weight, grad, mean, var}, {kWriteTo}, {weight});
  EXPECT_EQ(ValuesOf(mean), Values(3, 0));
  EXPECT_EQ(ValuesOf(var), Values(3, 0));
}

TEST(OptimizerSteps, LeaveNoStalePackAndPlanNothingForANewRate) {
  const NDArray x = ToArray({{8, 64}, 1}), weight = ToArray({{64, 64}, 1});
  const NDArray grad = ToArray({{64, 64}, 1}), mom(weight.shape());
  const NodeAttrs dense = MakeAttrs("FullyConnected", {{"num_hidden", "64"}, {"no_bias", "True"}});
  NodeAttrs sgd = MakeAttrs("sgd_mom_update", {{"lr", "0"}});
  double expected = 1;
  uint64_t misses = 0;
  for (const float rate : {0.5F, 0.25F, 0.125F}) {
    misses = GetCacheStats().misses;
    std::any_cast<OptimizerParam&>(sgd.parsed).lr = rate;
    const uint64_t version = mom.version();
    Invoke(sgd, {}, {weight, grad, mom}, {kWriteInplace}, {weight});
    EXPECT_GT(mom.version(), version);
    expected -= rate;
    EXPECT_EQ(ValuesOf(Invoke(dense, {}, {x, weight})[0]), Values(x.shape().Size(), 64 * expected));
  }
  EXPECT_EQ(GetCacheStats().misses, misses);
}

TEST(OptimizerSteps, RefuseStatesThatCannotBeChanged) {
  const NodeAttrs adam = MakeAttrs("adam_update", {{"lr", "1"}});
  const NDArray weight({4}), grad = ToArray({{4}, 1}), mean({4}), var({4});
  EXPECT_ERROR(Invoke(adam, {}, {weight, grad, mean, mean}), "mean", "overlap var");
  EXPECT_ERROR(Invoke(adam, {}, {weight, grad, mean, var}, {kWriteTo}, {var}), "overlap output");
  float one = 0;
  const NDArray repeated = NDArray::Wrap(&one, Layout::Strided({4}, {0}));
  EXPECT_ERROR(Invoke(adam, {}, {weight, grad, mean, repeated}), "var", "only be read");
  EXPECT_ERROR(Invoke(adam, {}, {weight, grad, mean, NDArray({5})}), "var has shape");
  EXPECT_EQ(ValuesOf(mean), Values(4, 0));
}

TEST(OptimizerSteps, InAGraphWithAComputedRate) {
  Graph graph;
  const std::vector<Graph::Value> arrays = {graph.AddInput("weight"), graph.AddInput("grad"),
                                            graph.AddInput("mom")};
  const NodeAttrs sgd = MakeAttrs("sgd_mom_update", {{"lr", "0"}, {"momentum", "0.5"}});
  graph.AddOutput("next", graph.AddNode(sgd, arrays, {{"lr", graph.AddInput("lr")}})[0]);
  for (const InputInfo& input : graph.inputs()) EXPECT_EQ(input.is_modified, input.name == "mom");

  Arrays inputs = {NDArray({3}), ToArray({{3}, 1}), NDArray({3}), ToArray({{1}, 1})};
  EXPECT_ERROR(CompiledGraph(graph).Run(inputs), "sgd_mom_update", "is_train");
  const CompiledGraph training(graph, {true});
  inputs[0] = training.Run(inputs)[0];
  inputs[3] = ToArray({{1}, 2});
  RunReport report;
  EXPECT_EQ(ValuesOf(training.Run(inputs, &report)[0]), Values(3, -3.5));
  EXPECT_EQ(ValuesOf(inputs[2]), Values(3, -2.5));
  EXPECT_EQ(report.compile_seconds, 0);
}

}  // namespace
}  // namespace dnnl_ops::test
