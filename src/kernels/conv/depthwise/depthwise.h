// Depthwise convolution, and groups of two or four channels, in all three directions. It goes line
// by line through the output with all channels at once, so both tensors stream in memory order.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/depthwise/line.h"
#include "kernels/dispatch.h"

namespace dnnl_ops::conv {

class Depthwise {
 public:
  // The reason why not, or null.
  static const char* Declines(const ConvShape& shape);
  // With `gradient`, only the second Run may be used, and otherwise only the first.
  Depthwise(Correlation correlation, bool gradient, Target target);

  // The slots of strip.h.
  int64_t PackedFloats() const { return slots_ * slot_floats_; }
  int64_t slot_channels() const { return slot_channels_; }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;
  // For a forward correlation with one row of outputs. Row t of the filter reads at
  // args.in + tap_rows[t], unless that is kPadding.
  static constexpr int64_t kPadding = -1;
  void RunRow(const CorrelationArgs& args, const int64_t* tap_rows) const;
  // For a forward correlation.
  void Run(const WeightGradientArgs& args) const;

  size_t bytes() const;

 private:
  bool PlanLines(const depthwise::StripShape& shape, Target target);
  depthwise::StripArgs ArgsOf(const CorrelationArgs& args) const;
  void RunPieces(depthwise::StripArgs args, Range pieces) const;
  Range SlotChannels(int64_t slot) const;
  int64_t Cycles() const;

  Correlation correlation_;
  // One for each sweep of the width, in the order of the phases.
  std::vector<depthwise::Line> lines_;
  const brgemm::PackKernels& pack_;
  int64_t slot_channels_;
  int64_t slots_;
  int64_t slot_floats_;
  // Threads share pieces: the rows of the largest phase, with long ones cut into segments.
  Triple piece_grid_;
  int64_t pieces_;
};

}  // namespace dnnl_ops::conv
