// One phase of a correlation by Winograd's algorithm.
//
// A thread takes a block of tiles and transforms their inputs. Then, for a few panels of output
// channels at a time, it multiplies at every point and transforms the products into the output.
// Inputs lie as [point][tile][piece][channel], and products as [point][tile][channel].
#pragma once

#include "kernels/conv/winograd/tiling.h"
#include "kernels/gemm/panel.h"

namespace dnnl_ops::conv::winograd {

class Correlate {
 public:
  // `correlation` must outlive this object.
  Correlate(const Correlation& correlation, const Tiling& tiling, Target target);

  // [group][panel][point][piece][input channel][width]
  int64_t PackedFloats() const { return PanelOffset(correlation_.groups, 0); }
  void Pack(const float* weights, float* packed) const;
  // False if it met a value that is not finite; the output must then be computed another way.
  // Even so it goes through all cells, and treats them as TransformArgs::epilogue says.
  bool Run(CorrelationArgs args) const;

 private:
  struct Block;

  int64_t PanelOffset(int64_t group, int64_t panel) const;
  void PackPanel(const float* weights, int64_t group, int64_t panel, float* to) const;
  void Multiply(const Block& block, Range panels, const float* filters,
                const float* next_filters) const;
  bool RunBlock(const CorrelationArgs& args, Range tiles, Range units) const;

  const Correlation& correlation_;
  Tiling tiling_;
  const TransformKernels& transforms_;
  const brgemm::PackKernels& pack_;
  brgemm::Panels panels_;
  int64_t depth_;
  int64_t groups_at_once_;
};

}  // namespace dnnl_ops::conv::winograd
