// A user's program for release 2.0: the gradients of a graph, and a call site of MXNet's.
#include <dnnl_ops/mxnet_compat.h>
#include <gtest/gtest.h>

namespace {

using dnnl_ops::CompiledGraph;
using dnnl_ops::Graph;
using dnnl_ops::MakeAttrs;
using dnnl_ops::NDArray;

float First(const NDArray& array) { return *array.Read().data<float>(); }

TEST(Release2_0, Gradients) {
  float three = 3;
  const NDArray input = NDArray::Wrap(&three, dnnl_ops::TShape{1});
  Graph graph;
  const Graph::Value x = graph.AddInput("x");
  const Graph::Value constant = graph.AddNode(MakeAttrs("BlockGrad"), {x})[0];
  const Graph::Value y = graph.AddNode(MakeAttrs("broadcast_mul"), {x, constant})[0];
  graph.AddOutput("y", y);

  const dnnl_ops::GradientGraphs passes = graph.Differentiate({"y"}, {"x"});
  std::vector<NDArray> arrays = CompiledGraph(passes.forward).Run({input});
  arrays.insert(arrays.begin(), input);
  std::vector<NDArray> arguments{input};
  for (const size_t position : passes.saved) arguments.push_back(arrays[position]);
  EXPECT_EQ(First(CompiledGraph(passes.backward).Run(arguments)[0]), 9);

  graph.AddOutput("dx", graph.AddGradients({y}, {x})[0]);
  EXPECT_EQ(First(CompiledGraph(graph).Run({input})[1]), 3);
}

TEST(Release2_0, MXNetPoolingCallSite) {
  using namespace mxnet;
  float pixels[] = {1, 5, 3};
  const NDArray x = NDArray::Wrap(pixels, TShape{1, 1, 3});
  const NDArray y(TShape{1, 1, 1});
  op::PoolingParam param;
  param.kernel = TShape{3};
  ASSERT_TRUE(x.storage_type() == kDefaultStorage && op::SupportDNNLPooling(param, x));
  op::DNNLPoolingCompute(OpContext(), param, x, kWriteTo, y, nullptr);
  EXPECT_EQ(First(y), 5);
}

}  // namespace
