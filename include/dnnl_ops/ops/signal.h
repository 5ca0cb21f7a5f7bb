// Fourier transforms. The last axis of an array has size 1 for real numbers, or size 2 for the real
// and the imaginary part. Every type is computed in float64.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API DFTParam {
  int axis = -2;
  std::optional<dim_t> length;
  bool inverse = false;
  bool onesided = false;
};

/// dft: x -> y.
DNNL_OPS_API UnaryFunction DNNLDFTForward;

struct DNNL_OPS_API STFTParam {
  dim_t frame_step = 0;
  bool onesided = true;
};

/// stft: x, window -> y.
DNNL_OPS_API OperatorFunction DNNLSTFTForward;

}  // namespace dnnl_ops
