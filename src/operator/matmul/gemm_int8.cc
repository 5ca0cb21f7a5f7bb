// The 8-bit forms of the public gemm.
#include <algorithm>

#include "operator/matmul/gemm_call.h"
#include "primitive/conv/int8_convolution.h"
#include "primitive/movement/reorder.h"
#include "runtime/log.h"

namespace dnnl_ops {
namespace {

// Rows of bytes that run along the depth.
struct Rows {
  const uint8_t* data;
  int64_t stride;
};

Rows AlongDepth(Scratch& scratch, const void* matrix, int64_t rows, int64_t depth, int64_t stride,
                bool contiguous) {
  if (depth == 0) return {nullptr, 0};
  if (contiguous) return {static_cast<const uint8_t*>(matrix), stride};
  auto* copy = scratch.Take<uint8_t>(rows * depth);
  RunReorder(kUint8, matrix, Layout::Strided({rows, depth}, {1, stride}), copy,
             Layout::Plain({rows, depth}));
  return {copy, depth};
}

// A column of C is a pixel of the convolution, and a row of op(A) a filter.
void Multiply(const GemmCall& call, int a_dtype, int b_dtype, int32_t alpha, int32_t beta) {
  ForgetKernels();
  const int64_t depth = alpha == 0 ? 0 : call.k;
  call.Check(depth != 0);
  if (call.m == 0 || call.n == 0) return;
  Scratch scratch;
  const Rows a = AlongDepth(scratch, call.a, call.m, depth, call.lda, call.transa == kTranspose);
  const Rows b = AlongDepth(scratch, call.b, call.n, depth, call.ldb, call.transb == kNoTranspose);
  const int64_t columns = call.m + int8::kColumnSlack;
  auto* bias = scratch.Take<int8::Sum>(columns);
  std::fill_n(bias, columns, 0);
  int32_t* a_zeros = nullptr;
  if (a_dtype == kUint8) {
    a_zeros = scratch.Take<int32_t>(columns);
    std::fill_n(a_zeros, columns, -int8::kByteSign);
  }
  RunInt8Convolution(
      {ProductAsConvolution(call.n, call.m, depth), b.stride, a.stride, call.ldc, kInt32, b_dtype,
       a_dtype, a_zeros != nullptr ? 1 : 0, 0},
      {b.data, int8::FlipOf(b_dtype), a.data, a_zeros, bias, {kInt32, false, alpha, beta}, call.c},
      nullptr);
}

}  // namespace

#define DNNL_OPS_DEFINE_GEMM(A, B, a_dtype, b_dtype)                                            \
  void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k,        \
            int32_t alpha, const A* a, int64_t lda, const B* b, int64_t ldb, int32_t beta,      \
            int32_t* c, int64_t ldc) {                                                          \
    Multiply({transa, transb, m, n, k, a, lda, b, ldb, c, ldc}, a_dtype, b_dtype, alpha, beta); \
  }
DNNL_OPS_DEFINE_GEMM(int8_t, int8_t, kInt8, kInt8)
DNNL_OPS_DEFINE_GEMM(int8_t, uint8_t, kInt8, kUint8)
DNNL_OPS_DEFINE_GEMM(uint8_t, int8_t, kUint8, kInt8)
DNNL_OPS_DEFINE_GEMM(uint8_t, uint8_t, kUint8, kUint8)

}  // namespace dnnl_ops
