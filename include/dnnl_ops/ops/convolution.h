// Convolution and its transpose.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API ConvolutionParam {
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  int num_filter = 0;
  int num_group = 1;
  bool no_bias = false;
  std::optional<int> layout;
  /// Empty means the same as `pad`.
  TShape pad_end;
  int auto_pad = kNoAutoPad;
};

/// Convolution: x, weight, [bias] -> y.
DNNL_OPS_API OperatorFunction DNNLConvolutionForward;
/// dy, x, weight, [bias] -> dx, dweight, [dbias].
DNNL_OPS_API OperatorFunction DNNLConvolutionBackward;

struct DNNL_OPS_API DeconvolutionParam {
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  TShape adj;
  TShape target_shape;
  int num_filter = 0;
  int num_group = 1;
  bool no_bias = true;
  std::optional<int> layout;
  /// Empty means the same as `pad`.
  TShape pad_end;
  int auto_pad = kNoAutoPad;
};

/// Deconvolution: x, weight, [bias] -> y.
DNNL_OPS_API OperatorFunction DNNLDeconvolutionForward;
/// dy, x, weight, [bias] -> dx, dweight, [dbias].
DNNL_OPS_API OperatorFunction DNNLDeconvolutionBackward;

}  // namespace dnnl_ops
