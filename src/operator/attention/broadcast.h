#pragma once

#include <algorithm>

#include "dnnl_ops/shape.h"

namespace dnnl_ops {

// Whether NumPy's broadcasting can stretch `shape` to `target`.
inline bool BroadcastsTo(const TShape& shape, const TShape& target) {
  return shape.ndim() <= target.ndim() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.ndim(),
                    [](dim_t own, dim_t wanted) { return own == 1 || own == wanted; });
}

}  // namespace dnnl_ops
