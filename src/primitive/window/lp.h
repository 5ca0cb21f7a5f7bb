// Lp pooling, in float32 or float64: a sum pooling between two element-wise passes.
#pragma once

#include "primitive/window/windows.h"

namespace dnnl_ops {

struct Norm {
  // 1, 2 or 3 unless `absolute` is set.
  double p;
  bool absolute;
};

void RunLpPooling(const WindowProblem& problem, Norm norm, const void* x, void* y);
void RunLpPoolingBackward(const WindowProblem& problem, Norm norm, const void* dy, const void* x,
                          const void* y, void* dx);

}  // namespace dnnl_ops
