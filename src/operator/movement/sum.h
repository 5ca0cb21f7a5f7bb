// elemwise_add, whose attributes the DNNLBinary* functions also take.
#pragma once

#include "operator/op.h"

namespace dnnl_ops {

extern const Op kElemwiseAddOp;
extern const Op kElemwiseAddBackwardOp;

}  // namespace dnnl_ops
