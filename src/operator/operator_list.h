// Every file under ops/ that defines operators. Name stands for its `OpList NameOperators()`.
#pragma once

// clang-format off
#define DNNL_OPS_FOR_EACH_FAMILY(X) \
  X(Activation) \
  X(BatchDot) \
  X(Concat) \
  X(Convolution) \
  X(FullyConnected) \
  X(LayerNorm) \
  X(Reshape) \
  X(Softmax) \
  X(SoftmaxOutput) \
  X(Sum) \
  X(Transpose)

// clang-format on
