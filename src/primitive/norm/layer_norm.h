// Layer and RMS normalisation along the rows of dense floating arrays. gamma, beta and their
// gradients have shape.axis elements, and mean and spread are (outer, inner); all these have
// ComputeType(dtype). Outputs are overwritten and any may be null. y and dx may be exactly an input
// of their size.
#pragma once

#include "kernels/axis_shape.h"
#include "kernels/norm/layer_norm.h"

namespace dnnl_ops {

void RunLayerNorm(int dtype, const AxisShape& shape, const RowNorm& norm, const void* x, void* y,
                  void* mean, void* spread);

void RunLayerNormBackward(int dtype, const AxisShape& shape, const RowNorm& norm, const void* dy,
                          const void* x, const void* mean, const void* spread, void* dx,
                          void* dgamma, void* dbeta);

}  // namespace dnnl_ops
