// The parts of a transformer block.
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
  /// How many keys before and after its own position a query sees. Empty for all.
  std::optional<dim_t> left_window = std::nullopt;
  std::optional<dim_t> right_window = std::nullopt;
  bool use_offset = false;
};

/// Attention: query, key, value, [mask], [offset] -> output, log_sum_exp.
DNNL_OPS_API OperatorFunction DNNLAttentionForward;
/// dy, query, key, value, output, log_sum_exp, [mask], [offset] -> a gradient for each input of the
/// forward function.
DNNL_OPS_API OperatorFunction DNNLAttentionBackward;

struct DNNL_OPS_API RotaryEmbeddingParam {
  /// How many of a head's first elements turn. 0 for all.
  dim_t rotary_size = 0;
  bool interleaved = false;
};

/// RotaryEmbedding: x, cos, sin -> y.
DNNL_OPS_API OperatorFunction DNNLRotaryEmbeddingForward;

struct DNNL_OPS_API LinearAttentionParam {
  /// Empty for 1 / sqrt(the size of a query).
  std::optional<double> scale;
  bool use_decay = false;
  bool use_beta = false;
  bool output_all_states = false;
};

/// LinearAttention: query, key, value, state, [decay], [beta] -> y, final state, [all states].
DNNL_OPS_API OperatorFunction DNNLLinearAttentionForward;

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
