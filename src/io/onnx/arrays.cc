#include "io/onnx/arrays.h"

#include "base/element_type.h"
#include "base/error.h"
#include "graph/program/size_limit.h"
#include "graph/sizes/size_table.h"
#include "ndarray/array.h"

namespace dnnl_ops::io::onnx {

const NDArray& ArrayIn(const graph::Data& data, size_t index, const char* what) {
  Require(index < data.size() && data[index].is_array(), what, " ", index, " must be an array");
  return data[index].array;
}

int64_t IntegerIn(const graph::Data& inputs, size_t index) {
  const NDArray& array = ArrayIn(inputs, index);
  Require(array.shape().Size() == 1 && !IsFloat(array.dtype()), "its input ", index,
          " must be one integer, but is ", array.shape(), " ", TypeName(array.dtype()));
  std::vector<dim_t> numbers;
  graph::AppendElements(array, &numbers);
  return numbers[0];
}

NDArray ScalarArray(int64_t number, int dtype) {
  return graph::ArrayOfElements({}, dtype, &number);
}

NDArray WithAxisFirst(const NDArray& array, int axis) {
  TShape axes{axis};
  for (int other = 0; other < array.shape().ndim(); ++other) {
    if (other != axis) axes.push_back(other);
  }
  return array.Transpose(axes);
}

NDArray Stacked(const std::vector<NDArray>& parts, int axis) {
  const NDArray& first = parts[0];
  std::vector<dim_t> sizes(first.shape().begin(), first.shape().end());
  sizes.insert(sizes.begin() + axis, static_cast<dim_t>(parts.size()));
  const TShape shape(sizes.begin(), sizes.end());
  graph::CheckedBytes(shape, first.dtype(), "the stacked array");
  NDArray whole = detail::ArrayBridge::Uninitialized(Layout::Plain(shape), first.dtype());
  const NDArray rows = WithAxisFirst(whole, axis);
  dim_t row = 0;
  for (const NDArray& part : parts) {
    Require(part.shape() == first.shape() && part.dtype() == first.dtype(),
            "it cannot stack arrays that differ: ", first.shape(), " ", TypeName(first.dtype()),
            " and ", part.shape(), " ", TypeName(part.dtype()));
    rows.At(row++).CopyFrom(*part.GetDNNLData());
  }
  return whole;
}

}  // namespace dnnl_ops::io::onnx
