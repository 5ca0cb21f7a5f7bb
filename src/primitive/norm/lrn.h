#pragma once

#include "kernels/axis_shape.h"
#include "kernels/norm/lrn.h"

namespace dnnl_ops {

// Local response normalisation along the shape's axis. It gives y if `dy` is null, and else dx.
// `result` may be x or dy.
void RunLrn(int dtype, const AxisShape& shape, LrnFormula formula, const void* x, const void* dy,
            void* result);

}  // namespace dnnl_ops
