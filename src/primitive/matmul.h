// Batched matrix products, in float32 and float64.
#pragma once

#include <cstdint>

#include "kernels/gemm/gemm.h"
#include "primitive/weights.h"

namespace dnnl_ops {

using brgemm::MatrixStrides;

// c[m x n] = a[m x k] * b[k x n] + bias[n], `batch` times. No size is 0. c.column is 1, and so is
// the row or the column stride of each operand.
struct MatmulDesc {
  int64_t batch, m, n, k;
  MatrixStrides a, b, c;
  int32_t dtype;
  // Adds to c instead of overwriting it.
  int32_t accumulate;
};

// `bias` may be null. `c` overlaps nothing.
void RunMatmul(const MatmulDesc& desc, const void* a, const Weights& b, const void* bias, void* c);

}  // namespace dnnl_ops
