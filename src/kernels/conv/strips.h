// The inner loops of depthwise convolution, where the lanes of a vector are channels.
//
// A strip is up to twelve outputs along the width, for one vector of channels, held in registers.
// A filter row is cut into runs of up to three taps that move in step with the outputs, so that
// each input is loaded once for a whole run. Groups of two or four channels are the same, once for
// each channel of the group, picked within the vector.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "dnnl_ops/settings.h"

namespace dnnl_ops::conv {

constexpr int kMostRunTaps = 3;

// Output o of the line and tap t of the run meet at column o + t. Column 0 is at `in`.
struct StripRun {
  const float* in;
  // Where the first tap lies within a slot.
  int64_t weights;
  int64_t taps;
  // The columns that are not padding.
  Range inside;
};

// A line of outputs. Steps are in floats.
//
// Weights and their gradients are kept in a slot for each vector of channels, as [tap][channel of
// the group][lane] and one more vector for the bias gradient. If the channels end within a vector,
// the last slot overlaps the one before.
struct StripLine {
  const StripRun* runs;
  int64_t run_count;
  int64_t channels;
  int64_t group_size;
  int64_t slot_floats;
  int64_t outputs;
  // The outputs that read no padding.
  Range clear;
  int64_t in_step;
  int64_t weight_step;
  int64_t out_step;
  // Column 0 of up to two rows that no earlier line has read, for prefetching.
  const float* fresh_rows[2];
};

struct StripKernels {
  void (*correlate)(const StripLine& line, const float* slots, const float* bias, float* out);
  void (*add_gradient)(const StripLine& line, const float* dst_grad, float* slots);

  template <Isa>
  static const StripKernels& For();
};

}  // namespace dnnl_ops::conv
