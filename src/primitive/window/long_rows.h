// Pooling along rows whose windows are long, and the gradient of their averages.
//
// A row is copied with its padding. Each pass then makes windows about four times as long, at every
// column, from four of the last pass' and up to three single columns: 6, 25 and 101 taps, say. So
// the time grows with the logarithm of the length. Nothing is subtracted, so a huge or non-finite
// value reaches only the windows that hold it, and a sum is as accurate as a pairwise one. Every
// column goes through the same steps, wherever a tile starts.
#pragma once

#include "primitive/window/pass.h"

namespace dnnl_ops {

// The source columns that some target columns take.
Range LongRowSources(const WindowPlan& plan, Range targets);

// Computes the same columns of line after line.
class LongRows {
 public:
  LongRows(const WindowPlan& plan, Range targets, int64_t channels, Scratch& scratch);

  // The line's windows are not read.
  void Run(const WindowLine& line) const;

 private:
  // Leaves windows of `length` taps in `joined_`.
  void Join(int64_t length) const;

  const WindowPlan& plan_;
  const AxisMap& map_;
  Range targets_;
  Range sources_;
  Range covered_;
  int64_t channels_;
  float* padded_;
  float* joined_;
};

}  // namespace dnnl_ops
