// Stable sorting and top-k selection. NaN is larger than every number, -0 equals 0, and equal
// elements keep their order in either direction.
#pragma once

#include <cstdint>

#include "kernels/axis_shape.h"

namespace dnnl_ops {

enum class SortOrder { kAscending, kDescending };

// The type in which rows of `dtype` and of this length are ordered: float32, float64 or int64. It
// holds their values exactly.
int OrderingType(int dtype, int64_t length);

// The positions of the first k elements of a contiguous row in sorted order, on the calling thread.
// `dtype` is an OrderingType, and k is at most `length`.
void OrderRow(int dtype, const void* row, int64_t length, int64_t k, SortOrder order,
              int64_t* positions);

// The same for every row of a dense array, into an (outer, k, inner) array.
void RunOrder(int dtype, const AxisShape& shape, const void* src, int64_t k, SortOrder order,
              int64_t* positions);

// Numbers that compare as the elements do. `dtype` is float64 or int64.
void MakeOrderingKeys(int dtype, const void* src, int64_t count, uint64_t* keys);

}  // namespace dnnl_ops
