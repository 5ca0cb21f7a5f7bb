// A tile of one to three rows has too few sums in flight to read weights as fast as L2 gives them.
// These kernels do several panels side by side instead. Each sum is taken in the same order as in
// the usual tile, so a row's result does not depend on which of them computes it.
#pragma once

#include "kernels/matmul/tile.h"

namespace dnnl_ops::brgemm {

constexpr int kMostLowRows = 3;

struct LowTiles {
  // Each does so many panels of the usual width, args.b_step apart, for a row-major A.
  TileFunction by_panels[4] = {};
  // 1 where the usual tile does as well.
  int64_t most_panels = 1;
};

struct LowTileKernels {
  LowTiles (*find)(int64_t rows, int b_dtype);

  template <Isa>
  static const LowTileKernels& For();
};

}  // namespace dnnl_ops::brgemm
