// How weights of 4 or 8 bits, with a scale for each block of the depth, lie in their pack.
//
// Lanes are columns, and a panel is two vectors wide. A run is 32 elements of the depth, or 16
// where blocks are no multiple of 32. A block is padded to whole runs, and a panel is read from
// front to back:
//
//   for each block    the columns' scales, and their zero points if there are any
//     for each run    for each 32 bits of codes, those of each column
//
// The 32 bits hold 4 codes of 8 bits, or 8 of 4 bits with the first four in the low nibbles.
//
// A core reads memory faster from several places at once. So neighbouring panels, which few rows
// multiply side by side, lie far apart, and each is followed by the panel kStreams further on.
#pragma once

#include <cstdint>

#include "base/integer.h"

namespace dnnl_ops::blocks {

constexpr int kPanelVectors = 2;
constexpr int kLongRun = 32;
constexpr int kShortRun = 16;
// On two Zen 3 cores, four streams each read 1.4 times as fast as one, and eight no faster.
constexpr int kStreams = 4;

enum class Zeros { kMiddle, kBytes, kFloats };
// Scales take 16 bits where that loses nothing.
enum class Scales { kFloat32, kFloat16, kBfloat16 };

// What the weights of one product have in common.
struct Encoding {
  int64_t depth;
  int64_t block_size;
  // 2, 4 or 8. Codes of 2 bits are packed as 4.
  int bits;
  Zeros zeros;
};

struct PackLayout {
  [[gnu::always_inline]] int64_t HeaderBytes(Scales scales) const {
    const int zero_bytes = zeros == Zeros::kMiddle ? 0 : zeros == Zeros::kBytes ? 1 : 4;
    return ScaleBytes(scales) + panel_width * zero_bytes;
  }
  [[gnu::always_inline]] int64_t ScaleBytes(Scales scales) const {
    return panel_width * (scales == Scales::kFloat32 ? 4 : 2);
  }
  [[gnu::always_inline]] int64_t PanelBytes(Scales scales) const {
    return blocks * HeaderBytes(scales) + runs * run_bytes;
  }

  int64_t panel_width;
  int64_t blocks;
  int64_t runs;
  int64_t runs_per_block;
  int64_t run_depth;
  int64_t run_bytes;
  // 4 or 8.
  int bits;
  Zeros zeros;
  // The zero point of Zeros::kMiddle.
  float middle;
};

}  // namespace dnnl_ops::blocks
