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
  // From x to y.
  void (*prelu)(const RowBlock& block, const void* slopes);
  // From dy and x to dx. It adds to dslopes. Either may be null.
  void (*prelu_backward)(const RowBlock& block, const void* slopes, void* dslopes);
};

}  // namespace dnnl_ops
