// From a source and its inputs to a plan, through every pass.
#pragma once

#include "graph/plan/plan.h"
#include "graph/source/source.h"

namespace dnnl_ops::graph {

// Null for an array that only operators can read: a blocked one, or a view that no strides
// describe.
const Layout* StridedLayoutOf(const NDArray& array);

// Inputs whose values decide a shape are marked in `fixed`, and the plan holds for those values
// alone.
Plan MakePlan(const Source& source, const CompileOptions& options,
              const std::vector<NDArray>& inputs, std::vector<bool>* fixed);

}  // namespace dnnl_ops::graph
