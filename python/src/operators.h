#pragma once

#include "common.h"
#include "dnnl_ops/op_types.h"

namespace dnnl_ops::python {

// The base of Python's Operator.
struct Operator {
  NodeAttrs attrs;
};

// A part of BindOperators.
void BindHostOperators(nb::module_& module);

}  // namespace dnnl_ops::python
