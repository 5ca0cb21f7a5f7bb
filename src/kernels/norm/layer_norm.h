#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/rows/block.h"

namespace dnnl_ops {

struct RowNorm {
  // False for RMS norm, which has neither a mean nor beta.
  bool centred;
  // Whether a row's spread is 1 / sqrt(variance + eps), or that root itself.
  bool inverse;
  double eps;
  const void* gamma;
  const void* beta;
};

// `mean` and `spread` start at the block's first row.
struct LayerNormKernels {
  static constexpr const char* kName = "layer_norm";
  template <Isa>
  static const LayerNormKernels& For();
  static const LayerNormKernels& Float64();

  // From x to y. Any output may be null.
  void (*forward)(const RowBlock& block, const RowNorm& norm, void* mean, void* spread);
  // From dy and x to dx, which may be null. It adds to dgamma and dbeta.
  void (*backward)(const RowBlock& block, const RowNorm& norm, const void* mean, const void* spread,
                   void* dgamma, void* dbeta);
};

}  // namespace dnnl_ops
