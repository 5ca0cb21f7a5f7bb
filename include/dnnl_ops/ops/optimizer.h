// Optimizer steps, which go through Invoke. Each gives the new weight as its output, which may be
// the weight itself, and changes its states in place, whatever OpContext::is_train says.
//
//   sgd_update:      weight, grad -> weight
//   sgd_mom_update:  weight, grad, mom -> weight
//   adam_update:     weight, grad, mean, var -> weight
//   _adamw_update:   weight, grad, mean, var, rescale_grad -> weight
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

/// Each operator has only the attributes that concern it. No kernel is planned for their values, so
/// a schedule may set them in NodeAttrs::parsed before each call.
struct DNNL_OPS_API OptimizerParam {
  float lr = 0;
  float wd = 0;
  float rescale_grad = 1;
  float clip_gradient = -1;
  float momentum = 0;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float eta = 1;
  bool lazy_update = true;
};

}  // namespace dnnl_ops
