// What nodes that act between stages do with whole arrays.
#pragma once

#include <vector>

#include "graph/source/datum.h"

namespace dnnl_ops::io::onnx {

// These throw unless data[index] is there, and of that kind. `what` and the index name it.
const NDArray& ArrayIn(const graph::Data& data, size_t index, const char* what = "its input");
int64_t IntegerIn(const graph::Data& inputs, size_t index);

NDArray ScalarArray(int64_t number, int dtype);
// A view.
NDArray WithAxisFirst(const NDArray& array, int axis);
// At least one array, and all alike, along a new axis of a new array.
NDArray Stacked(const std::vector<NDArray>& parts, int axis);

}  // namespace dnnl_ops::io::onnx
