#pragma once

#include "kernels/elementwise/kernels.h"

namespace dnnl_ops {

// The commonest arithmetic on int32, which wraps. The rest is done in int64, by IntegerKernel.
struct Int32Kernels {
  static constexpr const char* kName = "binary-int32";
  template <Isa>
  static const Int32Kernels& For();

  // By kind, and null for the others. For kAdd, p must be an int32.
  MapKernel binary[kCheapBinaryKinds];
};

}  // namespace dnnl_ops
