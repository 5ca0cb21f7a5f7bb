// Products of bfloat16 pairs (pairs.h) on Intel's matrix unit, which rounds as the vector
// instruction does.
#pragma once

#include "kernels/gemm/tile.h"

namespace dnnl_ops::brgemm {

struct AmxKernels {
  // Does all `rows` of a row-major A for one packed panel, of args.columns, and meanwhile fetches
  // `prefetch_floats`. It takes no repeats and no table.
  void (*run_panel)(const TileArgs& args, int64_t rows, int64_t prefetch_floats);

  // Filled only for AVX-512.
  template <Isa>
  static const AmxKernels& For();
};

}  // namespace dnnl_ops::brgemm
