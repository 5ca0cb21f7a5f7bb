// A call's arrays as RunMap takes them: where they lie and in their own types, wherever it can.
#pragma once

#include "operator/call.h"
#include "primitive/elementwise/eltwise.h"
#include "primitive/elementwise/map_sum.h"

namespace dnnl_ops {

// For a map whose output has this rank.
MapInput ReadForMap(Call& call, int input, int rank);
// The same values in plain order, seen in another shape.
MapInput ReadReshaped(Call& call, int input, const TShape& shape);
// A wanted output. It takes the layout of the largest input of its rank, if it is free to.
MapOutput WriteForMap(Call& call, int output, InPlace in_place = InPlace::kYes);

// Output 0 from input 0.
void ApplyEltwise(Call& call, const Eltwise& function);
// Output 0 from out_grad, which is input 0, and the input `saved`.
void ApplyEltwiseBackward(Call& call, const Eltwise& function, int saved);

// In the rest, input 0 is out_grad, and `output` is the gradient of an operand that was broadcast
// to its shape from `shape`. Gradients are written in the order of their outputs.

// Writes zeros if the gradient has no floating type. Returns whether it is still to be written.
bool NeedsGradient(Call& call, int output);
// Sums `terms`, which have the shape of out_grad, times `scale`.
void SumGradient(Call& call, int output, const TShape& shape, const MapInput& terms,
                 double scale = 1);

// Sums the terms that `map` makes of `inputs`, if the gradient is needed. std::cref of a lambda
// makes a MapFunction without allocating.
void WriteGradient(Call& call, int output, const TShape& shape, const MapInputs& inputs,
                   const MapFunction& map);

// Outputs 0 and 1 of x > 0 ? x : slope * x.
void WritePreluGradients(Call& call, const MapInput& x, const MapInput& slope);

}  // namespace dnnl_ops
