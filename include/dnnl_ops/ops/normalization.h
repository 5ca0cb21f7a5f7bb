// Normalization layers.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API LayerNormParam {
  int axis = -1;
  float eps = 1e-5f;
  bool output_mean_var = false;
};

/// LayerNorm: x, gamma, beta -> y, mean, std, where std is sqrt(variance + eps).
DNNL_OPS_API OperatorFunction DNNLLayerNormForward;
/// dy, x, gamma, mean, std, [beta] -> dx, dgamma, dbeta.
DNNL_OPS_API OperatorFunction DNNLLayerNormBackward;

}  // namespace dnnl_ops
