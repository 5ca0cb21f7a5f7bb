// A bfloat16 correlation on Intel's matrix unit, which needs evenly spaced rows. So the windows of
// a block of outputs are copied into rows, unless a Band serves, and every filter is a column.
// Either copy is the source of A for the loops of matmul/driver.h.
#pragma once

#include <optional>

#include "kernels/amx/band.h"
#include "kernels/conv/correlation.h"
#include "kernels/matmul/format.h"

namespace dnnl_ops::conv {

class PairedWindows {
 public:
  // The reason, or null.
  static const char* Declines(const Correlation& correlation);

  // The input and the weights are as for a paired Direct.
  PairedWindows(Correlation correlation, Target target);

  // The depth is [tap][pair of input channels].
  int64_t PackedFloats() const { return format_.PackedFloats(); }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;

  size_t bytes() const { return correlation_.bytes() + (band_ ? band_->bytes() : 0); }

 private:
  amx::Rows CopyWindows(const float* in, Range pixels, float* to) const;
  amx::Rows CopyBand(const float* in, Range pixels, float* to) const;

  // Its input channels count pairs.
  Correlation correlation_;
  const brgemm::PackKernels& pack_;
  brgemm::Format format_;
  int64_t depth_;
  int64_t row_stride_;
  std::optional<amx::Band> band_;
};

}  // namespace dnnl_ops::conv
