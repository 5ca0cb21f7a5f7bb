// A correlation with a few output channels, which would leave most lanes of a vector idle. Here the
// columns of the product are all pairs of tap and output channel instead: each input pixel computes
// its share of every output that it touches, and the shares are then added up.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/windows.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::conv {

class Scatter {
 public:
  // It takes more, but up to here it is the best way.
  static int64_t FewOutputs(Target target) { return Max(4, VectorLanes(target.isa) / 2); }

  // The reason why not, or null.
  static const char* Declines(const ConvShape& shape, Direction direction, Target target);
  Scatter(const ConvShape& shape, Direction direction, Target target);

  // [depth tap][panel][input channel][width]
  int64_t PackedFloats() const;
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;

  size_t bytes() const { return correlation_.bytes(); }

 private:
  void AddPlane(const float* in, const float* packed, Range out_rows, Range out_columns,
                float* out) const;

  Correlation correlation_;
  // With the output as the source: input i and tap t meet at output i * stride + t * dilation -
  // pad.
  std::array<ConvAxis, 3> axes_;
  brgemm::Panels panels_;
  const WindowKernels& kernels_;
};

}  // namespace dnnl_ops::conv
