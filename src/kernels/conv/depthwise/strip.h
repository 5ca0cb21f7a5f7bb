// The contract of the depthwise kernels, which are generated (generator.x86.cc) or precompiled
// (strip.simd.cc). The lanes of a vector are channels.
//
// A strip is a few outputs along the width. For each slot of channels it stays in registers while
// the rows of the filter pass. Groups of two or four channels are the same, once for each channel
// of the group, picked within the vector.
//
// Weights and their gradients are kept slot by slot, a vector or two of channels each, as
// [tap][channel of the group][lane] and one more row for the bias gradient. If the channels end
// within a slot, the last slot overlaps the one before.
#pragma once

#include <cstdint>

#include "kernels/dispatch.h"
#include "kernels/epilogue.h"

namespace dnnl_ops::conv::depthwise {

// What is fixed in a kernel. Output o and tap t meet at column o * stride + t * dilation.
struct StripShape {
  int64_t width;
  // Vectors in a slot. Precompiled kernels have one.
  int64_t vectors;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  // The columns that are not padding.
  int64_t first_column;
  int64_t end_column;
  // From one tap's weights to the next's, in taps of the filter.
  int64_t tap_step;
  int64_t group_size;
  // The weight gradient: `out` is read, and `slots` is added to.
  int64_t gradient;
  // Whether to prefetch, which slows a kernel whose arrays are in the cache.
  int64_t prefetches;
};

// A row of the filter: where it reads, from StripArgs::in, and where its first tap lies in a slot.
struct StripRow {
  int64_t in;
  int64_t weights;
};

// Steps are in floats.
struct StripArgs {
  const StripShape* shape;
  // Column 0.
  const float* in;
  int64_t column_step;
  const StripRow* rows;
  const StripRow* rows_end;
  float* slots;
  int64_t slot_floats;
  const float* bias;
  float* out;
  int64_t out_step;
  int64_t channels;
  // Offsets from `in` of what the next strip reads from afar. The second serves at stride 2.
  int64_t prefetch[2];
  // As in brgemm::TileArgs. Where slots overlap, the addend must not be the output.
  int64_t accumulate;
  int64_t addend_distance;
  const float* bounds;
  // Line applies it to each finished strip.
  const Activation* function;
};

using StripFunction = void (*)(const StripArgs* args);

struct PrecompiledStrips {
  static constexpr int kMostWidth = 8;

  StripFunction (*find)(const StripShape& shape);

  template <Isa>
  static const PrecompiledStrips& For();
};

// Generated kernels need a whole vector of channels. They give 0 for a filter that they do not
// take.
int64_t MostGeneratedWidth(const StripShape& shape, Isa isa);
// Null if the system refuses executable memory.
StripFunction GeneratedStrip(const StripShape& shape, Isa isa);

}  // namespace dnnl_ops::conv::depthwise
