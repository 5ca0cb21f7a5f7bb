#include "network.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace train {
namespace {

using dnnl_ops::Graph;
using dnnl_ops::MakeAttrs;
using dnnl_ops::NDArray;
using dnnl_ops::NodeAttrs;
using dnnl_ops::TShape;
using Value = Graph::Value;

// Adds layers to a graph, each on the output of the one before.
struct Builder {
  Value AddParameter(const TShape& parameter_shape, float deviation) {
    std::normal_distribution<float> normal;
    const dnnl_ops::WriteAccess access = parameters.emplace_back(parameter_shape).Write();
    std::generate_n(access.data<float>(), parameter_shape.Size(),
                    [&] { return deviation * normal(random); });
    const std::string name = "parameter" + std::to_string(parameter_values.size());
    return parameter_values.emplace_back(graph.AddInput(name, parameter_shape));
  }

  // The weights start with variance gain / inputs. A gain of 2 keeps the signal's size past a relu.
  void AddWeighted(const NodeAttrs& attrs, float gain) {
    std::vector<TShape> shapes = {shape, TShape::Unknown(), TShape::Unknown()};
    shape = dnnl_ops::InferShape(attrs, &shapes)[0];
    const auto inputs = static_cast<float>(shapes[1].ProdShape(1, shapes[1].ndim()));
    x = graph.AddNode(attrs, {x, AddParameter(shapes[1], std::sqrt(gain / inputs)),
                              AddParameter(shapes[2], 0)})[0];
  }

  void AddConvolution(int filters, int kernel, int stride, float gain) {
    const auto pair = [](int size) {
      return "(" + std::to_string(size) + "," + std::to_string(size) + ")";
    };
    AddWeighted(MakeAttrs("Convolution", {{"num_filter", std::to_string(filters)},
                                          {"kernel", pair(kernel)},
                                          {"stride", pair(stride)},
                                          {"pad", pair(kernel / 2)}}),
                gain);
  }

  void AddRelu() { x = graph.AddNode(MakeAttrs("Activation", {{"act_type", "relu"}}), {x})[0]; }

  // x + convolution(relu(convolution(x))). The second convolution starts at zero, so the block
  // starts as the identity, and trains well without batch normalisation.
  void AddResidual(int channels) {
    const Value shortcut = x;
    AddConvolution(channels, 3, 1, 2);
    AddRelu();
    AddConvolution(channels, 3, 1, 0);
    x = graph.AddNode(MakeAttrs("elemwise_add"), {x, shortcut})[0];
  }

  std::mt19937& random;
  // That of `x`, for one image.
  TShape shape;
  Graph graph = {};
  Value x = graph.AddInput("images");
  std::vector<NDArray> parameters = {};
  std::vector<Value> parameter_values = {};
};

}  // namespace

Network MakeNetwork(int64_t height, int64_t width, int classes, std::mt19937& random) {
  Builder builder{random, {1, 1, height, width}};
  // Each stage halves the image.
  for (const auto& [channels, kernel] : {std::pair(32, 5), std::pair(64, 3)}) {
    builder.AddConvolution(channels, kernel, 2, 2);
    builder.AddRelu();
    builder.AddResidual(channels);
    builder.AddRelu();
  }
  builder.AddWeighted(MakeAttrs("FullyConnected", {{"num_hidden", std::to_string(classes)}}), 0.1F);

  Network network{builder.parameters, builder.graph, builder.graph};
  network.scoring.AddOutput("scores", builder.x);
  Graph& training = network.training;
  const Value loss = training.AddNode(MakeAttrs("softmax_cross_entropy"),
                                      {builder.x, training.AddInput("labels")})[0];
  for (const Value gradient : training.AddGradients({loss}, builder.parameter_values))
    training.AddOutput("gradient" + std::to_string(training.outputs().size()), gradient);
  training.AddOutput("loss", loss);
  return network;
}

}  // namespace train
