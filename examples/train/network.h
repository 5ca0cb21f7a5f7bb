// A small residual network, as a graph with its loss and its gradients.
#pragma once

#include <dnnl_ops/dnnl_ops.h>

#include <random>
#include <vector>

namespace train {

// The parameters are inputs of the graphs, since they change from step to step.
struct Network {
  std::vector<dnnl_ops::NDArray> parameters;
  // From images (batch, 1, height, width) and the parameters to scores (batch, classes).
  dnnl_ops::Graph scoring;
  // From the same and the labels to each parameter's gradient, and then the batch's summed loss.
  dnnl_ops::Graph training;
};

Network MakeNetwork(int64_t height, int64_t width, int classes, std::mt19937& random);

}  // namespace train
