#pragma once

#include <cstdint>

namespace dnnl_ops {

// The part of an (outer, axis, inner) array that one call of a row kernel works on: `outer` slices,
// and `width` adjacent rows of each. A block of several slices has their full width, so its rows
// are consecutive in an (outer, inner) array. No size is 0.
struct RowBlock {
  // Adjacent rows go through a kernel in strips of at most this many.
  static constexpr int64_t kStripRows = 64;
  // Rows of adjacent elements go four at a time, until that would crowd the first-level cache.
  static constexpr int64_t kLongRow = 768;

  int64_t outer;
  int64_t axis;
  int64_t inner;
  int64_t width;

  const void* inputs[2];  // The second may be null.
  void* output;           // May be null, or exactly one of the inputs.
  // Where inner > 1, room for axis * kStripRows floats per input, aligned to a cache line. One row
  // that has it is summed as adjacent rows are.
  float* strips;
};

}  // namespace dnnl_ops
