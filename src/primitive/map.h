#pragma once

#include "kernels/eltwise/kernels.h"
#include "primitive/elements.h"

namespace dnnl_ops {

// Shares `count` elements out among threads, as calls of kernel(arrays). `second` may be null.
template <typename Kernel>
void RunMap(int dtype, const void* first, const void* second, void* output, int64_t count,
            int64_t cycles_per_vector, const Kernel& kernel) {
  const int64_t bytes = ElementBytes(dtype);
  const bool stream = output != first && output != second &&
                      OutgrowsCaches((second != nullptr ? 3 : 2) * count * bytes);
  ParallelForElements(count, KernelCycles(dtype, count, cycles_per_vector),
                      [&](int64_t begin, int64_t end) {
                        const int64_t offset = begin * bytes;
                        kernel(EltwiseArrays{{Advance(first, offset), Advance(second, offset)},
                                             Advance(output, offset),
                                             end - begin,
                                             stream});
                      });
}

}  // namespace dnnl_ops
