// Shapes that broadcast, and references for going to the whole shape and back.
#pragma once

#include <algorithm>
#include <cmath>

#include "harness/harness.h"

namespace dnnl_ops::test {

inline TShape DrawWholeShape(Random& random, int least_rank = 0) {
  TShape shape = random.Shape(static_cast<int>(random.Int(least_rank, 5)),
                              random.Pick({40, 300, 300, 3000, 40'000}));
  // Only whole blocks are used where they lie.
  if (shape.ndim() >= 2 && shape.Size() / shape[1] < 1000 && random.OneIn(5)) {
    shape[1] = random.Pick({16, 24, 32});
  }
  return shape;
}

// A shape that broadcasts to `whole`.
inline TShape DrawPart(Random& random, const TShape& whole) {
  TShape part(whole.begin() + (random.OneIn(3) ? random.Int(0, whole.ndim()) : 0), whole.end());
  for (dim_t& size : part) size = random.OneIn(2) ? 1 : size;
  return part;
}

inline TShape WholeOf(TShape a, TShape b) {
  if (a.ndim() < b.ndim()) std::swap(a, b);
  for (int axis = 0; axis < b.ndim(); ++axis) {
    if (b[axis] != 1) a[axis + a.ndim() - b.ndim()] = b[axis];
  }
  return a;
}

// For each element of `whole`, its position in `part`.
inline std::vector<dim_t> PositionsIn(const TShape& part, const TShape& whole) {
  TShape strides(whole.ndim() - part.ndim(), 0);
  const TShape own = PlainStrides(part);
  for (int axis = 0; axis < part.ndim(); ++axis) strides.push_back(part[axis] == 1 ? 0 : own[axis]);
  return Offsets(whole, strides);
}

inline Tensor Expanded(const Tensor& part, const TShape& whole) {
  Tensor result(whole, 0.0);
  result.dtype = part.dtype;
  dim_t i = 0;
  for (const dim_t position : PositionsIn(part.shape, whole)) result[i++] = part[position];
  return result;
}

// The gradient of an operand like `part`, from its terms.
inline Expected SummedTo(const Tensor& part, const Tensor& terms) {
  Tensor sums(part.shape, 0.0);
  sums.dtype = part.dtype;
  Values squares(sums.size());
  dim_t i = 0;
  for (const dim_t position : PositionsIn(part.shape, terms.shape)) {
    squares[position] += terms[i] * terms[i];
    sums[position] += terms[i++];
  }
  const dim_t count = terms.size() / std::max<dim_t>(part.size(), 1);
  return {sums, count,
          count > 1 ? std::sqrt(*std::max_element(squares.begin(), squares.end())) : 0};
}

inline Tensor Typed(Tensor tensor, int dtype) {
  tensor.dtype = dtype;
  return tensor;
}

// The outputs of an allocating call on vectors.
inline Arrays Apply(const std::string& op, const Attributes& attributes,
                    const std::vector<Values>& vectors, int dtype = kFloat32) {
  Arrays inputs;
  for (const Values& values : vectors) {
    inputs.push_back(ToArray({{static_cast<dim_t>(values.size())}, values}, dtype));
  }
  return Invoke(MakeAttrs(op, attributes), {}, inputs);
}

}  // namespace dnnl_ops::test

// The signs of zeros count.
#define EXPECT_VALUES(array, ...) EXPECT_EQ(BitMismatch(ValuesOf(array), __VA_ARGS__), "")
