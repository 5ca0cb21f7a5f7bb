// Reductions over axes.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace reduce_enum {
enum ReduceKind { kSum, kMean, kProd, kMax, kMin, kNorm, kSumOfSquares, kLogSumExp };
}

struct DNNL_OPS_API ReduceParam {
  /// MakeAttrs sets it from the operator's name.
  int kind = reduce_enum::kSum;
  std::optional<TShape> axis;
  bool keepdims = false;
  bool exclude = false;
  /// For norm.
  int ord = 2;
  std::optional<int> out_dtype;
  bool allow_scalar = false;
};

/// sum, mean, prod, max, min, norm, sum_of_squares or logsumexp, whichever the attributes are for.
DNNL_OPS_API UnaryFunction DNNLReduceForward;
/// dy, x, y -> dx. For sum and mean: dy, [x] -> dx.
DNNL_OPS_API OperatorFunction DNNLReduceBackward;

struct DNNL_OPS_API ArgReduceParam {
  std::optional<int> axis;
  bool keepdims = false;
  std::optional<int> out_dtype;
  bool select_last_index = false;
  bool allow_scalar = false;
};

/// argmax.
DNNL_OPS_API UnaryFunction DNNLArgMaxForward;
/// argmin.
DNNL_OPS_API UnaryFunction DNNLArgMinForward;

}  // namespace dnnl_ops
