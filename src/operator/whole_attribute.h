// Attributes that meet int64 data. Their fields are doubles, which skip integers from 2^53 on, so
// such a number is read again from the attribute's text.
#pragma once

#include <cstdint>

#include "operator/node.h"
#include "primitive/elementwise/map.h"

namespace dnnl_ops {

// Whether a double of this size may be the rounding of another integer.
bool MayBeRoundedInteger(double field);

// The attribute `key`, whose field holds `field`. It drops its fraction and saturates.
int64_t WholeAttribute(const Node& node, const char* key, double field);

// The same as an input of rank 0 for a map. `dtype` is float32, float64 or int64.
class AttributeOperand {
 public:
  AttributeOperand(const Node& node, const char* key, double field, int dtype);
  MapInput input() const;

 private:
  Constant rounded_;
  int64_t whole_;
};

}  // namespace dnnl_ops
