// Normalization layers.
//
// With no_gamma, no_beta or no_moving_stats, those arrays and their gradients drop out of the lists
// below. Beside 16-bit data, each parameter and statistic is float32 or has the data's type.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API BatchNormParam {
  double eps = 1e-3;
  double momentum = 0.9;
  bool fix_gamma = true;
  bool use_global_stats = false;
  bool output_mean_var = false;
  int axis = 1;
  bool cudnn_off = false;
  std::optional<float> min_calib_range;
  std::optional<float> max_calib_range;
  bool update_in_forward = false;
  bool unbiased_moving_var = false;
  bool no_gamma = false;
  bool no_beta = false;
  bool no_moving_stats = false;
};

/// BatchNorm: x, gamma, beta, moving_mean, moving_var -> y, mean, var, where var holds
/// 1 / sqrt(variance + eps).
DNNL_OPS_API OperatorFunction DNNLBatchNormForward;
/// dy, mean, var, x, gamma, beta, moving_mean, moving_var -> dx, dgamma, dbeta. In training it
/// updates the moving statistics, unless update_in_forward is set.
DNNL_OPS_API OperatorFunction DNNLBatchNormBackward;

struct DNNL_OPS_API GroupNormParam {
  int num_groups = 1;
  double eps = 1e-5;
  bool output_mean_var = false;
  bool save_inverse = false;
  bool no_gamma = false;
  bool no_beta = false;
};

/// GroupNorm: x, gamma, beta -> y, mean, std, where std is sqrt(variance + eps).
DNNL_OPS_API OperatorFunction DNNLGroupNormForward;
/// dy, x, gamma, mean, std, [beta] -> dx, dgamma, dbeta.
DNNL_OPS_API OperatorFunction DNNLGroupNormBackward;

struct DNNL_OPS_API InstanceNormParam {
  double eps = 1e-3;
  bool no_gamma = false;
  bool no_beta = false;
};

/// InstanceNorm: x, gamma, beta -> y, mean, var, where var is the variance itself.
DNNL_OPS_API OperatorFunction DNNLInstanceNormForward;
/// dy, mean, var, x, gamma, [beta] -> dx, dgamma, dbeta.
DNNL_OPS_API OperatorFunction DNNLInstanceNormBackward;

struct DNNL_OPS_API LayerNormParam {
  int axis = -1;
  double eps = 1e-5;
  bool output_mean_var = false;
  bool trailing_axes = false;
  bool save_inverse = false;
  bool float32_stats = false;
  bool no_gamma = false;
  bool no_beta = false;
};

/// LayerNorm: x, gamma, beta -> y, mean, std, where std is sqrt(variance + eps).
DNNL_OPS_API OperatorFunction DNNLLayerNormForward;
/// dy, x, gamma, mean, std, [beta] -> dx, dgamma, dbeta.
DNNL_OPS_API OperatorFunction DNNLLayerNormBackward;

struct DNNL_OPS_API RMSNormParam {
  int axis = -1;
  double eps = 1e-5;
  bool trailing_axes = false;
  bool save_inverse = false;
  bool float32_stats = false;
  bool no_gamma = false;
};

/// RMSNorm: x, gamma -> y, rms, where rms is sqrt(average of x^2 + eps).
DNNL_OPS_API OperatorFunction DNNLRMSNormForward;
/// dy, x, gamma, rms -> dx, dgamma.
DNNL_OPS_API OperatorFunction DNNLRMSNormBackward;

}  // namespace dnnl_ops
