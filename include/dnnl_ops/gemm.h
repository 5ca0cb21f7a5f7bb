// Matrix products on plain pointers, in the manner of BLAS:
//
//   C = alpha * op(A) * op(B) + beta * C
//
// where op(A) is m x k, op(B) is k x n and C is m x n. Storage is column-major, so C(i, j) is
// c[i + j * ldc]. A is stored m x k, or k x m if transposed, and B is k x n or n x k. A leading
// dimension is at least the stored number of rows. For row-major matrices, exchange A with B (their
// flags and leading dimensions too) and m with n.
//
// With beta = 0, C is not read. With alpha = 0 or k = 0, A and B are not. C must share no element
// with them. 16-bit operands are summed in float32. Every valid call is carried out, and an invalid
// one throws dmlc::Error before C is touched.
#pragma once

#include <cstdint>

#include "dnnl_ops/export.h"
#include "dnnl_ops/types.h"

namespace dnnl_ops {

enum TransposeType : int { kNoTranspose, kTranspose };

DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       float alpha, const float* a, int64_t lda, const float* b, int64_t ldb,
                       float beta, float* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       double alpha, const double* a, int64_t lda, const double* b, int64_t ldb,
                       double beta, double* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       float alpha, const Bfloat16* a, int64_t lda, const Bfloat16* b, int64_t ldb,
                       float beta, float* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       float alpha, const Bfloat16* a, int64_t lda, const Bfloat16* b, int64_t ldb,
                       float beta, Bfloat16* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       float alpha, const Float16* a, int64_t lda, const Float16* b, int64_t ldb,
                       float beta, float* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       float alpha, const Float16* a, int64_t lda, const Float16* b, int64_t ldb,
                       float beta, Float16* c, int64_t ldc);

/// 8-bit operands are summed exactly, modulo 2^32.
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       int32_t alpha, const int8_t* a, int64_t lda, const int8_t* b, int64_t ldb,
                       int32_t beta, int32_t* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       int32_t alpha, const int8_t* a, int64_t lda, const uint8_t* b, int64_t ldb,
                       int32_t beta, int32_t* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       int32_t alpha, const uint8_t* a, int64_t lda, const int8_t* b, int64_t ldb,
                       int32_t beta, int32_t* c, int64_t ldc);
DNNL_OPS_API void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,
                       int32_t alpha, const uint8_t* a, int64_t lda, const uint8_t* b, int64_t ldb,
                       int32_t beta, int32_t* c, int64_t ldc);

}  // namespace dnnl_ops
