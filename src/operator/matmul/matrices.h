// Arrays as batches of matrices, for FullyConnected and batch_dot.
#pragma once

#include "operator/call.h"
#include "primitive/matmul/matmul.h"

namespace dnnl_ops {

// Axes [0, row_axis) of an array count the matrices, [row_axis, column_axis) their rows, and the
// rest their columns.
struct Matrices {
  Weights elements;
  int64_t batch, rows, columns;
  MatrixStrides strides;

  Matrices Transposed() const {
    return {elements, batch, columns, rows, {strides.batch, strides.column, strides.row}};
  }
};

// A transposed or row-strided input is used where it lies. Any other is made plain.
Matrices ReadMatrices(Call& call, int input, int row_axis, int column_axis);
// The same for one matrix of weights, whose packs may be kept.
Matrices ReadWeightMatrix(Call& call, int input);

// For a plain result that is overwritten.
MatmulDesc DescribeProduct(const Call& call, const Matrices& a, const Matrices& b);

// output = a * b + bias, as its req says. The output is wanted.
void WriteProduct(Call& call, int output, const Matrices& a, const Matrices& b,
                  const void* bias = nullptr);

}  // namespace dnnl_ops
