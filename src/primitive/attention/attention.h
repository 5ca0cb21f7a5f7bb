// Scaled dot-product attention in float32, float64, bfloat16 and float16. Outputs overlap nothing.
#pragma once

#include "kernels/attention/problem.h"

namespace dnnl_ops {

// Writes `output` and `log_sum_exp`, where they are present.
void RunAttention(const attention::Problem& problem);
// Writes the gradients that are present.
void RunAttentionBackward(const attention::Problem& problem);

// The rows of weights that are zeros, where a softmax gives NaN.
enum ZeroRows { kNoZeroRows, kZeroHiddenRows, kZeroNanRows };

// Attention with the results of the operators that spell it out, whatever the values.
// The problem has an output, but no log-sum-exp or spelling. Its diagonal is the spelling's.
// Whatever the spelling hides has a fill, or an entry in the mask, of -1e30 or less.
void RunSpelledAttention(attention::Problem problem, const attention::Spelling& spelling,
                         ZeroRows zero_rows);

}  // namespace dnnl_ops
