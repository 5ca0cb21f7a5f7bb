#pragma once

#include <cstdint>

namespace dnnl_ops {

// A part of a dense (outer, channels, inner) array, for kernels that have some numbers for each
// channel. Those are arrays of the type that the kernel computes in, and start at the box's first
// channel. No size is 0.
struct ChannelBox {
  static constexpr int kMostTerms = 4;

  int dtype;
  int64_t outer;
  int64_t channels;
  int64_t inner;
  // In elements. A channel_stride of 1 means that channels are adjacent, and inner is 1.
  int64_t outer_stride;
  int64_t channel_stride;

  const void* inputs[2] = {};
  void* output = nullptr;  // May be exactly one of the inputs.
  // Whether the output goes past the caches. It is then float32, in whole cache lines.
  bool stream = false;

  const void* terms[kMostTerms] = {};  // What a kernel reads for each channel.
  void* totals[2] = {};                // What a fold overwrites for each channel.
};

}  // namespace dnnl_ops
