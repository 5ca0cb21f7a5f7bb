#pragma once

#include "dnnl_ops/op_types.h"

namespace dnnl_ops::python {

// The base of Python's Operator.
struct Operator {
  NodeAttrs attrs;
};

}  // namespace dnnl_ops::python
