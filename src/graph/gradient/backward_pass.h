// Reverse-mode differentiation of a source's own block.
#pragma once

#include <vector>

#include "base/function_ref.h"
#include "graph/source/source.h"

namespace dnnl_ops::graph {

// Where the backward nodes go, which may be the source that is differentiated.
struct BackwardTarget {
  Source& source;
  // Both take a forward value and give one of the target. The first has the same elements, and the
  // second only the same shape and type.
  FunctionRef<size_t(size_t)> values_of;
  FunctionRef<size_t(size_t)> shape_of;
};

// Gives each operator the form and the inputs that its backward operator needs. The values stay
// what they were.
void PrepareForBackward(Source& source);

// `forward` must be prepared. The gradients, given and returned, are values of the target. If none
// are given, they are ones.
std::vector<size_t> AddBackwardPass(const Source& forward, const std::vector<size_t>& outputs,
                                    const std::vector<size_t>& inputs,
                                    const std::vector<size_t>& output_gradients,
                                    const BackwardTarget& target);

}  // namespace dnnl_ops::graph
