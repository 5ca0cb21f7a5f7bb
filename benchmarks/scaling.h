// How a convolution's time and memory grow with the batch.
#pragma once

#include <vector>

#include "problem.h"

namespace dnnl_ops::bench {

constexpr dim_t kScalingFactor = 10;

struct Scaling {
  Case layer;
  Pass pass = Pass::kForward;
  int threads = 1;
  // At the case's batch, and at kScalingFactor times that.
  double seconds[2] = {};
  // The peak of resident memory beyond the caller's arrays: scratch, packed weights and code.
  double extra_bytes[2] = {};
};

// Measures in child processes. Call it before this process has run any operator, or they would
// inherit scratch memory.
void MeasureMemory(Scaling& scaling);
void MeasureTime(Scaling& scaling, double seconds);

}  // namespace dnnl_ops::bench
