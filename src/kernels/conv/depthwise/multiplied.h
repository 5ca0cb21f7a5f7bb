// A depthwise layer with several filters for each source channel. As a product it would fill a few
// lanes of each vector. With each source channel repeated for its filters it is an ordinary
// depthwise layer, whose weights lie just the same.
#pragma once

#include "kernels/conv/depthwise/depthwise.h"

namespace dnnl_ops::conv {

class Multiplied {
 public:
  // The reason why not, or null.
  static const char* Declines(const ConvShape& shape, Direction direction, Target target);
  Multiplied(const ConvShape& shape, Direction direction, Depthwise::Use use, Target target);

  int64_t slot_channels() const { return plan_.slot_channels(); }
  int64_t PackedFloats() const { return plan_.PackedFloats(); }
  void Pack(const float* weights, float* packed) const { plan_.Pack(weights, packed); }
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;
  void Run(const WeightGradientArgs& args) const;

  size_t bytes() const { return plan_.bytes(); }

 private:
  // Of the images that go through the plan at once.
  int64_t SourceFloats() const { return images_ * shape_.SrcPixels() * shape_.src_channels; }
  int64_t DestinationFloats() const { return images_ * shape_.DstPixels() * shape_.dst_channels; }
  void Repeat(const float* src, float* repeated) const;
  void AddUp(const float* repeated, const CorrelationArgs& args) const;

  ConvShape shape_;
  Direction direction_;
  int64_t images_;
  Depthwise plan_;
};

}  // namespace dnnl_ops::conv
