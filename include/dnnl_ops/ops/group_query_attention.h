// Causal attention that keeps a cache of keys and values.
#pragma once

#include "dnnl_ops/ops/common.h"

namespace dnnl_ops {

struct DNNL_OPS_API GroupQueryAttentionParam {
  dim_t num_heads = 0;
  dim_t kv_num_heads = 0;
  /// The positions that count after this call: the cached ones and the new ones.
  dim_t total_length = 0;
  /// Empty for 1 / sqrt(the size of a head).
  std::optional<double> scale = std::nullopt;
  double softcap = 0;
  /// How many keys before its own a query sees. Empty for all.
  std::optional<dim_t> left_window = std::nullopt;
  bool use_mask = false;
  bool use_rotary = false;
  bool interleaved = false;
};

/// GroupQueryAttention: query, key, value, past_key, past_value, last_position, [mask], [cos, sin]
/// -> output, present_key, present_value, log_sum_exp.
DNNL_OPS_API OperatorFunction DNNLGroupQueryAttentionForward;

}  // namespace dnnl_ops
