// The weight gradient of any convolution, as a product with the matrix of patches: a line for each
// destination pixel, holding all that the pixel reads. The GEMM asks for it a block at a time, so
// it is never held whole.
#pragma once

#include "kernels/conv/correlation.h"
#include "kernels/conv/windows.h"
#include "kernels/matmul/gemm.h"

namespace dnnl_ops::conv {

class PatchWeightGradient {
 public:
  // Whether both activations can be bfloat16 and be multiplied in pairs of pixels (matmul/widen.h).
  static bool CanPair(const ConvShape& shape, Target target);

  PatchWeightGradient(const ConvShape& shape, Target target, bool paired = false);

  void Run(const WeightGradientArgs& args) const;

 private:
  ConvShape shape_;
  bool paired_;
  brgemm::Gemm gemm_;
  const WindowKernels& windows_;
  const brgemm::PackKernels& pack_;
  const brgemm::WidenKernels& widen_;
};

}  // namespace dnnl_ops::conv
