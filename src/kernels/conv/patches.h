// Convolution as a product with the matrix of patches: a line for each destination pixel, holding
// all that the pixel reads. The GEMM asks for it a block at a time, so it is never held whole.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/windows.h"
#include "kernels/gemm/gemm.h"

namespace dnnl_ops::conv {

// A patch is ordered as the source is: [channel][tap] if that is plain, otherwise [tap][channel].
// One more column, all ones, follows it; its product with a gradient is the bias gradient.
class Patches {
 public:
  Patches(const ConvShape& shape, bool plain_source, Target target);

  const ConvShape& shape() const { return shape_; }
  int64_t columns() const { return shape_.SrcPerGroup() * shape_.Taps(); }
  // Whether the order of a patch is that of the plain weights.
  bool InWeightOrder() const { return plain_ || shape_.Taps() == 1 || shape_.SrcPerGroup() == 1; }
  void Fill(const float* src, int64_t group, Range pixels, Range columns, float* to,
            int64_t stride) const;

 private:
  ConvShape shape_;
  bool plain_;
  const WindowKernels& kernels_;
};

// The forward pass for a few source channels, where one tap would be too shallow a product.
class PatchForward {
 public:
  PatchForward(const ConvShape& shape, bool plain_source, Target target);

  int64_t PackedFloats() const { return gemm_.PackedFloats(); }
  void Pack(const float* weights, float* packed) const;
  // Needs args.packed.
  void Run(const CorrelationArgs& args) const;

 private:
  Patches patches_;
  gemm::Gemm gemm_;
};

// The weight gradient of any convolution.
class PatchWeightGradient {
 public:
  PatchWeightGradient(const ConvShape& shape, bool plain_source, Target target);

  void Run(const WeightGradientArgs& args) const;

 private:
  Patches patches_;
  gemm::Gemm gemm_;
  const gemm::PackKernels& pack_;
};

}  // namespace dnnl_ops::conv
