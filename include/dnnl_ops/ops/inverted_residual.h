// The block of MobileNetV2 and its successors as one operator, without a gradient.
#pragma once

#include "dnnl_ops/ops/fused.h"

namespace dnnl_ops {

/// The activation follows the first two of the three convolutions, and the sum joins the last.
struct DNNL_OPS_API FusedInvertedResidualParam : FusionParam {
  /// Of the depthwise convolution, as in ConvolutionParam.
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  TShape pad_end;
  int num_expanded = 0;
  int num_filter = 0;
};

/// FusedInvertedResidual: x, the weight and the bias of each convolution, [sum] -> y.
DNNL_OPS_API OperatorFunction DNNLFusedInvertedResidualForward;

}  // namespace dnnl_ops
