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

  bool IsPointwise() const { return taps == 1 && stride == 1 && pad == 0 && src == dst; }
  // At stride 1, the same pairs of positions with the two sides exchanged and the taps reversed.
  ConvAxis Mirrored() const { return {dst, src, taps, 1, dilation, (taps - 1) * dilation - pad}; }
};

struct ConvShape {
  int64_t batch = 1;
  int64_t groups = 1;
  // Of all groups together.
  int64_t src_channels = 1;
  int64_t dst_channels = 1;
  // Depth, height and width. A convolution of lower rank leaves the first ones as they are.
  ConvAxis axes[3];

  bool HasStride() const { return axes[0].stride > 1 || axes[1].stride > 1 || axes[2].stride > 1; }
  bool IsPointwise() const {
    return axes[0].IsPointwise() && axes[1].IsPointwise() && axes[2].IsPointwise();
  }
  int64_t Taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  // Of one image.
  int64_t SrcPixels() const { return axes[0].src * axes[1].src * axes[2].src; }
  int64_t DstPixels() const { return axes[0].dst * axes[1].dst * axes[2].dst; }
  int64_t SrcPerGroup() const { return src_channels / groups; }
  int64_t DstPerGroup() const { return dst_channels / groups; }
};

}  // namespace dnnl_ops
