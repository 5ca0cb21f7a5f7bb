// The weight gradient by Winograd's algorithm: at each point, a product of the transformed source
// and the transformed output gradient, summed over tiles.
//
// Loops, outermost first: parts of the tiles, groups, chunks of tiles, strips of filters, blocks of
// source channels, points. Each chunk's sums go back to taps at once, where they take least room.
// A chunk's uneven tiles (screen.h) are left out, and their terms are added to the sums directly.
#pragma once

#include "kernels/conv/winograd/screen.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::conv::winograd {

class WeightGradient {
 public:
  WeightGradient(Correlation forward, const Tiling& tiling, Target target);

  // False if both arrays are counts (screen.h), whose exact sums are left to another kernel.
  bool Run(const WeightGradientArgs& args) const;

 private:
  struct Operand;
  struct Chunk;

  Range StripPanels(int64_t strip) const;
  int64_t SumsOffset(int64_t group, int64_t strip) const;
  void TransformSource(const float* src, const Chunk& chunk) const;
  void AddProducts(const Chunk& chunk, Range panels, const Operand& gradients, float* sums) const;
  void AddStrip(const float* dst_grad, const Chunk& chunk, int64_t strip, float* sums) const;
  void AddDirectly(const WeightGradientArgs& args, PixelRuns runs, int64_t group, int64_t strip,
                   float* sums) const;
  void RunGroups(const WeightGradientArgs& args, Range tiles, Range groups, Range strips,
                 float* sums) const;
  void StoreStrip(const WeightGradientArgs& args, int64_t group, int64_t strip,
                  const float* sums) const;

  Correlation correlation_;
  Tiling tiling_;
  Screen screen_;
  const TransformKernels& transforms_;
  const brgemm::PackKernels& pack_;
  brgemm::Panels panels_;
  brgemm::Panels direct_panels_;
  int64_t groups_at_once_;
  int64_t strip_panels_;
  int64_t strips_;
  int64_t block_channels_;
  int64_t blocks_per_piece_;

  // The tiles are summed in this many parts, which follow from the shape alone.
  int64_t parts_ = 1;
};

}  // namespace dnnl_ops::conv::winograd
