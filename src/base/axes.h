// Reasoning about axes: their numbering, and their order in memory.
#pragma once

#include "dnnl_ops/layout.h"

namespace dnnl_ops {

// Counts a negative axis from the end. Throws if the shape lacks it, with `prefix` first.
int CheckedAxis(int axis, const TShape& shape, const char* prefix = "");

// The permutation that `axes` stands for: empty means all axes reversed, and negative entries count
// from the end. Throws likewise unless each axis of the shape occurs once.
TShape CheckedPermutation(const TShape& axes, const TShape& shape, const char* prefix = "");

// `shape` with its one -1, if any, filled in. Throws likewise unless the element counts are equal.
TShape CompleteShape(const TShape& shape, const TShape& old_shape, const char* prefix = "");

// Entry i of the result is values[axes[i]].
TShape Permute(const TShape& values, const TShape& axes);

// A layout's axes by falling stride.
TShape StorageOrder(const Layout& layout);

// Whether each axis steps over all that the inner ones span, so that no two elements coincide.
bool HasDistinctElements(const Layout& layout);

}  // namespace dnnl_ops
