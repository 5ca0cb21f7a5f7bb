// A bfloat16 correlation on Intel's matrix unit, which needs evenly spaced rows. So the windows of
// a block of outputs are copied into rows, unless a Band serves, and every filter is a column.
#pragma once

#include <optional>

#include "kernels/amx/band.h"
#include "kernels/conv/correlation.h"
#include "kernels/matmul/amx.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::conv {

class PairedWindows {
 public:
  // The reason, or null.
  static const char* Declines(const Correlation& correlation);

  // The input and the weights are as for a paired Direct.
  PairedWindows(Correlation correlation, Target target);

  // [group][panel][tap][pair of input channels][width]
  int64_t PackedFloats() const { return PanelOffset(correlation_.groups, 0); }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;

  size_t bytes() const { return correlation_.bytes() + (band_ ? band_->bytes() : 0); }

 private:
  int64_t PanelOffset(int64_t group, int64_t panel) const {
    return (group * panels_.padded_columns() + panels_.Begin(panel)) * RoundUp(depth_, amx::kSide);
  }
  amx::Rows CopyWindows(const float* in, Range pixels, float* to) const;
  amx::Rows CopyBand(const float* in, Range pixels, float* to) const;
  void Multiply(const CorrelationArgs& args, const amx::Rows& windows, Range pixels, int64_t group,
                Range panels) const;

  // Its input channels count pairs.
  Correlation correlation_;
  const Tuning& tuning_;
  const brgemm::PackKernels& pack_;
  const brgemm::AmxKernels& amx_;
  brgemm::Panels panels_;
  int64_t depth_;
  int64_t row_stride_;
  std::optional<amx::Band> band_;
};

}  // namespace dnnl_ops::conv
