// The inner loops of depthwise convolution, where the lanes of a vector are channels.
//
// A strip is up to eight outputs along the width, for one vector of channels, held in registers.
// Each input that it reads is loaded once and meets every tap of a filter row. Groups of two or
// four channels are the same, once for each channel of the group, picked within the vector.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::conv {

// A row of the input that the outputs read, and where its first tap lies within a slot.
struct StripRow {
  const float* in;
  int64_t weights;
};

// A line of outputs. Positions and steps are in floats.
//
// Weights and their gradients are kept in a slot for each vector of channels, as [tap][channel of
// the group][lane] and one more vector for the bias gradient. If the channels end within a vector,
// the last slot overlaps the one before.
struct StripLine {
  const StripRow* rows;
  int64_t row_count;
  int64_t row_floats;
  int64_t channels;
  int64_t group_size;
  int64_t slot_floats;

  // Output o and tap t meet at position first + o * in_step + t * tap_step of a row.
  int64_t outputs;
  int64_t first;
  int64_t in_step;
  int64_t tap_step;
  int64_t taps;
  int64_t weight_step;
  int64_t out_step;
  // How far ahead to prefetch.
  int64_t in_ahead;
  int64_t out_ahead;
};

struct StripKernels {
  void (*correlate)(const StripLine& line, const float* slots, const float* bias, float* out);
  void (*add_gradient)(const StripLine& line, const float* dst_grad, float* slots);

  template <Isa>
  static const StripKernels& For();
};

}  // namespace dnnl_ops::conv
