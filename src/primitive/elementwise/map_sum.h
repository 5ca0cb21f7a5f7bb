// Sums the results of a map over some axes, as the gradient of a broadcast operand needs it.
#pragma once

#include <array>
#include <functional>

#include "primitive/elementwise/map.h"

namespace dnnl_ops {

// Those past the last have no data.
using MapInputs = std::array<MapInput, kMostMapInputs>;
// Runs the map on the whole arrays or on like parts of them. Threads may call it at once.
using MapFunction = std::function<void(const MapInputs& inputs, const MapOutput& output)>;

// The terms have the shape and the order of axes of `terms`, which is dense and not blocked. `sums`
// is dense in that order, and its shape has the same rank. `dtype` is float32 or float64.
void RunMapSum(const MapFunction& map, const MapInputs& inputs, const Layout& terms, int dtype,
               void* sums, const TShape& sums_shape);

}  // namespace dnnl_ops
