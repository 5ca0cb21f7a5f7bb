// The product of bytes on Intel's matrix unit.
#pragma once

#include "kernels/amx/operands.h"
#include "kernels/matmul/int8/product.h"

namespace dnnl_ops::int8 {

struct AmxKernels {
  // As ProductKernels::bytes.multiply, with `a` for args.a and any number of panels. Meanwhile it
  // may fetch as many as follow them.
  void (*multiply)(const ProductArgs& args, const amx::Rows& a, bool fetches);

  // Filled only for AVX-512.
  template <Isa>
  static const AmxKernels& For();
};

}  // namespace dnnl_ops::int8
