#pragma once

#include <vector>

#include "network.h"

namespace train {

// The Adam optimiser, with decoupled weight decay.
class Adam {
 public:
  explicit Adam(const std::vector<Parameter>& parameters);

  void Step(float learning_rate);

 private:
  struct State {
    Parameter parameter;
    // Running means of the gradient and of its square.
    std::vector<float> mean;
    std::vector<float> square;
  };
  std::vector<State> states_;
  float steps_ = 0;
};

}  // namespace train
