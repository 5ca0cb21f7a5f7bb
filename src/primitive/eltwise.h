// Activations on dense float32 or float64 arrays. Outputs are overwritten, and an output may be
// exactly one of the inputs of its size.
#pragma once

#include <cstdint>

#include "kernels/axis_shape.h"
#include "kernels/eltwise/kind.h"

namespace dnnl_ops {

// y = f(x).
void RunEltwise(int dtype, EltwiseKind kind, double slope, const void* x, void* y, int64_t count);

// dx = dy * f'. `saved` is y where GradientReadsOutput(kind), and x otherwise.
void RunEltwiseBackward(int dtype, EltwiseKind kind, double slope, const void* dy,
                        const void* saved, void* dx, int64_t count);

// y = x > 0 ? x : slope * x, with a slope for each of the shape.axis channels. One shared slope is
// the shape {1, 1, count}, and a slope per element, as rrelu's mask, is {1, count, 1}.
void RunPrelu(int dtype, const AxisShape& shape, const void* x, const void* slopes, void* y);

// dslopes sums dy * x over a channel's x <= 0. Either output may be null.
void RunPreluBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                      const void* slopes, void* dx, void* dslopes);

// Draws rrelu's mask: uniform values between the bounds. Element i depends on `seed` and i alone.
void RunUniform(int dtype, uint64_t seed, double low, double high, void* dst, int64_t count);

}  // namespace dnnl_ops
