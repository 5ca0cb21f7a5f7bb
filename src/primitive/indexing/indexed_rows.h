// Copies and sums of the rows that a list of indices picks, for every element type.
#pragma once

#include <cstdint>

#include "kernels/axis_shape.h"

namespace dnnl_ops {

// A dense table, and a dense (outer, count, inner) list whose row j goes with row indices[j] of the
// table's axis.
struct IndexedRows {
  AxisShape table;
  const int64_t* indices;
  int64_t count;
};

void RunGatherRows(int dtype, const IndexedRows& rows, const void* table, void* list);

// Whether RunScatterRows takes the 16-bit and float8 types with rows of this width.
constexpr bool ScattersNarrowFloats(int64_t inner) { return inner >= 16; }

// Gives each row of the table, or adds to it, the sum of its rows of the list, taken in their
// order. A negative index leaves its row out.
void RunScatterRows(int dtype, const IndexedRows& rows, const void* list, void* table,
                    bool accumulate);

}  // namespace dnnl_ops
