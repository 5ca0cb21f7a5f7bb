// The floating forms of the public gemm.
#include "dnnl_ops/gemm.h"

#include <type_traits>

#include "operator/matmul/gemm_call.h"
#include "runtime/log.h"

namespace dnnl_ops {
namespace {

template <typename Out, typename Scale>
void ScaleC(const GemmCall& call, Scale beta) {
  for (int64_t column = 0; column < call.n && call.m > 0 && beta != 1; ++column) {
    Out* c = static_cast<Out*>(call.c) + column * call.ldc;
    for (int64_t row = 0; row < call.m; ++row)
      c[row] = Out(beta == 0 ? 0 : beta * static_cast<Scale>(c[row]));
  }
}

template <typename In, typename Out, typename Scale>
void Run(const GemmCall& call, Scale alpha, Scale beta) {
  ForgetKernels();
  call.Check(alpha != 0);
  if (call.m == 0 || call.n == 0 || call.k == 0 || alpha == 0) return ScaleC<Out>(call, beta);
  MatmulDesc desc = call.RowMajor();
  desc.dtype = TypeFlagOf<In>();
  desc.c_dtype = TypeFlagOf<Out>();
  desc.math = GetMathMode();
  desc.accumulate = beta != 0 ? 1 : 0;
  RunMatmul(desc, call.b, {call.a}, nullptr, call.c, {alpha, beta});
}

}  // namespace

#define DNNL_OPS_DEFINE_GEMM(In, Out, Scale)                                             \
  void gemm(TransposeType transa, TransposeType transb, int64_t m, int64_t n, int64_t k, \
            Scale alpha, const In* a, int64_t lda, const In* b, int64_t ldb, Scale beta, \
            std::add_pointer_t<Out> c, int64_t ldc) {                                    \
    Run<In, Out>({transa, transb, m, n, k, a, lda, b, ldb, c, ldc}, alpha, beta);        \
  }
DNNL_OPS_DEFINE_GEMM(float, float, float)
DNNL_OPS_DEFINE_GEMM(double, double, double)
DNNL_OPS_DEFINE_GEMM(Bfloat16, float, float)
DNNL_OPS_DEFINE_GEMM(Bfloat16, Bfloat16, float)
DNNL_OPS_DEFINE_GEMM(Float16, float, float)
DNNL_OPS_DEFINE_GEMM(Float16, Float16, float)
#undef DNNL_OPS_DEFINE_GEMM

}  // namespace dnnl_ops
