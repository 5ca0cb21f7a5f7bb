// An engine's program for release 2.0: optimizers, seeds, queries and an operator of its own.
#include <dnnl_ops/dnnl_ops.h>
#include <gtest/gtest.h>

#include <cmath>

namespace {

using namespace dnnl_ops;
using Floats = std::vector<float>;
using Arrays = std::vector<NDArray>;

NDArray Holding(Floats values, const TShape& shape = {2}) {
  return NDArray::Wrap(values.data(), shape).AsType(kFloat32);
}

Floats Contents(const NDArray& array) {
  const TBlob blob = array.data();
  return {blob.dptr<float>(), blob.dptr<float>() + blob.Size()};
}

TEST(Release2, StepsWeights) {
  const NDArray weight = Holding({1, 1}), grad = Holding({2, -2});
  const auto step = [&](const NodeAttrs& attrs, Arrays more) {
    more.insert(more.begin(), {weight, grad});
    Invoke(attrs, OpContext(), more, {kWriteInplace}, {weight});
    return Contents(weight);
  };
  EXPECT_EQ(step(MakeAttrs("sgd_update", {{"lr", "0.5"}}), {}), (Floats{0, 2}));
  EXPECT_EQ(step(MakeAttrs("sgd_mom_update", {{"lr", "1"}, {"momentum", "1"}}), {Holding({1, 1})}),
            (Floats{-1, 5}));
  NodeAttrs adam = MakeAttrs("adam_update", {{"lr", "0"}, {"beta1", "0"}, {"beta2", "0"}});
  std::any_cast<OptimizerParam&>(adam.parsed).lr = 1;
  EXPECT_EQ(step(adam, {NDArray({2}), NDArray({2})}), (Floats{-2, 6}));
  EXPECT_TRUE(DescribeTraits(adam).modifies_in_inference);
  const NodeAttrs adamw = MakeAttrs("_adamw_update", {{"lr", "0"}, {"eta", "1"}, {"wd", "0.5"}});
  EXPECT_EQ(step(adamw, {NDArray({2}), NDArray({2}), Holding({1}, {1})}), (Floats{-1, 3}));

  const Arrays loss =
      Invoke(MakeAttrs("softmax_cross_entropy"), OpContext(), {NDArray({2, 4}), Holding({0, 3})});
  EXPECT_NEAR(Contents(loss[0])[0], 2 * std::log(4), 1e-6);
}

TEST(Release2, SeedsCallsAndRunsAndAsksForLayouts) {
  const NodeAttrs uniform = MakeAttrs("_random_uniform_like");
  OpContext ctx;
  ctx.seed = 1;
  const NDArray x({2});
  EXPECT_EQ(Contents(Invoke(uniform, ctx, {x})[0]), Contents(Invoke(uniform, ctx, {x})[0]));
  Graph graph;
  graph.AddOutput("y", graph.AddNode(uniform, {graph.AddInput("x")})[0]);
  const CompiledGraph model = CompiledGraph(graph).WithSeed(1);
  const NDArray drawn = model.Run({x})[0];
  FreeIdleMemory();
  EXPECT_EQ(Contents(model.Run({x})[0]), Contents(drawn));
  EXPECT_FALSE(model.inputs()[0].is_modified);

  std::vector<Layout> layouts = {Layout::ChannelsLast({1, 2, 3, 4})};
  EXPECT_TRUE(InferLayout(MakeAttrs("relu"), &layouts)[0].IsChannelsLast());
}

TEST(Release2, RegistersAnOperator) {
  HostOperator op;
  op.name = "com.example.Scale";
  op.description = "Multiplies by gain.";
  op.inputs = {"x"};
  op.outputs = {"y"};
  op.layout = LayoutRule::kPlain;
  op.is_random = false;
  op.parse = [](const NodeAttrs& attrs) { return std::stof(attrs.dict.at("gain")); };
  op.infer_shape = [](const NodeAttrs&, const std::vector<TShape>& shapes) { return shapes; };
  op.infer_type = [](const NodeAttrs&, const std::vector<int>& types) { return types; };
  const HostOperator::Function scale = [](const NodeAttrs& attrs, const OpContext&, const auto& in,
                                          const auto& out) {
    const TBlob x = in[0].data(), y = out[0].data();
    for (size_t i = 0; i < x.Size(); ++i)
      y.dptr<float>()[i] = std::any_cast<float>(attrs.parsed) * x.dptr<float>()[i];
  };
  op.forward = op.backward = scale;
  RegisterOperator(op);

  const NDArray x = Holding({1, 2});
  const Arrays y = Invoke(MakeAttrs(op.name, {{"gain", "3"}}), OpContext(), {x});
  EXPECT_EQ(Contents(y[0]), (Floats{3, 6}));
  const NodeAttrs backward = MakeAttrs("_backward_" + op.name, {{"gain", "3"}});
  EXPECT_EQ(Contents(Invoke(backward, OpContext(), {Holding({1, 0}), y[0], x})[0]), (Floats{3, 0}));
}

}  // namespace
