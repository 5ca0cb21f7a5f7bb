// The copies that feed AVX-512's product of two bfloat16 at once.
//
// Two elements that adjoin in the depth take the place of one float, so the blocking and the
// microkernels are those of a float32 product of half the depth. The instruction takes subnormal
// numbers as zero and always rounds to nearest, which is why strict math does not use it.
#pragma once

#include <cstdint>

#include "kernels/matmul/widen.h"

namespace dnnl_ops::brgemm {

// Sizes count elements of `from`. An odd one out is paired with zero, and zeros fill the last
// vector of each row.
struct PairKernels {
  // Rows 2i and 2i + 1 become row i, in each of `panels` runs of `columns`.
  void (*pair_rows)(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride, int64_t panels, int64_t panel_stride);
  // Columns 2i and 2i + 1 become column i.
  void (*pair_columns)(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                       int64_t to_stride);

  template <Isa>
  static const PairKernels& For();
};

}  // namespace dnnl_ops::brgemm
