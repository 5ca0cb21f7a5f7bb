// The three passes in float64, as plain loops: they are there to check gradients with.
#pragma once

#include "kernels/conv/correlation.h"

namespace dnnl_ops::conv {

void CorrelateFloat64(const Correlation& c, const double* in, const double* weights,
                      const double* bias, double* out, const Epilogue& epilogue);
// `c` is the forward pass.
void WeightGradientFloat64(const Correlation& c, const double* src, const double* dst_grad,
                           double* weights_grad, double* bias_grad);

}  // namespace dnnl_ops::conv
