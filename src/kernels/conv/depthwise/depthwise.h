// Depthwise convolution, and groups that fit a vector or two, in all three directions. It goes band
// by band through the output with all channels at once, so both tensors stream in memory order.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/depthwise/plane.h"
#include "kernels/dispatch.h"

namespace dnnl_ops::conv {

class Depthwise {
 public:
  // The reason why not, or null.
  static const char* Declines(const ConvShape& shape);
  // Which of the three ways to run it is planned for.
  enum class Use { kArrays, kRing, kWeightGradient };
  // Activations, and a sum, are of `dtype`.
  Depthwise(Correlation correlation, Use use, int dtype, Target target);
  // Only generated kernels take groups of more than four channels, and 16-bit activations.
  bool exists() const { return exists_; }
  int dtype() const { return dtype_; }

  // The slots of strip.h.
  int64_t PackedFloats() const { return slots_ * slot_floats_; }
  int64_t slot_channels() const { return slot_channels_; }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed. With 16-bit activations the epilogue may have no function.
  void Run(const CorrelationArgs& args) const;
  // For a float32 forward correlation of one image with no dilation, a band of output rows at a
  // time. Input row y lies at args.in + y % ring_rows * ring_stride, and the band at args.out.
  int64_t bands() const { return planes_.front().bands(); }
  Range BandRows(int64_t band) const;
  void RunBand(const CorrelationArgs& args, int64_t band, int64_t ring_rows,
               int64_t ring_stride) const;
  // For a forward correlation.
  void Run(const WeightGradientArgs& args) const;

  size_t bytes() const;

 private:
  bool PlanPlanes(const depthwise::StripShape& shape, Target target);
  depthwise::StripArgs ArgsOf(const CorrelationArgs& args) const;
  void RunPieces(depthwise::StripArgs args, Range pieces) const;
  Range SlotChannels(int64_t slot) const;
  int64_t Cycles() const;

  Correlation correlation_;
  int dtype_;
  int64_t element_bytes_;
  bool exists_;
  // One for each phase.
  std::vector<depthwise::Plane> planes_;
  const brgemm::PackKernels& pack_;
  int64_t slot_channels_;
  int64_t slots_;
  int64_t slot_floats_;
  // Threads share pieces: the bands of the largest phase, with long ones cut into segments.
  Triple piece_grid_;
  int64_t pieces_;
};

}  // namespace dnnl_ops::conv
