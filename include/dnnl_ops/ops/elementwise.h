// Operators that compute each element by itself. Each function serves a group of operators, and
// takes the one that MakeAttrs was given. DescribeOperator tells what each computes.
//
// Shapes broadcast as in NumPy. Types promote as in PyTorch: bool, then the integers, then the
// floats, and within one of these to the least type that holds both. An operand of rank 0 counts
// only if it is of a higher class; InferType, which sees no shapes, counts it always. An output may
// also have the type of an operand of the result's class, as a call in place needs.
//
// Integers wrap. Floats of 16 and 8 bits are computed in float32 and rounded once. The gradient of
// an operand is summed over the axes along which it was broadcast, and is zero for an integer one.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

/// Each operator has only the attributes that concern it.
struct DNNL_OPS_API BinaryParam {
  double alpha = 1;
  double scalar = 1;
  bool is_int = true;
  bool bool_output = false;
  bool split_ties = false;
  bool truncated = false;
  bool zero_divisor_gives_nan = false;
};

/// broadcast_add, elemwise_mul, _plus_scalar and their kin: lhs, rhs -> y, or x -> y with a scalar.
DNNL_OPS_API OperatorFunction DNNLBinaryForward;
/// dy, lhs, rhs -> dlhs, drhs, or dy, x -> dx. Where the gradients do not depend on the operands,
/// dy alone will do.
DNNL_OPS_API OperatorFunction DNNLBinaryBackward;

struct DNNL_OPS_API WhereParam {
  bool vector_selects_rows = true;
};

/// where: condition, x, y -> output.
DNNL_OPS_API OperatorFunction DNNLWhereForward;
/// dy, condition, x, y -> dx, dy. The last two inputs may be left out.
DNNL_OPS_API OperatorFunction DNNLWhereBackward;

/// Each operator has only the attributes that concern it.
struct DNNL_OPS_API UnaryParam {
  std::optional<double> a_min;
  std::optional<double> a_max;
  bool gradient_at_bounds = true;
  double alpha = 0.2;
  double beta = 0.5;
  double threshold = 0;
  double value = 0;
  /// 0 for "none" and 1 for "tanh".
  int approximate = 0;
  bool ties_to_even = false;
  bool bool_output = false;
};

/// clip, silu, exp, floor and their kin.
DNNL_OPS_API UnaryFunction DNNLUnaryForward;
/// dy, x -> dx. For relu, sigmoid, tanh, sqrt, exp and tan: dy, y -> dx.
DNNL_OPS_API OperatorFunction DNNLUnaryBackward;

struct DNNL_OPS_API FillParam {
  std::optional<TShape> shape;
  std::optional<int> dtype;
  /// The attribute of full_like is fill_value.
  double value = 0;
};

/// _zeros, _ones and _full: nothing -> y. zeros_like, ones_like and full_like: x -> y.
DNNL_OPS_API OperatorFunction DNNLFillForward;

struct DNNL_OPS_API CastParam {
  int dtype = kFloat32;
  bool saturate = false;
};

/// Cast, amp_cast and bitcast.
DNNL_OPS_API UnaryFunction DNNLCastForward;
/// dy, x -> dx. x may be left out.
DNNL_OPS_API OperatorFunction DNNLCastBackward;

struct DNNL_OPS_API BroadcastToParam {
  TShape shape;
  bool allow_zero = false;
};

struct DNNL_OPS_API BroadcastLikeParam {
  std::optional<TShape> lhs_axes;
  std::optional<TShape> rhs_axes;
};

/// broadcast_to and _copyto: x -> y. broadcast_like: x, model -> y.
DNNL_OPS_API OperatorFunction DNNLBroadcastForward;
/// dy, x -> dx. x may be left out.
DNNL_OPS_API OperatorFunction DNNLBroadcastBackward;

namespace dropout {
enum DropoutOpMode { kTraining, kAlways };
}

struct DNNL_OPS_API DropoutParam {
  double p = 0.5;
  int mode = dropout::kTraining;
  TShape axes;
  bool bool_mask = false;
};

/// Dropout: x -> y, mask.
DNNL_OPS_API OperatorFunction DNNLDropoutForward;
/// dy, mask -> dx.
DNNL_OPS_API OperatorFunction DNNLDropoutBackward;

}  // namespace dnnl_ops
