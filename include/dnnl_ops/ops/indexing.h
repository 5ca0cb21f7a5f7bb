// Operators that select, pad or number elements by position. They take data of every type.
//
// Where a backward function lists [x], the forward's data may be left out: it gives only the shape
// of dx. The gradient of an array of indices is zero.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API SliceParam {
  std::vector<std::optional<dim_t>> begin;
  std::vector<std::optional<dim_t>> end;
  std::vector<std::optional<dim_t>> step;
};

/// slice: x -> y.
DNNL_OPS_API OperatorFunction DNNLSliceForward;
/// dy, [x] -> dx.
DNNL_OPS_API OperatorFunction DNNLSliceBackward;

struct DNNL_OPS_API SliceAxisParam {
  int axis = 0;
  dim_t begin = 0;
  std::optional<dim_t> end;
  bool clamp = false;
};

/// slice_axis: x -> y.
DNNL_OPS_API OperatorFunction DNNLSliceAxisForward;
/// dy, [x] -> dx.
DNNL_OPS_API OperatorFunction DNNLSliceAxisBackward;

namespace pad_enum {
enum Mode { kConstant, kEdge, kReflect, kWrap };
}

struct DNNL_OPS_API PadParam {
  int mode = pad_enum::kConstant;
  std::vector<dim_t> pad_width;
  double constant_value = 0;
};

/// Pad: x -> y.
DNNL_OPS_API OperatorFunction DNNLPadForward;
/// dy -> dx.
DNNL_OPS_API OperatorFunction DNNLPadBackward;

namespace index_enum {
/// What becomes of an index outside its axis.
enum Mode { kRaise, kWrap, kClip, kFromEnd };
}  // namespace index_enum

struct DNNL_OPS_API TakeParam {
  int axis = 0;
  int mode = index_enum::kClip;
};

/// take: x, indices -> y.
DNNL_OPS_API OperatorFunction DNNLTakeForward;
/// dy, indices, [x] -> dx, dindices.
DNNL_OPS_API OperatorFunction DNNLTakeBackward;

struct DNNL_OPS_API GatherElementsParam {
  int axis = 0;
  int mode = index_enum::kFromEnd;
};

/// gather_elements: x, indices -> y.
DNNL_OPS_API OperatorFunction DNNLGatherElementsForward;
/// dy, indices, [x] -> dx, dindices.
DNNL_OPS_API OperatorFunction DNNLGatherElementsBackward;

struct DNNL_OPS_API GatherNDParam {
  bool tuples_last = false;
  int batch_dims = 0;
};

/// gather_nd: x, indices -> y.
DNNL_OPS_API OperatorFunction DNNLGatherNDForward;
/// dy, indices, [x] -> dx, dindices.
DNNL_OPS_API OperatorFunction DNNLGatherNDBackward;

struct DNNL_OPS_API EmbeddingParam {
  dim_t input_dim = 0;
  dim_t output_dim = 0;
  int dtype = kFloat32;
  bool sparse_grad = false;
  int mode = index_enum::kClip;
  std::optional<dim_t> padding_idx;
};

/// Embedding: indices, weight -> y.
DNNL_OPS_API OperatorFunction DNNLEmbeddingForward;
/// dy, indices -> dindices, dweight.
DNNL_OPS_API OperatorFunction DNNLEmbeddingBackward;

/// shape_array: x -> y.
DNNL_OPS_API OperatorFunction DNNLShapeArrayForward;

struct DNNL_OPS_API GenIndexParam {
  int axis = 0;
  int dtype = kInt32;
};

/// gen_index: x -> y.
DNNL_OPS_API OperatorFunction DNNLGenIndexForward;

struct DNNL_OPS_API RangeParam {
  double start = 0;
  std::optional<double> stop;
  double step = 1;
  int repeat = 1;
  bool infer_range = false;
  int dtype = kFloat32;
};

/// _arange: nothing -> y.
DNNL_OPS_API OperatorFunction DNNLArangeForward;

struct DNNL_OPS_API RangeLikeParam {
  double start = 0;
  double step = 1;
  int repeat = 1;
  std::optional<int> axis;
};

/// _contrib_arange_like: x -> y.
DNNL_OPS_API OperatorFunction DNNLArangeLikeForward;

}  // namespace dnnl_ops
