// Computed constants, such as folded weights, which all plans of the process share.
#pragma once

#include <memory>
#include <string>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::graph {

using ConstantArray = std::shared_ptr<const NDArray>;

// If a constant lies in a mapped file, gives back its memory. Once it has been packed or folded, it
// is seldom read again.
void ReleaseIfMapped(const NDArray& constant);

// The pool keeps nothing alive. An empty recipe is never found.
ConstantArray FindConstant(const std::string& recipe);
// Returns the array that is in the pool, which another thread may have put there first.
ConstantArray ShareConstant(const std::string& recipe, const NDArray& array);
void ForgetUnusedConstants();

}  // namespace dnnl_ops::graph
