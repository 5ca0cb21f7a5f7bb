// Kernels of the norms whose statistics belong to channels: batch, group and instance norm.
// The inputs of a box are x and dy, and its terms are a centre, a slope, a shift and a gain.
#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/channel/box.h"

namespace dnnl_ops {

struct ChannelNormKernels {
  static constexpr const char* kName = "channel_norm";
  template <Isa>
  static const ChannelNormKernels& For();
  static const ChannelNormKernels& Float64();

  // With d = x - centre: the totals of d and d * d, and those of dy and dy * d.
  void (*sum_moments)(const ChannelBox& box);
  void (*sum_gradients)(const ChannelBox& box);
  // d * slope + shift, and that plus dy * gain.
  void (*normalise)(const ChannelBox& box);
  void (*gradient)(const ChannelBox& box);

  // inverses = 1 / sqrt(variances + eps) and slopes = gamma * inverses, for `count` channels.
  void (*slopes)(int64_t count, double eps, const void* variances, const void* gamma,
                 void* inverses, void* slopes);
};

}  // namespace dnnl_ops
