// How baseline code reaches kernels that are compiled once per ISA.
//
// A family declares a table of function pointers with `template <Isa> static const Table& For();`,
// and its *.simd.cc file defines `For<simd::kIsa>()` with DNNL_OPS_EXPORT_KERNELS.
#pragma once

#include "runtime/target.h"

namespace dnnl_ops {

template <typename Table>
const Table& KernelsFor([[maybe_unused]] Isa isa) {
#if defined(__x86_64__) && !defined(DNNL_OPS_WITHOUT_AVX512)
  if (isa == Isa::kAvx512) return Table::template For<Isa::kAvx512>();
#endif
#if defined(__x86_64__) && !defined(DNNL_OPS_WITHOUT_AVX2)
  if (isa == Isa::kAvx2) return Table::template For<Isa::kAvx2>();
#endif
#if defined(DNNL_OPS_WITH_SVE256)
  if (isa == Isa::kSve256) return Table::template For<Isa::kSve256>();
#endif
#if defined(DNNL_OPS_WITH_RVV)
  if (isa == Isa::kRvv) return Table::template For<Isa::kRvv>();
#endif
  return Table::template For<kBaselineIsa>();
}

}  // namespace dnnl_ops
