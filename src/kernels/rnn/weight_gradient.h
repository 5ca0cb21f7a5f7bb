// The gradient of large weights: c = a^T * b, for a row-major `a` and `b` of the same few rows.
//
// A general product would pass over c once for every 128 rows. This one transposes `a` a band at a
// time, and passes once.
#pragma once

#include "kernels/dispatch.h"
#include "kernels/matmul/gemm.h"

namespace dnnl_ops::rnn {

// Does the first rows of c, in whole bands, and returns their number. That is 0 where it would not
// be faster. `shape` has a column-major A, and a batch of 1.
int64_t MultiplyInBands(Target target, const brgemm::GemmShape& shape, brgemm::GemmArgs args);

}  // namespace dnnl_ops::rnn
