// The passes of attention. None holds more of the scores than a block.
#pragma once

#include "kernels/attention/problem.h"

namespace dnnl_ops::attention {

class Toolkit;

// For float32, bfloat16 and float16.
void Forward(const Toolkit& tools, const Problem& problem);
void Backward(const Toolkit& tools, const Problem& problem);

void ForwardFloat64(const Problem& problem);
void BackwardFloat64(const Problem& problem);

}  // namespace dnnl_ops::attention
