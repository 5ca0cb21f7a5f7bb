#include "kernels/conv/int8/problem.h"

#include <algorithm>

namespace dnnl_ops::int8 {

const Sum* BiasWithoutZero(Scratch& scratch, const Problem& problem, const Operands& operands,
                           int32_t zero, const Sum* filter_sums) {
  if (zero == 0) return operands.bias;
  const int64_t count = problem.shape.dst_channels;
  Sum* bias = scratch.Take<Sum>(count + kColumnSlack);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) bias[i] = operands.bias[i] - filter_sums[i] * zero;
  if (operands.weight_zeros != nullptr) {
    const Sum zeros = static_cast<Sum>(problem.Depth()) * zero;
    for (int64_t i = 0; i < count; ++i) bias[i] += zeros * operands.weight_zeros[i];
  }
  std::fill_n(bias + count, kColumnSlack, 0);
  return bias;
}

}  // namespace dnnl_ops::int8
