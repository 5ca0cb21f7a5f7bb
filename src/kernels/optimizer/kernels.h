#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

enum class UpdateRule { kSgd, kMomentum, kAdam, kAdamW };

// One step of an optimizer on dense arrays of one type.
struct UpdateStep {
  UpdateRule rule;
  double lr;
  double wd;
  double rescale;
  // The bound of the gradient's magnitude, which may be infinite.
  double clip;
  // The decay of the first state, be that a momentum or a mean, and that of the second.
  double beta1;
  double beta2;
  double epsilon;
  double eta;

  const void* weight;
  const void* grad;
  // As many as the rule has. They are changed in place.
  void* states[2];
  // It may be exactly the weight or the gradient.
  void* output;
};

struct OptimizerKernels {
  static constexpr const char* kName = "optimizer";
  template <Isa>
  static const OptimizerKernels& For();
  static const OptimizerKernels& Float64();

  // For the elements from `begin` to `end`.
  void (*update)(const UpdateStep& step, int64_t begin, int64_t end);
};

}  // namespace dnnl_ops
