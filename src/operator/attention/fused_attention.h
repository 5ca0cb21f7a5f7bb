// The attributes of FusedAttention, which has no DNNL* function and so no public struct.
#pragma once

#include <optional>

#include "dnnl_ops/ops/attention.h"
#include "primitive/attention/attention.h"

namespace dnnl_ops {

struct FusedAttentionParam : AttentionParam {
  bool use_keep = false;
  std::optional<double> causal_fill;
  bool causal_adds = false;
  int zero_rows = kNoZeroRows;
};

}  // namespace dnnl_ops
