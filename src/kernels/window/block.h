// A way of combining taps is a struct whose `Run<kCount>(block)` computes kCount vectors, up to
// `kMostVectors`, of `kWidth` elements. With `kTakesFewLanes` a vector may be partial.
#pragma once

#include "kernels/simd/stream.h"
#include "kernels/window/kernels.h"
#include "kernels/window/lanes.h"

namespace dnnl_ops::simd {
namespace {

// Some vectors of outputs whose windows are alike.
struct Block {
  const WindowLine& line;
  const Window& window;
  // Of the window's first tap within a row, and of the output.
  int64_t source_offset;
  int64_t target_offset;
  int64_t lanes;
  // From one vector to the next.
  int64_t source_gap;
  int64_t target_gap;

  DNNL_OPS_ALWAYS bool IsEmpty() const { return window.count == 0 || line.row_count == 0; }

  // Calls body(offset, label, weight), where weight() gives the tap's weight.
  template <typename T, typename Body>
  DNNL_OPS_ALWAYS void ForEachTap(const Body& body) const {
    const int64_t count = window.count;
    if (count == 0) return;
    const int64_t step = line.step;
    const int64_t stride = step * line.source_pitch;
    const LabelsOf<T> label_step = SpreadLabel<T>(line.label_step);
    for (const SourceRow* row = line.rows; row != line.rows + line.row_count; ++row) {
      int64_t offset = row->offset + source_offset;
      LabelsOf<T> label = SpreadLabel<T>(row->label + window.label);
      int64_t tap = 0;
      do {
        body(offset, label,
             [&]() DNNL_OPS_ALWAYS { return row->weight * window.weights[tap * step]; });
        offset += stride;
        label += label_step;
      } while (++tap != count);
    }
  }

  template <typename T>
  DNNL_OPS_ALWAYS ValuesOf<T> Read(int64_t offset, int vector) const {
    return Get(static_cast<const T*>(line.source) + offset + vector * source_gap, lanes);
  }

  template <typename T, int kCount>
  DNNL_OPS_ALWAYS void Write(const ValuesOf<T> (&values)[kCount]) const {
    T* to = static_cast<T*>(line.target) + target_offset;
    if constexpr (!kIsDouble<T>) {
      if (line.streams) {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kCount; ++i) Stream(to + i * target_gap, values[i]);
        return;
      }
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) Put(to + i * target_gap, values[i], lanes);
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
