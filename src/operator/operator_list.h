// Every file under ops/ that defines operators. Name stands for its `OpList NameOperators()`.
#pragma once

// clang-format off
#define DNNL_OPS_FOR_EACH_FAMILY(X) \
  X(Activation) \
  X(AdaptivePooling) \
  X(Attention) \
  X(BatchDot) \
  X(ChannelShuffle) \
  X(Binary) \
  X(Broadcast) \
  X(Cast) \
  X(ArgReduce) \
  X(BatchNorm) \
  X(Concat) \
  X(Convolution) \
  X(Dropout) \
  X(Fill) \
  X(Dot) \
  X(FullyConnected) \
  X(GatedMLP) \
  X(Gather) \
  X(InvertedResidual) \
  X(LayerNorm) \
  X(Pad) \
  X(Range) \
  X(Lrn) \
  X(Pooling) \
  X(Resampling) \
  X(Quantization) \
  X(MatMul) \
  X(GroupNorm) \
  X(Reduction) \
  X(Reshape) \
  X(Slice) \
  X(Rnn) \
  X(Softmax) \
  X(SoftmaxOutput) \
  X(Split) \
  X(Sum) \
  X(Tile) \
  X(Unary) \
  X(Where) \
  X(Transpose)

// clang-format on
