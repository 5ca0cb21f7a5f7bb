#pragma once

#include <functional>

#include "harness/call.h"

namespace dnnl_ops::test {

// Sets the attributes of a random activation, and returns its definition.
std::function<double(double)> DrawActivation(Random& random, Attributes* attributes);

// The fused form of a call of Convolution, Deconvolution or FullyConnected, with a random sum and
// activation. The harness seldom draws an output that is exactly the sum and needs no reorder, so
// that call is made and checked here.
Case FusedCase(Random& random, Call plain, bool poisoned);

}  // namespace dnnl_ops::test
