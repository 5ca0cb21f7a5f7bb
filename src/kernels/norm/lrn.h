#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

// y = x * (k + scale * sum)^-beta, with the sum of squares over some channels before and after.
struct LrnFormula {
  int64_t before;
  int64_t after;
  double k;
  double scale;
  double beta;
};

// Rows of adjacent elements, which hold all the channels of some pixels.
struct LrnTile {
  int dtype;
  const void* x;
  // Null in the forward pass.
  const void* dy;
  void* result;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
  // How far on the next tile is.
  int64_t next;
  // Buffers of the type of computing. They hold the rows `buffer_pitch` apart, with zeros for
  // the channels past either end, and neighbouring channels `channel_pitch` apart.
  void* squares;
  // For the backward pass.
  void* shares;
  void* direct;
  int64_t buffer_pitch;
  int64_t channel_pitch;
};

struct LrnKernels {
  static constexpr const char* kName = "lrn";
  template <Isa>
  static const LrnKernels& For();
  static const LrnKernels& Float64();

  // It reads and writes the buffers in whole vectors, and puts zeros past a row's end.
  void (*run)(const LrnFormula& formula, const LrnTile& tile);
};

}  // namespace dnnl_ops
