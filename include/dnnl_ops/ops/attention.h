// The two halves of a transformer block.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

namespace attention_enum {
/// The corner of the scores from which a causal mask's diagonal starts.
enum CausalMask { kNotCausal, kTopLeft, kBottomRight };
}  // namespace attention_enum

struct DNNL_OPS_API AttentionParam {
  /// Empty for 1 / sqrt(the size of a query).
  std::optional<double> scale;
  int causal = attention_enum::kNotCausal;
  bool use_mask = false;
  double softcap = 0;
};

/// Attention: query, key, value, [mask] -> output, log_sum_exp.
DNNL_OPS_API OperatorFunction DNNLAttentionForward;
/// dy, query, key, value, output, log_sum_exp, [mask] -> dquery, dkey, dvalue, [dmask].
DNNL_OPS_API OperatorFunction DNNLAttentionBackward;

namespace gated_mlp_enum {
enum ActType { kSiLU, kGELU, kGELUTanh, kReLU };
}

struct DNNL_OPS_API GatedMLPParam {
  int act_type = gated_mlp_enum::kSiLU;
  bool no_bias = true;
};

/// GatedMLP: x, gate_weight, up_weight, down_weight, [gate_bias, up_bias, down_bias] -> y.
DNNL_OPS_API OperatorFunction DNNLGatedMLPForward;

}  // namespace dnnl_ops
