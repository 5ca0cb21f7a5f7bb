// Pooling along rows whose windows are long, and the gradient of their averages.
//
// A row is copied with its padding, and cut into blocks as long as a window. Each window is then
// the end of one block and the start of the next, which two scans give, so the time is the same for
// any length. Nothing is subtracted, so a huge or non-finite value reaches only the windows that
// hold it. The blocks lie at the same columns wherever a tile starts.
#pragma once

#include "primitive/window/pass.h"

namespace dnnl_ops {

// Computes the same columns of line after line.
class LongRows {
 public:
  LongRows(const WindowPlan& plan, Range targets, int64_t channels, Scratch& scratch);

  // The line's windows are not read.
  void Run(const WindowLine& line) const;

 private:
  // Leaves the window that starts at each column of `padded_` in `joined_`.
  void Join() const;

  const WindowPlan& plan_;
  const AxisMap& map_;
  Range targets_;
  Range sources_;
  // From the start of a block.
  Range covered_;
  int64_t channels_;
  // A row of one channel is cut into pieces of whole blocks, which then take the place of channels.
  int64_t piece_ = 0;
  float* padded_;
  float* joined_;
  float* pieces_ = nullptr;
};

}  // namespace dnnl_ops
