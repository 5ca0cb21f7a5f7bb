#include "operator/matmul/matrices.h"

namespace dnnl_ops {
namespace {

constexpr int64_t kUneven = -1;

// The one stride that steps through axes [from, to), or `if_single` if they hold one element.
int64_t MergedStride(const Layout& layout, int from, int to, int64_t if_single) {
  int64_t stride = if_single;
  int64_t count = 1;
  for (int axis = to - 1; axis >= from; --axis) {
    if (layout.shape()[axis] == 1) continue;
    if (count == 1) stride = layout.strides()[axis];
    if (layout.strides()[axis] != stride * count) return kUneven;
    count *= layout.shape()[axis];
  }
  return stride;
}

// Fills in all but the elements, and returns the form in which to read them.
Form Describe(const Call& call, int input, int row_axis, int column_axis, Matrices& matrices) {
  const TShape& shape = call.Shape(input);
  matrices.batch = matrices.rows = matrices.columns = 1;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    (axis < row_axis      ? matrices.batch
     : axis < column_axis ? matrices.rows
                          : matrices.columns) *= shape[axis];
  }
  matrices.strides = {matrices.rows * matrices.columns, matrices.columns, 1};

  const Layout* layout = call.LayoutOf(input);
  if (!layout || layout->IsPlain() || layout->block() > 1) return Form::Plain();
  const int64_t column = MergedStride(*layout, column_axis, shape.ndim(), 1);
  const int64_t row =
      MergedStride(*layout, row_axis, column_axis, column == 1 ? matrices.columns : 1);
  const int64_t batch = MergedStride(*layout, 0, row_axis, 0);
  if (batch == kUneven || row <= 0 || column <= 0 || (row != 1 && column != 1)) {
    return Form::Plain();
  }
  matrices.strides = {batch, row, column};
  return Form::Like(*layout);
}

}  // namespace

Matrices ReadMatrices(Call& call, int input, int row_axis, int column_axis) {
  Matrices matrices;
  matrices.elements.data = call.Read(input, Describe(call, input, row_axis, column_axis, matrices));
  return matrices;
}

Matrices ReadWeightMatrix(Call& call, int input) {
  Matrices matrices;
  matrices.elements = call.ReadWeights(input, Describe(call, input, 0, 1, matrices));
  return matrices;
}

MatmulDesc DescribeProduct(const Call& call, const Matrices& a, const Matrices& b) {
  MatmulDesc desc{};
  desc.batch = a.batch;
  desc.m = a.rows;
  desc.n = b.columns;
  desc.k = a.columns;
  desc.a = a.strides;
  desc.b = b.strides;
  desc.c = {desc.m * desc.n, desc.n, 1};
  desc.dtype = desc.c_dtype = call.dtype();
  desc.math = call.math_mode();
  return desc;
}

void WriteProduct(Call& call, int output, const Matrices& a, const Matrices& b, const void* bias) {
  const Sink sink = call.WriteOrAdd(output, Form::Plain());
  MatmulDesc desc = DescribeProduct(call, a, b);
  desc.accumulate = sink.accumulate ? 1 : 0;
  RunMatmul(desc, a.elements.data, b.elements, bias, sink.data);
}

}  // namespace dnnl_ops
