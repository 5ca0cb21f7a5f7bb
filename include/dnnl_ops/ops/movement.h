// Operators that copy, join, rearrange or add whole arrays.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API ElementWiseSumParam {
  int num_args = 2;
};

/// add_n and elemwise_add: arrays of one shape -> their sum.
DNNL_OPS_API OperatorFunction DNNLSumForward;
/// out = a + b, in any mix of layouts. `out` keeps its layout, and may be `a` or `b`.
DNNL_OPS_API void DNNLSum(const Memory& a, const Memory& b, const Memory& out);
/// _copy. The output keeps its layout. Reads no attributes.
DNNL_OPS_API UnaryFunction DNNLCopy;

struct DNNL_OPS_API ConcatParam {
  int num_args = 0;
  int dim = 1;
};

/// Concat: x0, x1, ... -> y.
DNNL_OPS_API OperatorFunction DNNLConcatForward;
/// dy, [x0, x1, ...] -> dx0, dx1, ...
DNNL_OPS_API OperatorFunction DNNLConcatBackward;

struct DNNL_OPS_API TransposeParam {
  TShape axes;
};

/// transpose.
DNNL_OPS_API UnaryFunction DNNLTransposeForward;

struct DNNL_OPS_API ReshapeParam {
  TShape shape;
  bool reverse = false;
  TShape target_shape;
  bool keep_highest = false;
};

struct DNNL_OPS_API ExpandDimParam {
  int axis = 0;
};

/// Reshape, Flatten and expand_dims: copies in plain order. Reads no attributes.
DNNL_OPS_API UnaryFunction DNNLReshapeForward;

}  // namespace dnnl_ops
