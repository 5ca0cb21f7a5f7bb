#pragma once

#include "base/integer.h"
#include "runtime/cpu.h"

namespace dnnl_ops {

// How many of `rows` to copy at once for Intel's matrix unit, in whole strips. Weights that stay in
// L2 allow a low block. Others are read once for each block, which is then as tall as L2 allows.
// Sizes are in units of 32 bits.
inline int64_t AmxBlockRows(int64_t rows, int64_t row_stride, int64_t weights) {
  constexpr int64_t kStripRows = 32;
  const int64_t l2_units = HostCpu().l2_bytes / 4;
  const int64_t room = weights <= l2_units / 2 ? l2_units / 32 : l2_units / 2;
  const int64_t strips = Clamp(room / (row_stride * kStripRows), 2, 8);
  return Min(rows, EvenChunk(CeilDiv(rows, kStripRows), strips) * kStripRows);
}

}  // namespace dnnl_ops
