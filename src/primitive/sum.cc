#include "primitive/sum.h"

#include "kernels/movement/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {

void RunSum(int dtype, const void* const* sources, int64_t source_count, void* dst, int64_t count) {
  const SumKernels& kernels = GetKernels<SumKernels>();
  const int64_t cycles = TrafficCycles((source_count + 1) * count * ElementBytes(dtype));
  ParallelForElements(count, cycles, [&](int64_t begin, int64_t end) {
    kernels.sum(dtype, sources, source_count, dst, begin, end);
  });
}

}  // namespace dnnl_ops
