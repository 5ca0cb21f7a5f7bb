// References that say only which element of the data each element of the output is. The gradient
// follows from that.
#pragma once

#include <algorithm>

#include "harness/harness.h"

namespace dnnl_ops::test::moved {

constexpr dim_t kNowhere = -1;

inline TShape DrawShape(Random& random, int least_rank = 1, dim_t large = 100'000) {
  const int rank = static_cast<int>(random.Int(least_rank, random.OneIn(8) ? 6 : 4));
  TShape shape = random.Shape(rank, random.OneIn(10) ? large : random.Pick({60, 1000}));
  if (rank > 0 && random.OneIn(25)) shape[static_cast<int>(random.Int(0, rank - 1))] = 0;
  return shape;
}

inline int DrawAxis(Random& random, int rank) { return static_cast<int>(random.Int(0, rank - 1)); }
// Counted from either end.
inline std::string AxisText(Random& random, int axis, int rank) {
  return Text(random.OneIn(2) ? axis : axis - rank);
}

inline std::string Tuple(const std::vector<std::string>& entries) {
  std::string text;
  for (const std::string& entry : entries) text += entry + ",";
  return "(" + text + ")";
}

inline dim_t Position(const TShape& shape, const TShape& index) {
  dim_t position = 0;
  for (int axis = 0; axis < shape.ndim(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

inline TShape Part(const TShape& tuple, int begin, int end) {
  return {tuple.begin() + begin, tuple.begin() + end};
}
inline TShape Join(TShape first, const TShape& second) {
  for (const dim_t entry : second) first.push_back(entry);
  return first;
}

// Gives the data's position for an index of the output, or kNowhere.
using Origin = std::function<dim_t(TShape index)>;

struct Moved {
  Moved(Random& random, const TShape& data_shape, const TShape& shape, const Origin& origin,
        double constant = 0)
      : x(random.Normal(data_shape)), y(shape, constant), dy(random.Normal(shape)) {
    if (IsFloating(random.dtype()) && random.dtype() != kFloat64 && random.OneIn(4))
      random.Poison(&x);
    Tensor sums(data_shape, 0.0);
    std::vector<dim_t> copies(x.size());
    dim_t most = 0;
    TShape index(shape.ndim(), 0);
    for (dim_t i = 0; i < y.size(); ++i) {
      if (const dim_t from = origin(index); from != kNowhere) {
        y[i] = x.values.at(from);
        sums[from] += dy[i];
        most = std::max(most, ++copies[from]);
      }
      for (int axis = shape.ndim() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
        index[axis] = 0;
    }
    dx = most > 1 ? SumOfProducts(sums, most) : Exactly(sums);
  }

  Case Calls(const std::string& op, const Attributes& attributes, Function forward,
             Function backward) const {
    return {{op, attributes, forward, {x}, {Exactly(y)}},
            Call{"_backward_" + op, attributes, backward, {dy}, {dx}}};
  }

  Tensor x;
  Tensor y;
  Tensor dy;
  Expected dx;
};

// For a backward operator that may take the data, for its shape.
inline Case MaybeWithData(Random& random, Case calls) {
  calls.backward->infers_outputs = random.OneIn(2);
  if (calls.backward->infers_outputs) calls.backward->inputs.push_back(calls.forward.inputs[0]);
  return calls;
}

}  // namespace dnnl_ops::test::moved
