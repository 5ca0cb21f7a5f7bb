// Functions of each element. Outputs are overwritten, and an output may be exactly one of the
// inputs of its size.
#pragma once

#include <cstdint>

#include "kernels/axis_shape.h"
#include "kernels/elementwise/kind.h"
#include "primitive/elementwise/map.h"

namespace dnnl_ops {

struct Eltwise {
  EltwiseKind kind;
  double p = 0;
  double q = 0;
};

// y = f(x), on any types. An integer x and y need a kind that has an IntegerKernel, or a step.
void RunEltwise(const Eltwise& function, const MapInput& x, const MapOutput& y);
// dx = dy * f', unless IsStep(kind). `saved` is y where GradientReadsOutput(kind), and x otherwise.
void RunEltwiseBackward(const Eltwise& function, const MapInput& dy, const MapInput& saved,
                        const MapOutput& dx);

// The rest is for dense float32 or float64 arrays.

// dst = (a - b) * scale. A null b stands for `constant`.
void RunScaledDifference(int dtype, const void* a, const void* b, double constant, double scale,
                         void* dst, int64_t count);

// Both gradients of x > 0 ? x : slope * x in one pass, with a slope for each of the shape.axis
// channels. One shared slope is the shape {1, 1, count}. `dx` may be null.
void RunPreluBackward(int dtype, const AxisShape& shape, const void* dy, const void* x,
                      const void* slopes, void* dx, void* dslopes);

}  // namespace dnnl_ops
