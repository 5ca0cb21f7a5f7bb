// Copies between a row of an image and evenly spaced, possibly overlapping windows on it.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::conv {

// Window i of `count` covers `length` floats of the row from first + i * step, and may stick out at
// either end. Its copy lies at i * line_stride, and may be overrun by a vector.
struct Windows {
  int64_t row_floats;
  int64_t first;
  int64_t step;
  int64_t length;
  int64_t count;
  int64_t line_stride;
};

// The first `count` groups of `floats` channels of each pixel. Their copies lie `stride` apart.
struct Slices {
  int64_t pixel_floats;
  int64_t count;
  int64_t floats;
  int64_t stride;
};

struct WindowKernels {
  // What sticks out reads as zero.
  void (*gather)(const Windows& windows, const float* row, float* lines);
  // The same for one window on each of `count` rows, which are `step` apart.
  void (*copy_rows)(const Windows& windows, const float* first_row, float* lines);
  // The same, but each group's channels go to lines of their own. Windows hold whole pixels.
  void (*split_rows)(const Windows& windows, const Slices& slices, const float* first_row,
                     float* lines);
  // Adds `rows` sets of lines, each `length` further on, to as many rows. What sticks out is
  // dropped.
  void (*scatter_add)(const Windows& windows, const float* lines, int64_t rows, int64_t row_stride,
                      float* first_row);

  template <Isa>
  static const WindowKernels& For();
};

}  // namespace dnnl_ops::conv
