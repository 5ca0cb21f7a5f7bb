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

/// matmul, which broadcasts: lhs, rhs -> y. It and dot take a DotParam too.
DNNL_OPS_API OperatorFunction DNNLMatMulForward;
/// dy, lhs, rhs -> dlhs, drhs.
DNNL_OPS_API OperatorFunction DNNLMatMulBackward;

/// dot: lhs, rhs -> y.
DNNL_OPS_API OperatorFunction DNNLDotForward;
/// dy, lhs, rhs -> dlhs, drhs.
DNNL_OPS_API OperatorFunction DNNLDotBackward;

}  // namespace dnnl_ops
