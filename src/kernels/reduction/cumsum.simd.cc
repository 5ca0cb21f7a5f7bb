// Conversions to and from float64 would take most of the time. So a few lines are summed in
// float32, and only their sum joins the float64 total. The compiler vectorises the loop, since Vec
// holds only floats.
#include "kernels/reduction/cumsum.h"

#include "kernels/simd/vec.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <int kLines>
DNNL_OPS_INLINE void AddSome(const float* x, float* y, int64_t step, int64_t width,
                             double* totals) {
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) {
    const auto before = static_cast<float>(totals[i]);
    float sum = 0;
    DNNL_OPS_UNROLL
    for (int line = 0; line < kLines; ++line) {
      sum += x[line * step + i];
      y[line * step + i] = before + sum;
    }
    totals[i] += sum;
  }
}

void AddLines(const float* x, float* y, int64_t length, int64_t step, int64_t width,
              double* totals) {
  constexpr int kLines = 4;
  int64_t j = 0;
  for (; j + kLines <= length; j += kLines)
    AddSome<kLines>(x + j * step, y + j * step, step, width, totals);
  for (; j < length; ++j) AddSome<1>(x + j * step, y + j * step, step, width, totals);
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(CumsumKernels, &simd::AddLines)

}  // namespace dnnl_ops
