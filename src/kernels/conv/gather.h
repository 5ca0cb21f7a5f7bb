// The forward pass and the weight gradient for a few source channels a group, where one tap would
// be too shallow a product. The source of a band of pixels is copied with its padding, from either
// layout. Element k of pixel p then lies at pixel_offset[p] + element_offset[k], so with these two
// lists the microkernel multiplies by the band's patches, or by their transpose, without their
// being formed. The forward pass runs on the loops of matmul/driver.h, with a band as its source.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/windows.h"
#include "kernels/matmul/format.h"

namespace dnnl_ops::conv {

class Gather {
 public:
  // It takes any number, but up to here it is the best way.
  static constexpr int64_t kFewChannels = 7;

  // The reason why not, or null.
  static const char* Declines(const ConvShape& shape);
  Gather(const ConvShape& shape, bool plain_source, Target target);

  // The depth is [channel][tap].
  int64_t PackedFloats() const { return format_.PackedFloats(); }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;
  void Run(const WeightGradientArgs& args) const;

  static size_t bytes() { return 0; }

 private:
  class Band;

  // Lines are counted by image, depth, segment of the width and row. No band crosses a plane of
  // them.
  int64_t Planes() const { return shape_.batch * shape_.axes[0].dst * segments_; }
  int64_t Cycles() const { return shape_.batch * shape_.DstPixels() * (PackedFloats() + 64) / 16; }

  // The weight gradient gives wide groups copies of their own, whose pixels use all cache sets.
  bool SplitsGroups() const { return shape_.groups > 1 && shape_.SrcPerGroup() > kFewChannels; }
  void AddBand(const WeightGradientArgs& args, const Band& band, int64_t index, bool first,
               float* sums) const;

  ConvShape shape_;
  bool plain_;
  const WindowKernels& windows_;
  const brgemm::PackKernels& pack_;
  int64_t depth_;
  brgemm::Format format_;
  // A band is some whole rows of one destination plane, or a part of one row.
  int64_t band_rows_;
  int64_t band_width_;
  int64_t segments_;
  int64_t copy_rows_;
};

}  // namespace dnnl_ops::conv
