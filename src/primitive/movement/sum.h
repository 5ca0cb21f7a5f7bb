#pragma once

#include <cstdint>

namespace dnnl_ops {

// dst = sources[0] + sources[1] + ..., left to right, over `count` consecutive elements of any
// type. `dst` may be exactly one of the sources. Integer sums wrap; bool adds as "or".
void RunSum(int dtype, const void* const* sources, int64_t source_count, void* dst, int64_t count);

// Sums a dense (outer, channels, inner) array over outer and inner, as a bias gradient does.
// `dst` has the ComputeType of a floating type of at least 16 bits.
void RunChannelSum(int dtype, const void* src, int64_t outer, int64_t channels, int64_t inner,
                   void* dst);

}  // namespace dnnl_ops
