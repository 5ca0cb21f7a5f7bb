#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/matmul/pack.h"
#include "kernels/rnn/cells.h"
#include "primitive/elements.h"
#include "runtime/scratch.h"

namespace dnnl_ops::rnn {

// A row-major matrix of float32 or float64. Parts of a null one are null.
struct Matrix : Rows {
  Matrix() = default;
  // Whether it may be written is the user's to know, since the passes share their views.
  Matrix(int type, const void* first, int64_t row_stride)
      : Rows{const_cast<void*>(first), row_stride}, dtype(type) {}

  // With a stride that spreads its rows over the sets of a cache.
  static Matrix Spread(Scratch& scratch, int type, int64_t rows, int64_t columns) {
    return Dense(scratch, type, rows, brgemm::SpreadStride(columns));
  }
  static Matrix Dense(Scratch& scratch, int type, int64_t rows, int64_t columns) {
    return {type, scratch.TakeBytes(rows * columns * ElementBytes(type)), columns};
  }

  Matrix From(int64_t row, int64_t column = 0) const {
    return {dtype, Advance(data, (row * stride + column) * ElementBytes(dtype)), stride};
  }
  // For whole rows of dense matrices. A null source stands for zeros, and a null target is skipped.
  void CopyRows(const Matrix& source, int64_t rows) const {
    if (data == nullptr) return;
    const int64_t bytes = rows * stride * ElementBytes(dtype);
    source.data != nullptr ? std::memcpy(data, source.data, bytes) : std::memset(data, 0, bytes);
  }

  int dtype = kFloat32;
};

}  // namespace dnnl_ops::rnn
