// An array seen as rows along one axis, for the references of softmax and its kin.
#pragma once

#include "harness/random.h"

namespace dnnl_ops::test {

struct Rows {
  // Rows run over axes [first, last) together.
  Rows(const TShape& shape, int first, int last)
      : length(shape.ProdShape(first, last)),
        inner(shape.ProdShape(last, shape.ndim())),
        count(static_cast<dim_t>(shape.ProdShape(0, first)) * inner) {}
  Rows(const TShape& shape, int axis) : Rows(shape, axis, axis + 1) {}

  // The plain position of a row's element. Rows are numbered in plain order of the other axes.
  dim_t At(dim_t row, dim_t element) const {
    return (row / inner * length + element) * inner + row % inner;
  }

  dim_t length;
  dim_t inner;
  dim_t count;
};

struct ShapeAndAxis {
  TShape shape;
  int axis;
  // The axis as an attribute, counted from either end.
  std::string spelling;
};

// Short and long rows, few and many, along any axis but mostly the last.
inline ShapeAndAxis DrawRows(Random& random) {
  const int rank = static_cast<int>(random.Int(1, 5));
  const int axis = random.OneIn(2) ? rank - 1 : static_cast<int>(random.Int(0, rank - 1));
  const dim_t length = random.Size(random.Pick({8, 40, 40, 300, 5000}));
  const TShape others = random.Shape(rank - 1, 1 + random.Pick({300, 2000, 30'000}) / length);
  TShape shape;
  for (int i = 0; i < rank; ++i) shape.push_back(i == axis ? length : others[i - (i > axis)]);
  return {shape, axis, Text(random.OneIn(2) ? axis : axis - rank)};
}

}  // namespace dnnl_ops::test
