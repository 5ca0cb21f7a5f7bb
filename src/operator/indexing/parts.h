// Copies between an array and its consecutive parts along an axis, each a strided window of it.
// The parts have the whole's rank, or lack the axis and take one index of it each.
#pragma once

#include "operator/call.h"

namespace dnnl_ops {

// From the inputs to output 0.
void JoinParts(Call& call, int axis);
// From input 0 to the outputs. `sizes` has one for each output, or is null if they lack the axis.
void CutIntoParts(Call& call, int axis, const dim_t* sizes);

}  // namespace dnnl_ops
