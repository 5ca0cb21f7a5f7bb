// Functions of several arrays that broadcast, of any types. `dtype` is the type that the operands
// promote to. Narrow floats are computed in float32, and integers in int64.
#pragma once

#include "primitive/elementwise/map.h"

namespace dnnl_ops {

// The type of a Constant beside arrays of `dtype`.
int ArithmeticType(int dtype);

void RunBinary(BinaryKind kind, double p, int dtype, const MapInput& a, const MapInput& b,
               const MapOutput& output);

// dy has a floating type, which the operands promote to.
void RunPartial(PartialKind kind, double p, double q, const MapInput& dy, const MapInput& a,
                const MapInput& b, const MapOutput& output);

// output = x + gain * sin(frequency * x)^2, in a floating type.
void RunSnake(const MapInput& x, const MapInput& frequency, const MapInput& gain,
              const MapOutput& output);

// output = condition ? a : b
void RunSelect(const MapInput& condition, const MapInput& a, const MapInput& b,
               const MapOutput& output);

// output = input, converted as MapJob says.
void RunCopy(const MapInput& input, const MapOutput& output);

}  // namespace dnnl_ops
