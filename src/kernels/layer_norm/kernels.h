#pragma once

#include "dnnl_ops/settings.h"
#include "kernels/rows/block.h"

namespace dnnl_ops {

// `mean` and `std_dev` start at the block's first row.
struct LayerNormKernels {
  static constexpr const char* kName = "layer_norm";
  template <Isa>
  static const LayerNormKernels& For();
  static const LayerNormKernels& Float64();

  // From x to y. Any output may be null.
  void (*forward)(const RowBlock& block, double eps, const void* gamma, const void* beta,
                  void* mean, void* std_dev);
  // From dy and x to dx, which may be null. It adds to dgamma and dbeta.
  void (*backward)(const RowBlock& block, const void* gamma, const void* mean, const void* std_dev,
                   void* dgamma, void* dbeta);
};

}  // namespace dnnl_ops
