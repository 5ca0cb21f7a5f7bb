// Matrix products.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API FullyConnectedParam {
  int num_hidden = 0;
  bool no_bias = false;
  bool flatten = true;
};

/// FullyConnected: x, weight, [bias] -> y.
DNNL_OPS_API OperatorFunction DNNLFCForward;
/// dy, x, weight -> dx, dweight, [dbias].
DNNL_OPS_API OperatorFunction DNNLFCBackward;

struct DNNL_OPS_API DotParam {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// batch_dot: lhs, rhs -> y.
DNNL_OPS_API OperatorFunction DNNLBatchDotForward;

}  // namespace dnnl_ops
