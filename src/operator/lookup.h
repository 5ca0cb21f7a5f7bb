// The parts of the registry that the library uses beyond its public functions.
#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/op_types.h"
#include "dnnl_ops/shape.h"

namespace dnnl_ops {

// By a main name or an alias. The second throws if there is none.
bool HasOperator(const std::string& name);
const Op& FindOperator(const std::string& name);

// Among those that RegisterOperator has added. The first gives null if there is none.
const Op* FindHostOperator(const std::string& name);
std::vector<std::string> ListHostOperators();

// InferShape on the caller's lists, which it may have changed when it throws.
void InferShapeInto(const NodeAttrs& attrs, std::vector<TShape>* inputs,
                    std::vector<TShape>* outputs);

// InferType, whose rules see `shapes`, since an operand of rank 0 promotes differently. Those past
// its end are unknown.
std::vector<int> InferTypeGiven(const NodeAttrs& attrs, std::vector<TShape> shapes,
                                std::vector<int>* inputs);

}  // namespace dnnl_ops
