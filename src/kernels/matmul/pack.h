// The copies that bring matrices into the form that microkernels read, and results back.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::brgemm {

// Element (row, column) is data[row * row_stride + column * column_stride].
struct MatrixView {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  [[gnu::always_inline]] MatrixView From(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  [[gnu::always_inline]] MatrixView Transposed() const { return {data, column_stride, row_stride}; }
};

// Filters: weight (in, out, tap) is data[in * in_stride + out * out_stride + tap].
struct FilterView {
  const float* data;
  int64_t ins, outs, taps;
  int64_t in_stride, out_stride;
};

struct PackKernels {
  // Writes `from` row-major. `pack` fills each row's last vector with zeros; `copy` writes no more
  // than the columns.
  using CopyFunction = void (*)(const MatrixView& from, int64_t rows, int64_t columns, float* to,
                                int64_t to_stride);
  CopyFunction pack;
  CopyFunction copy;
  // Writes a row of output channels, padded as by `pack`, for each input channel and tap.
  void (*pack_filters)(const FilterView& from, float* to, int64_t in_stride, int64_t tap_stride);
  // to = (bias or nothing) + from[0] + from[stride] + ... (+ to), over `count` floats.
  void (*add_parts)(const float* from, int64_t stride, int64_t parts, int64_t count,
                    const float* bias, bool accumulate, float* to);

  template <Isa>
  static const PackKernels& For();
};

// A row stride of at least `floats` that is an odd number of cache lines, so that a walk down a
// column uses every set of the cache.
[[gnu::always_inline]] constexpr int64_t SpreadStride(int64_t floats) {
  constexpr int64_t kLineFloats = 16;
  return ((floats + kLineFloats - 1) / kLineFloats | 1) * kLineFloats;
}

}  // namespace dnnl_ops::brgemm
