// Products of bfloat16 pairs (widen.h) on Intel's matrix unit, which rounds as the vector
// instruction does.
#pragma once

#include "kernels/amx/operands.h"
#include "kernels/matmul/tile.h"

namespace dnnl_ops::brgemm {

struct AmxKernels {
  // Does all of `a`, which replaces args.a, for args.columns of B, and meanwhile fetches
  // `prefetch_floats`. It takes no repeats and no table.
  using Function = void (*)(const TileArgs& args, const amx::Rows& a, int64_t prefetch_floats);
  Function run;
  // The same where C and the addend are bfloat16.
  Function run_rounded;

  // Filled only for AVX-512.
  template <Isa>
  static const AmxKernels& For();
};

}  // namespace dnnl_ops::brgemm
