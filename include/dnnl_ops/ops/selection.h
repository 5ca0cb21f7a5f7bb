// Operators that choose, rank or mark elements. They take data of every type.
//
// Where the data decides how many results there are, the outputs have room for the most that the
// shapes allow, and an int64 `count` says how many are in use.
#pragma once

#include "dnnl_ops/ops/indexing.h"

namespace dnnl_ops {

struct DNNL_OPS_API PickParam {
  int axis = -1;
  bool keepdims = false;
  int mode = index_enum::kClip;
};

/// pick: x, index -> y.
DNNL_OPS_API OperatorFunction DNNLPickForward;
/// dy, index, [x] -> dx, dindex.
DNNL_OPS_API OperatorFunction DNNLPickBackward;

struct DNNL_OPS_API OneHotParam {
  dim_t depth = 0;
  double on_value = 1;
  double off_value = 0;
  int dtype = kFloat32;
};

/// one_hot: indices -> y.
DNNL_OPS_API OperatorFunction DNNLOneHotForward;

namespace topk_enum {
enum ReturnType { kReturnValue, kReturnIndices, kReturnMask, kReturnBoth };
}

struct DNNL_OPS_API TopKParam {
  std::optional<int> axis = -1;
  dim_t k = 1;
  int ret_typ = topk_enum::kReturnIndices;
  bool is_ascend = false;
  int dtype = kFloat32;
  bool allow_zero = false;
};

/// topk: x -> y, [indices].
DNNL_OPS_API OperatorFunction DNNLTopKForward;
/// dy, x -> dx.
DNNL_OPS_API OperatorFunction DNNLTopKBackward;

struct DNNL_OPS_API SortParam {
  std::optional<int> axis = -1;
  bool is_ascend = true;
};

/// sort: x -> y.
DNNL_OPS_API OperatorFunction DNNLSortForward;
/// dy, x -> dx.
DNNL_OPS_API OperatorFunction DNNLSortBackward;

struct DNNL_OPS_API ArgSortParam : SortParam {
  int dtype = kFloat32;
};

/// argsort: x -> indices.
DNNL_OPS_API OperatorFunction DNNLArgSortForward;

/// nonzero: x -> indices, count.
DNNL_OPS_API OperatorFunction DNNLNonZeroForward;

struct DNNL_OPS_API UniqueParam {
  std::optional<int> axis;
  bool sorted = true;
};

/// unique: x -> y, indices, inverse, occurrences, count.
DNNL_OPS_API OperatorFunction DNNLUniqueForward;

}  // namespace dnnl_ops
