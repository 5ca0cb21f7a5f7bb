#include "base/axes.h"
#include "primitive/attention/attention.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"

namespace dnnl_ops {
namespace {

using attention::RotaryRows;

struct Loop {
  int64_t size = 1;
  int64_t strides[RotaryRows::kArrays] = {};
};

Loop LoopAlong(const RotaryArrays& arrays, int axis) {
  const TShape& shape = arrays.layouts[RotaryRows::kData]->shape();
  Loop loop{shape[axis]};
  for (int array = 0; array < RotaryRows::kArrays; ++array) {
    const Layout& layout = *arrays.layouts[array];
    const int own = axis - (shape.ndim() - layout.shape().ndim());
    if (own >= 0 && layout.shape()[own] > 1) loop.strides[array] = layout.strides()[own];
  }
  return loop;
}

}  // namespace

void RunRotary(const attention::Rotation& rotation, const RotaryArrays& arrays) {
  const auto& kernels = GetKernels<attention::RotaryKernels>(arrays.dtype);
  const Layout& data = *arrays.layouts[RotaryRows::kData];
  // The loops follow the data through memory, the outermost first.
  Loop loops[TShape::kMaxRank];
  int depth = 0;
  int64_t heads = 1;
  for (const dim_t axis : StorageOrder(data)) {
    if (axis + 1 == data.shape().ndim() || data.shape()[static_cast<int>(axis)] == 1) continue;
    loops[depth] = LoopAlong(arrays, static_cast<int>(axis));
    heads *= loops[depth++].size;
  }
  const Loop inner = depth > 0 ? loops[--depth] : Loop();
  const int64_t bytes = ElementBytes(arrays.dtype);
  const int64_t cycles = heads * (TrafficCycles(3 * rotation.size * bytes) + 8);
  ParallelFor(heads, cycles, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, inner.size, [&](int64_t outer, Range own) {
      int64_t offsets[RotaryRows::kArrays] = {};
      for (int level = depth - 1; level >= 0; outer /= loops[level--].size) {
        for (int array = 0; array < RotaryRows::kArrays; ++array) {
          offsets[array] += outer % loops[level].size * loops[level].strides[array];
        }
      }
      RotaryRows rows{{}, {}, own.size()};
      for (int array = 0; array < RotaryRows::kArrays; ++array) {
        rows.strides[array] = inner.strides[array];
        rows.first[array] = Advance(const_cast<void*>(arrays.data[array]),
                                    (offsets[array] + own.begin * inner.strides[array]) * bytes);
      }
      kernels.rotate(rotation, rows);
    });
  });
}

}  // namespace dnnl_ops
