// How Intel's matrix unit, AMX, finds the operands of a product. Sizes count units of 32 bits,
// which are four bytes or two bfloat16.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "runtime/target.h"

namespace dnnl_ops::amx {

// The rows of a register, and the units in each.
constexpr int64_t kSide = 16;
// B is packed in panels this wide, of which the last may be kSide wide. Each has its depth padded
// with zeros to a multiple of kSide.
constexpr int64_t kPanel = 2 * kSide;

// A, as `lines` runs of `count` evenly spaced rows. C has them one after the other.
struct Rows {
  const void* first;
  int64_t stride;
  int64_t count;
  int64_t lines = 1;
  int64_t line_stride = 0;
  // Unless null, where in a row each kSide of the depth lies. The depth is then a multiple of that.
  const int64_t* offsets = nullptr;
  // Unless 0, there is one line, and C leaves out the last `skipped` of every `period` rows.
  int64_t period = 0;
  int64_t skipped = 0;
};

// How many of `rows` to take at once, in whole pairs of registers. Weights that stay in L2 allow a
// low block. Others are read once for each block, which is then as tall as L2 allows.
inline int64_t BlockRows(const Tuning& tuning, int64_t rows, int64_t units_per_row,
                         int64_t weight_units) {
  const int64_t l2_units = tuning.l2_bytes / 4;
  const int64_t room = weight_units <= l2_units / 2 ? l2_units / 64 : l2_units / 2;
  const int64_t strips = Clamp(room / (units_per_row * kPanel), 1, 8);
  return Min(rows, EvenChunk(CeilDiv(rows, kPanel), strips) * kPanel);
}

// Whether weights are worth fetching ahead, given the number of blocks of rows. Where those are
// few, each worker reads only its share, which may stay in its L2.
inline bool FetchesWeights(const Tuning& tuning, int64_t bytes, int64_t blocks, int workers) {
  return bytes * Min(blocks, workers) / workers > tuning.l2_bytes * 5 / 8;
}

// How many columns of B to take at once: they stay in L2 while the next ones are fetched.
inline int64_t BlockColumns(const Tuning& tuning, int64_t depth) {
  return Clamp(tuning.l2_bytes / 4 / 16 / (depth * kPanel), 1, 8) * kPanel;
}

}  // namespace dnnl_ops::amx
