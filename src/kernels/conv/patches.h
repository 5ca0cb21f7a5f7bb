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
  PatchWeightGradient(const ConvShape& shape, Target target);

  void Run(const WeightGradientArgs& args) const;

 private:
  ConvShape shape_;
  brgemm::Gemm gemm_;
  const WindowKernels& windows_;
  const brgemm::PackKernels& pack_;
};

}  // namespace dnnl_ops::conv
