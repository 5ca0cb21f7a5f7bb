#include "primitive/optimizer/update.h"

#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {

void RunUpdate(int dtype, const UpdateStep& step, int64_t count) {
  const OptimizerKernels& kernels = GetKernels<OptimizerKernels>(dtype);
  const int64_t reads_and_writes = 3 + 2 * StateCount(step.rule);
  ParallelForElements(count, TrafficCycles(reads_and_writes * count * ElementBytes(dtype)),
                      [&](int64_t begin, int64_t end) { kernels.update(step, begin, end); });
}

}  // namespace dnnl_ops
