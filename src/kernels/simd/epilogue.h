// The part of an Epilogue that compiled kernels do in registers.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::simd {

DNNL_OPS_INLINE Vec Clamped(Vec value, const float* bounds) {
  return Minimum(Splat(bounds[1]), Maximum(Splat(bounds[0]), value));
}

}  // namespace dnnl_ops::simd
