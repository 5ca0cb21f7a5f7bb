// Decides what Winograd's algorithm may compute, so that fast math is as safe as the textbook's.
//
// The transforms mix all pixels of a tile, so every result of the tile has a rounding error in
// proportion to the tile's largest pixel, even if its own window does not hold that pixel. A tile
// in which this would show is "uneven", and is computed directly. That also covers windows of
// zeros beside other values, values that are not finite, and values that a transform would
// overflow. A pixel's size is that of its largest channel. A verdict depends on no other sample,
// except in the weight gradient, which sums over all of them.
#pragma once

#include <cstdint>

#include "kernels/conv/winograd/magnitudes.h"
#include "kernels/conv/winograd/tiling.h"

namespace dnnl_ops::conv::winograd {

// Whether all are whole numbers, or all are small multiples of one power of two, as the weights of
// counting masks and of box and binomial filters are. Users expect sums of those to be exact. The
// answer for ordinary numbers comes from the first few.
bool AreCounts(const float* values, int64_t count);

// Writes the size of the largest weight that each input channel meets. Returns false, and may write
// nothing, if the weights need the textbook's sums: if they are counts, if a tap is zero in every
// filter and so promises that its input is ignored, or if a transform would overflow.
bool WeighChannels(const Correlation& correlation, const float* weights, Isa isa,
                   float* channel_weights);

class Screen {
 public:
  Screen(const Tiling& tiling, Isa isa);

  // For the forward pass and the data gradient. `in` and `channel_weights` start at the first of a
  // group's `channels`. Sets a flag for each tile, and returns how many are uneven.
  int64_t MarkForOutputs(const TilePlaces& tiles, const float* in, const float* channel_weights,
                         int64_t channels, bool* uneven) const;

  // The same for the weight gradient, over some channels of each of its two arrays.
  struct Channels {
    const float* first;
    int64_t count;
  };
  int64_t MarkForWeights(const TilePlaces& tiles, Channels src, Channels dst_grad,
                         bool* uneven) const;

 private:
  MeasureArgs InputsToMeasure(const TilePlaces& tiles, int64_t piece, Channels in,
                              Grid* grids) const;

  Tiling tiling_;
  const MagnitudeKernels& kernels_;
};

}  // namespace dnnl_ops::conv::winograd
