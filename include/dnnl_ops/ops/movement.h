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

struct DNNL_OPS_API StackParam {
  int axis = 0;
  int num_args = 0;
};

/// stack: x0, x1, ... -> y.
DNNL_OPS_API OperatorFunction DNNLStackForward;
/// dy -> dx0, dx1, ...
DNNL_OPS_API OperatorFunction DNNLStackBackward;

struct DNNL_OPS_API SliceChannelParam {
  int num_outputs = 0;
  int axis = 1;
  bool squeeze_axis = false;
};

/// SliceChannel: x -> y0, y1, ...
DNNL_OPS_API OperatorFunction DNNLSliceChannelForward;
/// dy0, dy1, ... -> dx.
DNNL_OPS_API OperatorFunction DNNLSliceChannelBackward;

struct DNNL_OPS_API SplitParam {
  std::vector<dim_t> indices;
  int axis = 1;
  bool squeeze_axis = false;
  int sections = 0;
  std::vector<dim_t> sizes;
};

/// _split_v2: x -> y0, y1, ...
DNNL_OPS_API OperatorFunction DNNLSplitForward;
/// dy0, dy1, ... -> dx.
DNNL_OPS_API OperatorFunction DNNLSplitBackward;

struct DNNL_OPS_API TileParam {
  TShape reps;
};

/// tile: x -> y.
DNNL_OPS_API OperatorFunction DNNLTileForward;
/// dy, [x] -> dx.
DNNL_OPS_API OperatorFunction DNNLTileBackward;

struct DNNL_OPS_API ChannelShuffleParam {
  int num_group = 1;
  int axis = 1;
};

/// channel_shuffle: x -> y.
DNNL_OPS_API OperatorFunction DNNLChannelShuffleForward;
/// dy -> dx.
DNNL_OPS_API OperatorFunction DNNLChannelShuffleBackward;

struct DNNL_OPS_API SwapAxisParam {
  int dim1 = 0;
  int dim2 = 0;
};

/// SwapAxis: x -> y.
DNNL_OPS_API OperatorFunction DNNLSwapAxisForward;
/// dy -> dx.
DNNL_OPS_API OperatorFunction DNNLSwapAxisBackward;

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
  bool allow_zero = false;
};

struct DNNL_OPS_API NumpyXReshapeParam {
  TShape newshape;
  bool reverse = false;
};

struct DNNL_OPS_API ExpandDimParam {
  int axis = 0;
};

struct DNNL_OPS_API UnsqueezeParam {
  TShape axes;
};

struct DNNL_OPS_API SqueezeParam {
  std::optional<TShape> axis;
  bool allow_scalar = false;
  bool strict = true;
};

/// Reshape, _npx_reshape, Flatten, expand_dims, unsqueeze and squeeze: copies in plain order. Reads
/// no attributes.
DNNL_OPS_API UnaryFunction DNNLReshapeForward;
/// dy, [x] -> dx, for the same operators.
DNNL_OPS_API OperatorFunction DNNLReshapeBackward;

}  // namespace dnnl_ops
