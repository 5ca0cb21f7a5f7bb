// Operators that shift, repeat or crop data of every type. Where a backward function lists [x], the
// forward's data may be left out: it gives only the shape of dx.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API RollParam {
  std::optional<TShape> shift;
  std::optional<TShape> axis;
};

/// roll: x -> y.
DNNL_OPS_API OperatorFunction DNNLRollForward;
/// dy -> dx.
DNNL_OPS_API OperatorFunction DNNLRollBackward;

struct DNNL_OPS_API RepeatParam {
  dim_t repeats = 1;
  std::optional<int> axis;
};

/// repeat: x -> y.
DNNL_OPS_API OperatorFunction DNNLRepeatForward;
/// dy, [x] -> dx.
DNNL_OPS_API OperatorFunction DNNLRepeatBackward;

struct DNNL_OPS_API SliceLikeParam {
  TShape axes;
};

/// slice_like: x, like -> y.
DNNL_OPS_API OperatorFunction DNNLSliceLikeForward;
/// dy, x, like -> dx, dlike.
DNNL_OPS_API OperatorFunction DNNLSliceLikeBackward;

struct DNNL_OPS_API CropParam {
  int num_args = 1;
  TShape offset = {0, 0};
  TShape h_w = {0, 0};
  bool center_crop = false;
};

/// Crop: x, [like] -> y.
DNNL_OPS_API OperatorFunction DNNLCropForward;
/// dy, x, [like] -> dx, [dlike].
DNNL_OPS_API OperatorFunction DNNLCropBackward;

}  // namespace dnnl_ops
