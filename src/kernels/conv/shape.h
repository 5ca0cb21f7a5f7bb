#pragma once

#include <cstdint>

namespace dnnl_ops {

// One spatial axis: destination o and tap t meet at source o * stride + t * dilation - pad.
// Source positions outside [0, src) count as zero, so padding at the high end is implied by `dst`.
struct ConvAxis {
  int64_t src = 1;
  int64_t dst = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
};

struct ConvShape {
  int64_t batch = 1;
  int64_t groups = 1;
  // Of all groups together.
  int64_t src_channels = 1;
  int64_t dst_channels = 1;
  // Depth, height and width. A convolution of lower rank leaves the first ones as they are.
  ConvAxis axes[3];
};

}  // namespace dnnl_ops
