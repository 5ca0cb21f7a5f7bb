// The arguments that all forms of the public gemm share.
#pragma once

#include "dnnl_ops/gemm.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops {

struct GemmCall {
  TransposeType transa, transb;
  int64_t m, n, k;
  const void* a;
  int64_t lda;
  const void* b;
  int64_t ldb;
  void* c;
  int64_t ldc;

  // Throws for invalid arguments. A and B may be null unless `reads_operands`.
  void Check(bool reads_operands) const;
  // The sizes and strides of the row-major product that has the same memory, transposed C = op(B)'
  // op(A)'. Its left operand is `b`, and its right one `a`.
  MatmulDesc RowMajor() const;
};

}  // namespace dnnl_ops
