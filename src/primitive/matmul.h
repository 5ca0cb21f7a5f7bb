// Batched matrix products, in float32 and float64.
#pragma once

#include <cstdint>

#include "primitive/weights.h"

namespace dnnl_ops {

// In elements. One of `row` and `column` is 1.
struct MatrixStrides {
  int64_t batch;
  int64_t row;
  int64_t column;
};

// c[m x n] = a[m x k] * b[k x n] + bias[n], `batch` times. No size is 0, and c.column is 1.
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
