// Activation functions.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace activation {
enum ActivationOpType { kReLU, kSigmoid, kLogSigmoid, kMish, kTanh, kSoftReLU, kSoftSign };
}

struct DNNL_OPS_API ActivationParam {
  int act_type = activation::kReLU;
};

/// Activation.
DNNL_OPS_API UnaryFunction DNNLActivationForward;
/// dy, y, x -> dx. For relu: dy, y -> dx.
DNNL_OPS_API OperatorFunction DNNLActivationBackward;

namespace leakyrelu {
enum LeakyReLUOpType { kLeakyReLU, kPReLU, kRReLU, kELU, kSELU, kGELU, kGELU_TANH };
}

struct DNNL_OPS_API LeakyReLUParam {
  int act_type = leakyrelu::kLeakyReLU;
  double slope = 0.25;
  float lower_bound = 0.125f;
  float upper_bound = 0.334f;
};

/// LeakyReLU. prelu and rrelu have a second array, and go through Invoke.
DNNL_OPS_API UnaryFunction DNNLLeakyReluForward;
/// dy, x -> dx.
DNNL_OPS_API OperatorFunction DNNLLeakyReluBackward;

}  // namespace dnnl_ops
