// Running sums and products along an axis.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API ScanParam {
  std::optional<int> axis;
  std::optional<int> dtype;
  bool exclusive = false;
  bool reverse = false;
};

/// cumsum: x -> y.
DNNL_OPS_API OperatorFunction DNNLCumsumForward;
/// dy, [x] -> dx. x gives only the shape and type of dx.
DNNL_OPS_API OperatorFunction DNNLCumsumBackward;
/// cumprod: x -> y.
DNNL_OPS_API OperatorFunction DNNLCumprodForward;
/// logcumsumexp: x -> y.
DNNL_OPS_API OperatorFunction DNNLLogCumsumExpForward;

}  // namespace dnnl_ops
