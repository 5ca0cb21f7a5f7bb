// Local response normalisation.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace lrn_enum {
enum ExtraChannel { kBefore, kAfter };
}  // namespace lrn_enum

struct DNNL_OPS_API LRNParam {
  float alpha = 1e-4f;
  float beta = 0.75f;
  float knorm = 2;
  int nsize = 0;
  int extra_channel = lrn_enum::kBefore;
};

/// LRN: x -> y.
DNNL_OPS_API OperatorFunction DNNLLRNForward;
/// dy, x -> dx. A third input, MXNet's tmp_norm, is ignored.
DNNL_OPS_API OperatorFunction DNNLLRNBackward;

}  // namespace dnnl_ops
