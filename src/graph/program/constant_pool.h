// Computed constants, such as folded weights, which all plans of the process share.
#pragma once

#include <memory>
#include <string>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::graph {

using ConstantArray = std::shared_ptr<const NDArray>;

// A constant is held in memory once. When a pack has been made of it, or another constant that is
// as large, it is swapped out (runtime/swap.h) and can still be read for any later need. Packs see
// to that by themselves.
void AllowSwapping(const NDArray& constant);
void NoteCopied(const NDArray& constant, const NDArray& copy);
// So is a table of embeddings, of which only the rows that runs look up come back.
void NoteLookedUp(const NDArray& table);
// Whether two constants are the same memory, seen in the same way.
bool AreSameView(const NDArray& first, const NDArray& second);

// The pool keeps nothing alive. An empty recipe is never found.
ConstantArray FindConstant(const std::string& recipe);
// Returns the array that is in the pool, which another thread may have put there first.
ConstantArray ShareConstant(const std::string& recipe, const NDArray& array);
// The constant of that recipe in another layout, which is shared likewise.
ConstantArray ReorderConstant(const std::string& recipe, const NDArray& array,
                              const Layout& layout);
void ForgetUnusedConstants();

}  // namespace dnnl_ops::graph
