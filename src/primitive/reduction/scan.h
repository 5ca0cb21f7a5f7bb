// Prefix sums and their kin along the axis of a dense array.
#pragma once

#include "kernels/axis_shape.h"

namespace dnnl_ops {

enum class ScanKind { kSum, kProduct, kLogSumExp };

struct Scan {
  ScanKind kind;
  AxisShape shape;
  // Whether each result leaves out its own element.
  bool exclusive;
  bool reverse;
};

// `dtype` is float32, float64 or, but for kLogSumExp, an integer type, whose results wrap. The
// running total of floats is a float64. No size is 0, and the arrays do not overlap.
void RunScan(const Scan& scan, int dtype, const void* src, void* dst);

}  // namespace dnnl_ops
