#include "primitive/movement/sum.h"

#include <algorithm>

#include "base/element_type.h"
#include "kernels/channel/kernels.h"
#include "kernels/movement/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/rows.h"

namespace dnnl_ops {

void RunSum(int dtype, const void* const* sources, int64_t source_count, void* dst, int64_t count) {
  const SumKernels& kernels = GetKernels<SumKernels>();
  const int64_t bytes = (source_count + 1) * count * ElementBytes(dtype);
  const bool stream = CurrentTuning().OutgrowsCaches(bytes) &&
                      std::count(sources, sources + source_count, dst) == 0;
  ParallelForElements(count, TrafficCycles(bytes), [&](int64_t begin, int64_t end) {
    kernels.sum(dtype, sources, source_count, dst, begin, end, stream);
  });
}

void RunChannelSum(int dtype, const void* src, int64_t outer, int64_t channels, int64_t inner,
                   void* dst) {
  const ChannelKernels& kernels = GetKernels<ChannelKernels>(ComputeType(dtype));
  RunRows({dtype, {outer, channels, inner}, 2, false, {src}, nullptr, 1, {dst}},
          [&](const RowTask& task) { kernels.sum(task.block, task.totals[0]); });
}

}  // namespace dnnl_ops
