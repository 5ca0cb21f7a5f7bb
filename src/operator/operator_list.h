// Every file that defines operators. Name stands for its `OpList NameOperators()`.
#pragma once

#include "operator/op.h"

// clang-format off
#define DNNL_OPS_FOR_EACH_FAMILY(X) \
  X(Activation) \
  X(AdaptivePooling) \
  X(ArgReduce) \
  X(Attention) \
  X(BatchDot) \
  X(BatchNorm) \
  X(BilinearSampler) \
  X(Binary) \
  X(BlockEmbedding) \
  X(BlockQuantized) \
  X(Broadcast) \
  X(Cast) \
  X(ChannelShuffle) \
  X(Col2Im) \
  X(Concat) \
  X(Convolution) \
  X(Crop) \
  X(CrossEntropy) \
  X(DeformableConvolution) \
  X(Determinant) \
  X(Dot) \
  X(Dropout) \
  X(Fill) \
  X(Fourier) \
  X(FullyConnected) \
  X(GatedMLP) \
  X(Gather) \
  X(GroupedMatMul) \
  X(GroupNorm) \
  X(InvertedResidual) \
  X(L2Normalization) \
  X(LayerNorm) \
  X(LinearAttention) \
  X(Lrn) \
  X(MatMul) \
  X(NonZero) \
  X(OneHot) \
  X(Optimizer) \
  X(PackBits) \
  X(Pad) \
  X(Pooling) \
  X(Quantization) \
  X(Random) \
  X(Range) \
  X(Reduction) \
  X(Repeat) \
  X(Resampling) \
  X(Reshape) \
  X(Rnn) \
  X(Roi) \
  X(Roll) \
  X(RotaryEmbedding) \
  X(GroupQueryAttention) \
  X(Scan) \
  X(Scatter) \
  X(Slice) \
  X(Softmax) \
  X(SoftmaxOutput) \
  X(Sort) \
  X(Split) \
  X(Sum) \
  X(Suppression) \
  X(Tile) \
  X(Transpose) \
  X(Unary) \
  X(Unique) \
  X(Where)
// clang-format on

namespace dnnl_ops {

#define DNNL_OPS_DECLARE_FAMILY(name) OpList name##Operators();
DNNL_OPS_FOR_EACH_FAMILY(DNNL_OPS_DECLARE_FAMILY)
#undef DNNL_OPS_DECLARE_FAMILY

}  // namespace dnnl_ops
