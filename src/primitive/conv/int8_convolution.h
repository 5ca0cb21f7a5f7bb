// Convolutions and matrix products of 8-bit integers.
#pragma once

#include "kernels/conv/int8/problem.h"
#include "primitive/weights.h"

namespace dnnl_ops {

// The output is not empty, and overlaps nothing but the sum. `packs` may be null.
void RunInt8Convolution(int8::Problem problem, const int8::Operands& operands, PackStore* packs);

// dst[rows x columns] = src[rows x depth] * the transpose of weights[columns x depth]
inline ConvShape ProductAsConvolution(int64_t rows, int64_t columns, int64_t depth) {
  return {1, 1, depth, columns, {{}, {}, {rows, rows}}};
}

}  // namespace dnnl_ops
