// The product of bytes on Intel's matrix unit.
#pragma once

#include "kernels/int8/product.h"

namespace dnnl_ops::int8 {

struct AmxKernels {
  // As ProductKernels::bytes.multiply, for one panel.
  void (*multiply)(const ProductArgs& args);

  // Filled only for AVX-512.
  template <Isa>
  static const AmxKernels& For();
};

}  // namespace dnnl_ops::int8
