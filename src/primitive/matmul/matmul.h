// Batched matrix products, in float32, float64, float16 and bfloat16.
#pragma once

#include <cstdint>

#include "kernels/matmul/gemm.h"
#include "primitive/weights.h"

namespace dnnl_ops {

using brgemm::MatrixStrides;

// c[m x n] = a[m x k] * b[k x n] + bias[n], `batch` times. No size is 0. c.column is 1, and so is
// the row or the column stride of each operand.
struct MatmulDesc {
  int64_t batch, m, n, k;
  MatrixStrides a, b, c;
  // Of a and b.
  int32_t dtype;
  // Adds to c instead of overwriting it.
  int32_t accumulate;
  // Beside a 16-bit dtype: the type of c, which is that or float32, and whether a is float32.
  int32_t c_dtype = kFloat32;
  int32_t float32_a = 0;
  // Fast math may multiply bfloat16 in pairs.
  MathMode math = MathMode::kStrict;
  // Set by RunMatmul.
  int32_t keeps_packs = 0;
};

// One product of dense, row-major matrices of one type.
inline MatmulDesc RowMajorProduct(int64_t m, int64_t n, int64_t k, int dtype, bool adds = false) {
  return {1, m, n, k, {0, k, 1}, {0, n, 1}, {0, n, 1}, dtype, adds ? 1 : 0, dtype};
}

// c = alpha * (a * b + bias), plus beta * c if the descriptor accumulates.
struct MatmulScales {
  double alpha = 1;
  double beta = 1;
};

// Whether a product of `n` columns is sure to read b only through its packs, if it is given any.
bool TakesKeptPack(int dtype, int64_t n);

// `bias` may be null, and is float32 beside 16-bit types. `c` overlaps nothing but the
// epilogue's sum, which is not for a descriptor that accumulates.
void RunMatmul(const MatmulDesc& desc, const void* a, const Weights& b, const void* bias, void* c,
               const MatmulScales& scales = {}, const Epilogue& epilogue = {});

}  // namespace dnnl_ops
