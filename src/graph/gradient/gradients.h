// The backward pass in a graph's own source, or in another that is given what it reads.
#pragma once

#include <string>
#include <vector>

#include "graph/source/source.h"

namespace dnnl_ops::graph {

// As Graph::AddGradients.
std::vector<size_t> AddGradients(Source& source, const std::vector<size_t>& outputs,
                                 const std::vector<size_t>& inputs,
                                 const std::vector<size_t>& output_gradients);

// As Graph::Differentiate. Adds outputs to `forward`, fills `backward`, and returns the positions
// of the saved arrays.
std::vector<size_t> SplitOffGradients(Source& forward, const std::vector<std::string>& outputs,
                                      const std::vector<std::string>& inputs, Source* backward);

}  // namespace dnnl_ops::graph
