// A small residual network, in which every layer is a DNNL* call.
#pragma once

#include <dnnl_ops/dnnl_ops.h>

#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace train {

struct Parameter {
  dnnl_ops::NDArray value;
  dnnl_ops::NDArray gradient;
};

class Layer;

class Network {
 public:
  Network(int64_t height, int64_t width, int classes, std::mt19937& random);
  ~Network();

  // From images (batch, 1, height, width) to probabilities (batch, classes).
  dnnl_ops::NDArray Forward(const dnnl_ops::NDArray& images, bool is_train);
  // Sets the parameters' gradients, from that of the latest Forward's scores before the softmax.
  void Backward(const dnnl_ops::NDArray& score_gradient);

  const std::vector<Parameter>& parameters() const { return parameters_; }
  // The kernels that have run so far.
  const std::set<std::string>& kernels() const { return kernels_; }

 private:
  std::vector<Parameter> parameters_;
  std::set<std::string> kernels_;
  std::vector<std::unique_ptr<Layer>> layers_;
  dnnl_ops::NodeAttrs softmax_ = dnnl_ops::MakeAttrs("softmax");
};

}  // namespace train
