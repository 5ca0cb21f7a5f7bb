#include "operator/whole_attribute.h"

#include <cmath>

#include "base/element_type.h"
#include "operator/attributes.h"

namespace dnnl_ops {

bool MayBeRoundedInteger(double field) { return std::abs(field) >= 0x1p53; }

int64_t WholeAttribute(const Node& node, const char* key, double field) {
  if (MayBeRoundedInteger(field)) {
    // A caller may have changed the field since it was parsed, and then the field counts.
    const std::optional<int64_t> written = IntegerAttribute(node.attrs(), key);
    if (written && static_cast<double>(*written) == field) return *written;
  }
  return Saturate<int64_t>(field);
}

AttributeOperand::AttributeOperand(const Node& node, const char* key, double field, int dtype)
    : rounded_(field, dtype), whole_(dtype == kInt64 ? WholeAttribute(node, key, field) : 0) {}

MapInput AttributeOperand::input() const {
  MapInput number = rounded_.input();
  if (number.dtype == kInt64) number.data = &whole_;
  return number;
}

}  // namespace dnnl_ops
