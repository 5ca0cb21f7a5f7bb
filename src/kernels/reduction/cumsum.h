#pragma once

#include <cstdint>

#include "runtime/target.h"

namespace dnnl_ops {

struct CumsumKernels {
  static constexpr const char* kName = "cumsum";
  template <Isa>
  static const CumsumKernels& For();

  // Runs down `length` lines of `width` floats, which lie `step` apart. It adds each line to the
  // totals, and writes those to the same line of y.
  void (*add_lines)(const float* x, float* y, int64_t length, int64_t step, int64_t width,
                    double* totals);
};

}  // namespace dnnl_ops
