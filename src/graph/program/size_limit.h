#pragma once

#include <cstdint>
#include <string_view>

#include "dnnl_ops/shape.h"

namespace dnnl_ops::graph {

// The size of an array. It throws, with `name`, if that exceeds the machine's memory: the system
// might grant such a request, and end the process when it is used.
int64_t CheckedBytes(const TShape& shape, int dtype, std::string_view name);

}  // namespace dnnl_ops::graph
