// One phase of a correlation by Winograd's algorithm.
//
// With many tiles, a worker takes its own through all three steps, a block at a time:
//
//   for each block of tiles                 screen them, and transform their inputs
//     for each few panels of output channels
//       for each point                      a GEMM of tiles x input channels x panels
//       transform the products into the output
//
// With few tiles for each worker, that would repeat the first step or read all filters for a tile
// or two. Each step is then a parallel region of its own, and the products are divided by points.
//
// Inputs lie as [point][tile][piece][channel], and products as [point][tile][channel].
// Uneven tiles (screen.h) are left out, and go to the direct kernel afterwards.
#pragma once

#include "kernels/conv/direct.h"
#include "kernels/conv/winograd/screen.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::conv::winograd {

class Correlate {
 public:
  // `correlation` must outlive this object.
  Correlate(const Correlation& correlation, const Tiling& tiling, Target target);

  // [group][panel][point][piece][input channel][width]
  int64_t PackedFloats() const { return PanelOffset(correlation_.groups, 0); }
  void Pack(const float* weights, float* packed) const;

  // Run sets a flag for each group and tile, and leaves the outputs of the uneven ones untouched.
  // It returns whether there are any. RunUneven then computes them, from the pack of `direct`.
  int64_t FlagCount() const { return correlation_.groups * TileCount(); }
  bool Run(CorrelationArgs args, const float* channel_weights, bool* uneven) const;
  void RunUneven(const Direct& direct, const CorrelationArgs& args, const bool* uneven) const;

 private:
  struct Block;

  int64_t TileCount() const { return correlation_.batch * tiling_.tiles_per_image(); }
  int64_t PanelOffset(int64_t group, int64_t panel) const;
  void PackPanel(const float* weights, int64_t group, int64_t panel, float* to) const;
  void Multiply(const Block& block, Range own_points, Range panels, const float* filters,
                const float* next_filters) const;
  Block TakeBlock(int64_t tiles, int64_t groups, int64_t columns, Scratch& scratch) const;
  void TransformInputs(const float* in, const TilePlaces& tiles, Range channels,
                       const Block& block) const;
  void TransformOutputs(const CorrelationArgs& args, const TilePlaces& tiles, Range channels,
                        const Block& block) const;
  void RunStepByStep(const CorrelationArgs& args, const float* channel_weights, int64_t cycles,
                     bool* uneven) const;
  void RunGroups(const CorrelationArgs& args, const TilePlaces& tiles, Range groups,
                 Range panels) const;
  void RunBlock(const CorrelationArgs& args, const float* channel_weights, Range tiles, Range units,
                bool* uneven) const;

  const Correlation& correlation_;
  Tiling tiling_;
  Screen screen_;
  const Tuning& tuning_;
  const TransformKernels& transforms_;
  const brgemm::PackKernels& pack_;
  brgemm::Panels panels_;
  int64_t depth_;
  int64_t groups_at_once_;
};

}  // namespace dnnl_ops::conv::winograd
