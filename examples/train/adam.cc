#include "adam.h"

#include <cmath>

namespace train {
namespace {

constexpr float kMeanDecay = 0.9f;
constexpr float kSquareDecay = 0.99f;
constexpr float kWeightDecay = 0.05f;
constexpr float kEpsilon = 1e-8f;
// Added to each gradient, so that the means of a dead unit never decay to subnormal numbers, which
// many CPUs take a hundred times as long over.
constexpr float kFloor = 1e-15f;

}  // namespace

Adam::Adam(const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) {
    const std::vector<float> zeros(parameter.value.shape().Size());
    states_.push_back({parameter, zeros, zeros});
  }
}

void Adam::Step(float learning_rate) {
  ++steps_;
  // The means start at zero, and this undoes their lag.
  const float step_size = learning_rate * std::sqrt(1 - std::pow(kSquareDecay, steps_)) /
                          (1 - std::pow(kMeanDecay, steps_));
  const float shrink = 1 - learning_rate * kWeightDecay;
  for (State& state : states_) {
    // Releasing a Write() tells the library that its packed copies of these weights are stale.
    const dnnl_ops::WriteAccess value_access = state.parameter.value.Write();
    const dnnl_ops::ReadAccess gradient_access = state.parameter.gradient.Read();
    float* values = value_access.data<float>();
    const float* gradients = gradient_access.data<float>();
    for (size_t index = 0; index < state.mean.size(); ++index) {
      const float gradient = gradients[index] + kFloor;
      float& mean = state.mean[index];
      float& square = state.square[index];
      mean += (1 - kMeanDecay) * (gradient - mean);
      square += (1 - kSquareDecay) * (gradient * gradient - square);
      values[index] = shrink * values[index] - step_size * mean / (std::sqrt(square) + kEpsilon);
    }
  }
}

}  // namespace train
