// The forward pass and the weight gradient for a few source channels a group, where one tap would
// be too shallow a product. The source of a band of pixels is copied with its padding, from either
// layout. Element k of pixel p then lies at pixel_offset[p] + element_offset[k], so with these two
// lists the microkernel multiplies by the band's patches, or by their transpose, without their
// being formed.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/windows.h"
#include "kernels/matmul/panel.h"

namespace dnnl_ops::conv {

class Gather {
 public:
  // It takes any number, but up to here it is the best way.
  static constexpr int64_t kFewChannels = 7;

  // The reason why not, or null.
  static const char* Declines(const ConvShape& shape);
  Gather(const ConvShape& shape, bool plain_source, Target target);

  // [group][panel][channel][tap][width]
  int64_t PackedFloats() const { return shape_.groups * panels_.padded_columns() * depth_; }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;
  void Run(const WeightGradientArgs& args) const;

  static size_t bytes() { return 0; }

 private:
  struct Band;

  template <typename Visit>
  void ForEachBand(const float* src, Range bands, bool with_ones, const Visit& visit) const;
  void Stage(const float* src, const GridCursor& band, float* copy) const;
  int64_t Cycles() const { return shape_.batch * shape_.DstPixels() * (PackedFloats() + 64) / 16; }

  ConvShape shape_;
  bool plain_;
  const WindowKernels& windows_;
  const Tuning& tuning_;
  const brgemm::PackKernels& pack_;
  brgemm::Panels panels_;
  int64_t depth_;
  // A band is some whole rows of one destination plane, or a part of one row.
  int64_t band_rows_;
  int64_t band_width_;
  Triple band_grid_;
  int64_t bands_;
  // The copy is [channel, if plain][depth tap][row][pixel][channel, if not].
  int64_t copy_rows_;
  int64_t copy_row_stride_;
};

}  // namespace dnnl_ops::conv
