// Attributes whose numbers are sizes, and so may differ from run to run.
#pragma once

#include <string>
#include <vector>

#include "dnnl_ops/op_types.h"
#include "graph/sizes/size.h"
#include "operator/attributes.h"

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
// A text that tells apart attributes that differ in more than the numbers of those.
std::string KeyOf(const NodeAttrs& attrs, const ComputedAttributes& computed);

// A node's attributes, whose computed ones change in place.
class ChangingAttrs {
 public:
  // Throws unless the operator has such attributes.
  ChangingAttrs(NodeAttrs attrs, const ComputedAttributes& computed);

  const NodeAttrs& get() const { return attrs_; }
  // Takes the values of a list like that of NumbersIn, and returns its end.
  const dim_t* Set(const dim_t* numbers);

 private:
  struct Change {
    NumberFields::Field field;
    size_t count;
    bool are_real;
  };

  NodeAttrs attrs_;
  decltype(NumberFields::find_struct) find_struct_ = nullptr;
  std::vector<Change> changes_;
};

// SizeArray: nothing -> a small array whose elements are sizes. Only graphs have it.
struct SizeArrayParam {
  TShape shape;
  int dtype = 0;
  // As Sizes hold them.
  std::vector<dim_t> elements = {};
};
extern const Op kSizeArrayOp;

}  // namespace dnnl_ops::graph
