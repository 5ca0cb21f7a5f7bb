// A pointwise, a depthwise and a pointwise convolution in a row, in float32 and float64.
#pragma once

#include "primitive/conv/convolution.h"

namespace dnnl_ops {

enum BlockLayer { kExpandLayer, kDepthwiseLayer, kProjectLayer, kBlockLayers };

struct InvertedResidualDesc {
  ConvShape depthwise;
  int64_t src_channels;
  int64_t dst_channels;
  int64_t dtype;
};

// Arrays are as for ConvolutionDesc.
struct InvertedResidualArgs {
  const void* src;
  Weights weights[kBlockLayers];
  const void* biases[kBlockLayers];
  // Follows the first two layers. May be null.
  const Activation* activation;
  // Joins the last. May be null.
  const void* sum;
  void* dst;
};

void RunInvertedResidual(const InvertedResidualDesc& desc, const InvertedResidualArgs& args);

}  // namespace dnnl_ops
