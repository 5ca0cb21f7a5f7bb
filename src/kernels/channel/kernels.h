// Kernels with a number per channel, which is a position on the block's axis.
#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/rows/block.h"

namespace dnnl_ops {

struct ChannelKernels {
  static constexpr const char* kName = "channelwise";
  template <Isa>
  static const ChannelKernels& For();
  static const ChannelKernels& Float64();

  // Adds the input to `sums`.
  void (*sum)(const RowBlock& block, void* sums);
  // From dy and x to dx, which may be null. It adds to dslopes.
  void (*prelu_backward)(const RowBlock& block, const void* slopes, void* dslopes);
};

}  // namespace dnnl_ops
