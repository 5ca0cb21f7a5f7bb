// Linear algebra beyond the plain products of matmul.h.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

/// _linalg_det: matrices -> determinants.
DNNL_OPS_API UnaryFunction DNNLDetForward;

struct DNNL_OPS_API GroupedMatMulParam {
  bool transpose_b = false;
  bool no_bias = true;
};

/// grouped_matmul: x, weight, indices, [bias] -> y.
DNNL_OPS_API OperatorFunction DNNLGroupedMatMulForward;

}  // namespace dnnl_ops
