// 8-bit convolutions whose sums may outgrow an int32, to float32 or to 8 bits.
#pragma once

#include "kernels/conv/int8/problem.h"

namespace dnnl_ops {

// Whether some source and weights could take a sum, with its bias, out of an int32's range.
bool MayOverflowInt32(const int8::Problem& problem, const int8::Operands& operands);

// As RunInt8Convolution on dense arrays, but with sums of 64 bits.
void RunInt8LongSums(const int8::Problem& problem, const int8::Operands& operands);

}  // namespace dnnl_ops
