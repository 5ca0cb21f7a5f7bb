#pragma once

#include "operator/op.h"

namespace dnnl_ops {

// Snake: x, frequency, gain -> x + gain * sin(frequency * x)^2, the periodic activation of neural
// vocoders. The other two broadcast to x, and all have one floating type. Only graphs have it.
extern const Op kSnakeOp;

}  // namespace dnnl_ops
