// Products with very few rows, from both operands where they lie. Packing would read
// the large operand twice, and reading it once is all that such a product costs. Software
// prefetching only slowed these loops on Zen 3.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "dnnl_ops/types.h"

namespace dnnl_ops::brgemm {

// c[i * c_few_stride + j * c_many_stride] = dot(row i of `few`, row j of `many`) (+ bias) (+ c).
struct DotsArgs {
  const float* few;
  int64_t few_stride;
  int64_t few_rows;
  const void* many;
  int64_t many_stride;
  int64_t depth;
  float* c;
  int64_t c_few_stride;
  int64_t c_many_stride;
  // May be null. It runs along the rows whose stride in `c` is 1, which `bias_along_few` names.
  const float* bias;
  bool bias_along_few;
  bool accumulate;
  // float32, float16 or bfloat16.
  int many_dtype = kFloat32;
};

// One row times a row-major matrix: sums[j] = sum over k of factors[k] * rows[k * stride + j].
struct RowSumArgs {
  const float* factors;
  const void* rows;
  int rows_dtype;
  int64_t stride;
  int64_t depth;
  int64_t columns;
  // Holds the starting values, in whole vectors.
  float* sums;
};

struct DotsKernels {
  // Does rows [begin, end) of `many`.
  void (*run)(const DotsArgs& args, int64_t begin, int64_t end);
  void (*add_rows)(const RowSumArgs& args);

  template <Isa>
  static const DotsKernels& For();
};

}  // namespace dnnl_ops::brgemm
