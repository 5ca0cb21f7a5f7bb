// Scaled dot-product attention in float32, float64, bfloat16 and float16, and its kin in the first
// two. Outputs overlap nothing.
#pragma once

#include "dnnl_ops/layout.h"
#include "kernels/attention/linear.h"
#include "kernels/attention/problem.h"
#include "kernels/attention/rotary.h"

namespace dnnl_ops {

// Writes `output` and `log_sum_exp`, where they are present.
void RunAttention(const attention::Problem& problem);
// Writes the gradients that are present.
void RunAttentionBackward(const attention::Problem& problem, MathMode math);

// The rows of weights that are zeros, where a softmax gives NaN.
enum ZeroRows { kNoZeroRows, kZeroHiddenRows, kZeroNanRows };

// Attention with the results of the operators that spell it out, whatever the values.
// The problem has an output, but no log-sum-exp, window, offset or spelling. Its diagonal is the
// spelling's. Whatever the spelling hides has a fill, or an entry in the mask, of -1e30 or less.
void RunSpelledAttention(attention::Problem problem, const attention::Spelling& spelling,
                         ZeroRows zero_rows);

void RunLinearAttention(int dtype, const attention::LinearProblem& problem);

// In the order of RotaryRows::Array. None is empty or blocked, and each has a contiguous last axis.
// The other axes of the tables are broadcast to those of the data.
struct RotaryArrays {
  int dtype;
  const void* data[attention::RotaryRows::kArrays];
  const Layout* layouts[attention::RotaryRows::kArrays];
};
void RunRotary(const attention::Rotation& rotation, const RotaryArrays& arrays);

}  // namespace dnnl_ops
