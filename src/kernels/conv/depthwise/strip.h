// The contract of the depthwise kernels, which are generated (generator.x86.cc) or precompiled
// (strip.simd.cc). The lanes of a vector are channels.
//
// A strip is a few outputs along the width, in one row or several. For each slot of channels it
// stays in registers while the filter passes. Small groups are the same, once for each channel of
// the group, picked within the slot.
//
// Weights and their gradients are kept slot by slot, a vector or two of channels each, as
// [tap][channel of the group][lane] and one more row for the bias gradient. If the channels end
// within a slot, the last slot overlaps the one before.
#pragma once

#include <cstdint>

#include "kernels/dispatch.h"
#include "kernels/epilogue.h"

namespace dnnl_ops::conv::depthwise {

// Output o and tap t meet at input o * stride + t * dilation.
struct StripAxis {
  [[gnu::always_inline]] int64_t Inputs() const {
    return (outputs - 1) * stride + (taps > 1 ? taps - 1 : 0) * dilation + 1;
  }

  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  // The inputs that are not padding.
  int64_t first;
  int64_t end;
  // From one tap's weights to the next's, in taps of the filter.
  int64_t tap_step;
};

// What is fixed in a kernel. Precompiled ones have one row of one tap, one vector and float32.
struct StripShape {
  StripAxis rows;
  StripAxis columns;
  // In a slot.
  int64_t vectors;
  int64_t group_size;
  // Of `in`, `out` and the addend.
  int64_t dtype;
  // The weight gradient: `out` is read, and `slots` is added to.
  int64_t gradient;
  // Whether to prefetch, which slows a kernel whose arrays are in the cache.
  int64_t prefetches;
};

// The taps of a StripShape are a block of the filter: a row, or a whole plane. This says where one
// reads, in bytes from StripArgs::in, and where its first tap lies, in floats from a slot.
struct StripBlock {
  int64_t in;
  int64_t weights;
};

// Steps are in bytes.
struct StripArgs {
  const StripShape* shape;
  // Input 0 of both axes.
  const char* in;
  // Of each row of inputs, for a strip with several.
  const int64_t* row_offsets;
  int64_t row_step;
  int64_t column_step;
  const StripBlock* blocks;
  const StripBlock* blocks_end;
  float* slots;
  int64_t slot_floats;
  // With bfloat16, the low half of a NaN must be zero.
  const float* bias;
  char* out;
  int64_t out_row_step;
  int64_t out_column_step;
  int64_t channels;
  // From `in` to what is fetched. For a strip of one row, that is the last row of the next strip.
  // For a taller one it is its share of the next band, and likewise from `out`.
  int64_t prefetch;
  int64_t prefetch_out;
  // As in brgemm::TileArgs. Where slots overlap, the addend must not be the output.
  int64_t accumulate;
  int64_t addend_distance;
  const float* bounds;
  // Plane applies it to each finished strip, which must be float32.
  const Activation* function;
};

using StripFunction = void (*)(const StripArgs* args);

struct PrecompiledStrips {
  static constexpr int kMostWidth = 8;

  StripFunction (*find)(const StripShape& shape);

  template <Isa>
  static const PrecompiledStrips& For();
};

struct StripSize {
  int64_t rows;
  int64_t columns;
};

// For a shape whose rows have all the taps of a plane. Generated kernels need a whole slot of
// channels, and have no columns for a filter that they do not take.
StripSize LargestGeneratedStrip(const StripShape& shape, Isa isa);
// Null if the system refuses executable memory.
StripFunction GeneratedStrip(const StripShape& shape, Isa isa);

}  // namespace dnnl_ops::conv::depthwise
