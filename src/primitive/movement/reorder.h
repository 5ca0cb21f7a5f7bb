// Copies between layouts, for every element type.
#pragma once

#include "dnnl_ops/layout.h"
#include "kernels/movement/kernels.h"

namespace dnnl_ops {

// dst = src, or dst += src. The layouts have one shape, and the buffers do not overlap. Only dst's
// own elements are written, not its gaps or block padding. Integer sums wrap; bool adds as "or".
void RunReorder(int dtype, const void* src, const Layout& src_layout, void* dst,
                const Layout& dst_layout, bool accumulate = false);

// Enough to cut every axis in two.
constexpr int kMaxCopyLoops = 2 * TShape::kMaxRank;

// The same for a nest of loops in any order, none of them empty. A source stride may be zero or
// negative, and a destination stride negative.
void RunCopy(int dtype, const CopyLoop* loops, int count, const void* src, void* dst,
             bool accumulate = false);

// Converts `count` consecutive elements. Floating types round to nearest even. Integer types drop
// the fraction and saturate, with NaN as 0. bool is "not zero".
void RunCast(int src_dtype, const void* src, int dst_dtype, void* dst, int64_t count);
// The same on the calling thread, for a primitive that converts a tile at a time.
void CastPart(const CastKernels& kernels, int src_dtype, const void* src, int dst_dtype, void* dst,
              int64_t count);

}  // namespace dnnl_ops
