// Kernels that compute a few lines of float32 pixels at once. Each source row's taps are combined
// along the row, and the lines that share a row share that work.
#pragma once

#include "kernels/window/kernels.h"

namespace dnnl_ops {

// Which of a band's rows each of its lines takes.
struct BandShape {
  static constexpr int kMostLines = 4;
  static constexpr int kMostTaps = 5;
  static constexpr int kMostRows = 8;

  [[gnu::always_inline]] constexpr int FirstRow(int line) const {
    return transposed ? (line + taps - 2) / 2 : line * stride;
  }
  [[gnu::always_inline]] constexpr int EndRow(int line) const {
    return transposed ? line / 2 + taps - 1 : line * stride + taps;
  }

  // Of the windows down the columns.
  int taps;
  int stride;
  int lines;
  // The most that a pixel may take. They must be adjacent.
  int columns;
  // Whether the lines are the inputs of windows at stride 2, and the rows their outputs.
  bool transposed = false;
};

struct WindowBand {
  struct Line {
    float divisor;
    // For each row from its first on.
    int32_t labels[BandShape::kMostTaps];
    float weights[BandShape::kMostTaps];
  };

  // A row that the edge of the image cuts off is absent, and has the offset of the nearest one.
  int64_t offsets[BandShape::kMostRows];
  bool present[BandShape::kMostRows];
  // It may be less than the shape's.
  int64_t line_count;
  Line lines[BandShape::kMostLines];
};

struct BandKernel {
  BandShape shape;
  // `line` describes the first line, but for its rows, and the gap to the next. The windows of a
  // maximum must not be empty. Returns false if a maximum may have met a NaN, which it gets wrong.
  bool (*run)(const WindowLine& line, const WindowBand& band);
};

struct BandKernels {
  static constexpr const char* kName = "window_band";
  template <Isa>
  static const BandKernels& For();

  // For windows of `taps` rows, `stride` apart, or 0 if most are the same as a neighbour's. Its
  // `run` is null if there is none. `wide_labels` are those of int32 or int64.
  BandKernel (*find)(WindowOp op, bool transposed, int64_t taps, int64_t stride, int64_t channels,
                     bool wide_labels);
};

}  // namespace dnnl_ops
