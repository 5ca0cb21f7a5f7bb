// The three passes of a convolution, in float32, float64 and the 16-bit types.
// A deconvolution is the same three with the roles of source and destination exchanged.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/conv/shape.h"
#include "kernels/epilogue.h"
#include "primitive/weights.h"

namespace dnnl_ops {

// Source and destination are dense and channels-last. Weights and their gradients are plain:
// (dst_channels, src_channels / groups, taps...). No size is 0, and no output overlaps an input.
struct ConvolutionDesc {
  ConvShape shape;
  int32_t dtype;
  MathMode math;
  // The source that is read is plain instead. Only where CanReadPlainSource says so.
  int32_t plain_source;
  // Weights::packs will be given, so packing costs a call nothing.
  int32_t keeps_packs;
};

// Whether it has one tap, one group and neither stride nor padding.
bool IsMatrixProduct(const ConvShape& shape);

// Whether each channel has a filter of its own.
bool IsDepthwise(const ConvShape& shape);

// Whether the gradients may multiply bfloat16 in pairs in vectors, and so gain from getting it.
bool PairsGradients(const ConvolutionDesc& desc);

// Whether the forward pass and the weight gradient take a plain source without a reorder.
bool CanReadPlainSource(const ConvShape& shape, int dtype);

// The type in which the weights are taken beside activations of `dtype`.
int ConvolutionWeightType(const ConvShape& shape, int dtype);

// A bias, which may be null, has one value of ComputeType(dtype) for each channel of the array that
// is written.
void RunConvolutionForward(const ConvolutionDesc& desc, const void* src, const Weights& weights,
                           const void* bias, void* dst, const Epilogue& epilogue = {});
void RunConvolutionBackwardData(const ConvolutionDesc& desc, const void* dst_grad,
                                const Weights& weights, const void* bias, void* src_grad,
                                const Epilogue& epilogue = {});
// Both gradients are of ComputeType(dtype). `bias_grad`, unless null, gets the sum of dst_grad over
// the batch and all pixels.
void RunConvolutionBackwardWeights(const ConvolutionDesc& desc, const void* src,
                                   const void* dst_grad, void* weights_grad, void* bias_grad);

}  // namespace dnnl_ops
