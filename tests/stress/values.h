// The shapes, types and attribute values that random problems are made of.
#pragma once

#include <string>

#include "stress/problem.h"

namespace dnnl_ops::test {

int AnyType(Dice& dice);
// Of at most so many elements.
TShape AnyShape(dim_t elements, Dice& dice);
// One that may suit a second operand: the same, broadcast, transposed, or that of indices.
TShape RelatedShape(const TShape& shape, Dice& dice);
// A number at which arithmetic in 32 or 64 bits tends to go wrong.
int64_t Extreme(Dice& dice);

// A value that has a fair chance of suiting data of this shape.
std::string LikelyValue(const AttributeInfo& attribute, const TShape& data, Dice& dice);
// One at or past the limits. Of a tuple, it changes one entry of `usual`, which may be empty.
std::string ExtremeValue(const AttributeInfo& attribute, std::string usual, const TShape& data,
                         Dice& dice);

}  // namespace dnnl_ops::test
