// A bfloat16 correlation as one of half the input channels, each a pair (matmul/widen.h).
#pragma once

#include "kernels/conv/correlation.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {

inline Correlation InPairs(Correlation correlation) {
  correlation.in_per_group /= 2;
  return correlation;
}

// The plain weights of a correlation in pairs, from float32 ones that hold bfloat16 values.
const float* PairWeights(const Correlation& c, const float* weights, Scratch& scratch);

}  // namespace dnnl_ops::conv
