// Layer normalisation along the rows of dense float32 or float64 arrays. gamma, beta and their
// gradients have shape.axis elements; mean and std_dev = sqrt(variance + eps) are (outer, inner).
// Outputs are overwritten and any may be null. y and dx may be exactly an input of their size.
#pragma once

#include "kernels/axis_shape.h"

namespace dnnl_ops {

void RunLayerNorm(int dtype, const AxisShape& shape, double eps, const void* x, const void* gamma,
                  const void* beta, void* y, void* mean, void* std_dev);

void RunLayerNormBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                          const void* gamma, const void* mean, const void* std_dev, void* dx,
                          void* dgamma, void* dbeta);

}  // namespace dnnl_ops
