// Scaling to unit length.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace l2_normalization {
enum Mode { kInstance, kChannel, kSpatial };
}

struct DNNL_OPS_API L2NormalizationParam {
  float eps = 1e-10F;
  int mode = l2_normalization::kInstance;
};

/// L2Normalization: x -> y.
DNNL_OPS_API OperatorFunction DNNLL2NormalizationForward;
/// dy, x -> dx.
DNNL_OPS_API OperatorFunction DNNLL2NormalizationBackward;

}  // namespace dnnl_ops
