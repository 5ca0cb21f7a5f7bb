// Attributes whose numbers are sizes, and so may differ from run to run.
#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/op_types.h"
#include "graph/sizes/size.h"

namespace dnnl_ops::graph {

struct ComputedAttribute {
  // The attribute's name. It must be a number or a tuple of them.
  std::string key;
  SizeList numbers;
  bool are_real = false;
};
using ComputedAttributes = std::vector<ComputedAttribute>;

// The numbers of all, one after another.
SizeList NumbersIn(const ComputedAttributes& computed);
// Gives those attributes such a list's values. Returns the end of the list.
const dim_t* SetAttributes(const ComputedAttributes& computed, const dim_t* numbers,
                           NodeAttrs* attrs);
// A text that tells apart attributes that differ in more than the numbers of those.
std::string KeyOf(const NodeAttrs& attrs, const ComputedAttributes& computed);

// SizeArray: nothing -> a small array whose elements are sizes. Only graphs have it.
struct SizeArrayParam {
  TShape shape;
  int dtype = 0;
  // As Sizes hold them.
  std::vector<dim_t> elements = {};
};
extern const Op kSizeArrayOp;

}  // namespace dnnl_ops::graph
