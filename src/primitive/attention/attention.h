// Scaled dot-product attention in float32, float64, bfloat16 and float16. Outputs overlap nothing.
#pragma once

#include "kernels/attention/problem.h"

namespace dnnl_ops {

// Writes `output` and `log_sum_exp`, where they are present.
void RunAttention(const attention::Problem& problem);
// Writes the gradients that are present.
void RunAttentionBackward(const attention::Problem& problem);

}  // namespace dnnl_ops
