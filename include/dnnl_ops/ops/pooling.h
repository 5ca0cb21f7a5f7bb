// Pooling over sliding windows, and down to a given size.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace pool_enum {
enum PoolingOpType { kMaxPooling, kAvgPooling, kSumPooling, kLpPooling };
enum PoolingOpPadConventionType { kValid, kFull, kSame, kCeil };
enum Indices { kNoIndices, kPlane, kArray, kArrayColumnMajor, kWindow };
}  // namespace pool_enum

struct DNNL_OPS_API PoolingParam {
  TShape kernel;
  TShape stride;
  TShape dilate;
  TShape pad;
  TShape pad_end;
  int auto_pad = kNoAutoPad;
  int pool_type = pool_enum::kMaxPooling;
  int pooling_convention = pool_enum::kValid;
  bool global_pool = false;
  std::optional<bool> count_include_pad;
  std::optional<int> divisor_override;
  std::optional<double> p_value;
  bool absolute = false;
  int indices = pool_enum::kNoIndices;
  std::optional<int> layout;
};

/// Pooling: x -> y, [indices].
DNNL_OPS_API OperatorFunction DNNLPoolingForward;
/// dy, x, y, [indices] -> dx. With indices, max pooling reads neither x nor y.
DNNL_OPS_API OperatorFunction DNNLPoolingBackward;

struct DNNL_OPS_API AdaptivePoolingParam {
  TShape output_size;
  int pool_type = pool_enum::kAvgPooling;
  int indices = pool_enum::kNoIndices;
};

/// AdaptivePooling and _contrib_AdaptiveAvgPooling2D: x -> y, [indices].
DNNL_OPS_API OperatorFunction DNNLAdaptivePoolingForward;
/// dy, x, [indices] -> dx. An average also takes dy alone.
DNNL_OPS_API OperatorFunction DNNLAdaptivePoolingBackward;

}  // namespace dnnl_ops
