// The functions of simd/pack.h and math/elementary.h for one double, from the C library. With them
// a kernel that is written over its value type is its own float64 version.
#pragma once

#include "kernels/simd/vec.h"

namespace dnnl_ops::simd {

DNNL_OPS_INLINE double Fma(double a, double b, double c) { return a * b + c; }
DNNL_OPS_INLINE double Maximum(double a, double b) { return a > b ? a : b; }
DNNL_OPS_INLINE double Minimum(double a, double b) { return a < b ? a : b; }
DNNL_OPS_INLINE double Sqrt(double x) { return __builtin_sqrt(x); }
DNNL_OPS_INLINE double Abs(double x) { return __builtin_fabs(x); }
DNNL_OPS_INLINE double IfAbove(double a, double b, double then, double otherwise) {
  return a > b ? then : otherwise;
}
DNNL_OPS_INLINE double IfSignSet(double a, double then, double otherwise) {
  return __builtin_signbit(a) ? then : otherwise;
}
DNNL_OPS_INLINE bool AllAbove(double a, double b) { return a > b; }

DNNL_OPS_INLINE double Exp2(double x) { return __builtin_exp2(x); }
DNNL_OPS_INLINE double Exp(double x) { return __builtin_exp(x); }
DNNL_OPS_INLINE double Expm1(double x) { return __builtin_expm1(x); }
DNNL_OPS_INLINE double Log(double x) { return __builtin_log(x); }
DNNL_OPS_INLINE double Tanh(double x) { return __builtin_tanh(x); }
DNNL_OPS_INLINE double Sigmoid(double x) { return 1 / (1 + __builtin_exp(-x)); }
DNNL_OPS_INLINE double Softplus(double x) {
  return Maximum(0, x) + __builtin_log1p(__builtin_exp(-Abs(x)));
}

// Keeps infinity from meeting a factor that is exactly 0 this far out.
DNNL_OPS_INLINE double Bounded(double x) { return Minimum(1000, Maximum(-1000, x)); }

DNNL_OPS_INLINE double Mish(double x) { return Maximum(Bounded(x), x) * Tanh(Softplus(x)); }
DNNL_OPS_INLINE double MishSlope(double x) {
  const double t = Tanh(Softplus(x));
  return t + Bounded(x) * Sigmoid(x) * (1 - t * t);
}

DNNL_OPS_INLINE double NormalDistribution(double x) { return __builtin_erfc(-x / Sqrt(2.0)) / 2; }
DNNL_OPS_INLINE double Gelu(double x) { return Maximum(Bounded(x), x) * NormalDistribution(x); }
DNNL_OPS_INLINE double GeluSlope(double x) {
  constexpr double kSqrtTwoPi = 2.5066282746310005;
  return NormalDistribution(x) + Bounded(x) * __builtin_exp(-x * x / 2) / kSqrtTwoPi;
}

}  // namespace dnnl_ops::simd

// Defines Table::For<kIsa>() as simd::kKernels<float> and, in the baseline build alone,
// Table::Float64() as simd::kKernels<double>.
#if defined(DNNL_OPS_BUILD_BASELINE)
#define DNNL_OPS_DEFINE_FLOAT64_KERNELS(Table) \
  const Table& Table::Float64() { return simd::kKernels<double>; }
#else
#define DNNL_OPS_DEFINE_FLOAT64_KERNELS(Table)
#endif
#define DNNL_OPS_DEFINE_KERNELS(Table)                  \
  DNNL_OPS_EXPORT_KERNELS(Table, simd::kKernels<float>) \
  DNNL_OPS_DEFINE_FLOAT64_KERNELS(Table)
