#pragma once

#include "kernels/movement/kernels.h"

namespace dnnl_ops {

// RunCast on the calling thread, for a primitive that converts a tile at a time.
void CastPart(const CastKernels& kernels, int src_dtype, const void* src, int dst_dtype, void* dst,
              int64_t count);

}  // namespace dnnl_ops
