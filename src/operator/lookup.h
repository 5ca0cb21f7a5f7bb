// The parts of the registry that the library uses beyond its public functions.
#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/op_types.h"
#include "dnnl_ops/shape.h"

namespace dnnl_ops {

// By its main name or an alias. Throws if there is none.
const Op& FindOperator(const std::string& name);

// InferType, whose rules see `shapes`, since an operand of rank 0 promotes differently. Those past
// its end are unknown.
std::vector<int> InferTypeGiven(const NodeAttrs& attrs, std::vector<TShape> shapes,
                                std::vector<int>* inputs);

}  // namespace dnnl_ops
