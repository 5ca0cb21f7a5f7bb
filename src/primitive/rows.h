// Shares the rows of an (outer, axis, inner) array out among threads, as blocks for a row kernel.
//
// Blocks, and the runs of blocks whose sums are kept apart, follow from the shape alone, so results
// do not depend on the number of threads. Rows that would leave most of a vector empty, being short
// or having few neighbours, are transposed on their way to the kernel and back. A block of a 16-bit
// type is widened likewise, so kernels see only float32 and float64.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "kernels/axis_shape.h"
#include "kernels/rows/block.h"

namespace dnnl_ops {

struct RowJob {
  // Of the inputs and the output. Totals, and numbers per row, have its ComputeType.
  int dtype;
  AxisShape shape;
  // What the kernel costs for 8 elements, with AVX2.
  int64_t cycles_per_vector;
  // Whether the kernel reduces along the axis. Only then are short rows worth transposing.
  bool reduces_rows;

  const void* inputs[2];  // The second may be null.
  void* output;           // May be null.
  // How many arrays of shape.axis totals the kernel adds to, and where they go. Null drops one.
  int total_count = 0;
  void* totals[2] = {};
};

// What a kernel call is given.
struct RowTask {
  RowBlock block;
  // From the start of an (outer, inner) array to the block's first row.
  int64_t row_offset_bytes;
  void* totals[2];
};

using RowKernel = FunctionRef<void(const RowTask&)>;

// Calls kernel(task) on blocks that cover the job. An empty array has none, and totals of zero.
void RunRows(const RowJob& job, RowKernel kernel);

}  // namespace dnnl_ops
