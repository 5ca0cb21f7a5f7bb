// Every registered operator. Each is defined in the file of its family, under ops/.
#pragma once

#include "operator/op.h"

// clang-format off
#define DNNL_OPS_FOR_EACH_OPERATOR(X)                       \
  X(kActivationOp)      X(kActivationBackwardOp)            \
  X(kAddNOp)            X(kAddNBackwardOp)                  \
  X(kBatchDotOp)        X(kBatchDotBackwardOp)              \
  X(kConcatOp)          X(kConcatBackwardOp)                \
  X(kConvolutionOp)     X(kConvolutionBackwardOp)           \
  X(kCopyOp)            X(kCopyBackwardOp)                  \
  X(kDeconvolutionOp)   X(kDeconvolutionBackwardOp)         \
  X(kElemwiseAddOp)     X(kElemwiseAddBackwardOp)           \
  X(kExpandDimsOp)                                          \
  X(kFlattenOp)                                             \
  X(kFullyConnectedOp)  X(kFullyConnectedBackwardOp)        \
  X(kLayerNormOp)       X(kLayerNormBackwardOp)             \
  X(kLeakyReluOp)       X(kLeakyReluBackwardOp)             \
  X(kLogSoftmaxOp)      X(kLogSoftmaxBackwardOp)            \
  X(kReshapeOp)         X(kReshapeBackwardOp)               \
  X(kSoftmaxOp)         X(kSoftmaxBackwardOp)               \
  X(kSoftmaxOutputOp)   X(kSoftmaxOutputBackwardOp)         \
  X(kTransposeOp)       X(kTransposeBackwardOp)
// clang-format on

namespace dnnl_ops {

#define DNNL_OPS_DECLARE_OPERATOR(op) extern const Op op;
DNNL_OPS_FOR_EACH_OPERATOR(DNNL_OPS_DECLARE_OPERATOR)
#undef DNNL_OPS_DECLARE_OPERATOR

}  // namespace dnnl_ops
