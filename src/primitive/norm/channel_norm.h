// Batch, group and instance normalisation of dense floating arrays. The parameters and statistics
// have ComputeType(dtype). Outputs are overwritten and any may be null. y and dx may be exactly an
// input of their size.
#pragma once

#include "kernels/axis_shape.h"

namespace dnnl_ops {

// Each sample is (outer, channels, inner), and in it each `group` adjacent channels share a mean
// and a variance. Statistics are (samples, channels / group), and parameters have one per channel.
struct ChannelNorm {
  int dtype;
  int64_t samples;
  AxisShape shape;
  int64_t group;
  double eps;
  const void* gamma;
  const void* beta;  // The backward pass does not read it.
};

// `inverse` is 1 / sqrt(variance + eps).
void RunChannelNorm(const ChannelNorm& norm, const void* x, void* y, void* mean, void* variance,
                    void* inverse);

// For one sample whose statistics are given, each channel its own. It may be empty.
void RunFixedChannelNorm(const ChannelNorm& norm, const void* x, const void* mean,
                         const void* variance, void* y, void* inverse);

// Fixed statistics do not depend on x.
void RunChannelNormBackward(const ChannelNorm& norm, bool fixed, const void* dy, const void* x,
                            const void* mean, const void* inverse, void* dx, void* dgamma,
                            void* dbeta);

}  // namespace dnnl_ops
