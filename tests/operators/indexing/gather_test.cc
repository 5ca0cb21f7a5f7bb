// The operators that select elements by an array of indices.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/indexing.h"
#include "operators/moved.h"

namespace dnnl_ops::test::moved {
namespace {

// Indices as the operator is given them, beside the places that they stand for.
struct Indices {
  Indices(Random& random, const TShape& shape) : given(shape, 0.0), meant(shape.Size()) {
    // Finite differences convert all inputs to float64, and the gradient has the indices' type.
    given.dtype = random.dtype() == kFloat64 ? kFloat64 : random.Pick({kInt32, kInt64, kFloat32});
  }

  void Draw(Random& random, dim_t at, dim_t size, const std::string& mode) {
    dim_t index = meant[at] = random.Int(0, size - 1);
    if (mode == "wrap") index += size * random.Int(-2, 2);
    if (mode == "from_end") index -= size * random.Int(0, 1);
    if (mode == "clip" && index == 0) {
      index -= random.Int(0, 9);
    } else if (mode == "clip" && index == size - 1) {
      index += random.Int(0, 9);
    }
    given[at] = static_cast<double>(index);
    if (IsFloating(given.dtype) && random.OneIn(4)) given[at] += index < 0 ? -0.75 : 0.75;
  }
  std::string DrawAll(Random& random, dim_t size) {
    std::string mode = random.Pick({"clip", "wrap", "raise", "from_end"});
    for (dim_t at = 0; at < given.size(); ++at) Draw(random, at, size, mode);
    return mode;
  }

  Expected Gradient() const {
    Tensor zeros(given.shape, 0.0);
    zeros.dtype = given.dtype;
    return Exactly(zeros);
  }
  Case AddTo(Random& random, Case calls) const {
    calls.forward.inputs.push_back(given);
    calls.backward->inputs.push_back(given);
    calls.backward->outputs.push_back(Gradient());
    return MaybeWithData(random, calls);
  }

  Tensor given;
  std::vector<dim_t> meant;
};

Case TakeCase(Random& random) {
  const TShape data = DrawShape(random);
  const int rank = data.ndim();
  const int axis = DrawAxis(random, rank);
  const int index_rank = random.Pick({0, 1, 1, 2, 3});
  Indices indices(random, data[axis] == 0 ? TShape{0} : random.Shape(index_rank, 2 * data[axis]));
  const TShape& list = indices.given.shape;
  const std::string mode = indices.DrawAll(random, data[axis]);
  const auto replaced = [&](const TShape& tuple, int count, const TShape& middle) {
    return Join(Join(Part(tuple, 0, axis), middle), Part(tuple, axis + count, tuple.ndim()));
  };
  const Moved moved(random, data, replaced(data, 1, list), [&](TShape index) {
    const dim_t row = indices.meant[Position(list, Part(index, axis, axis + list.ndim()))];
    return Position(data, replaced(index, list.ndim(), {row}));
  });
  return indices.AddTo(random,
                       moved.Calls("take", {{"axis", AxisText(random, axis, rank)}, {"mode", mode}},
                                   DNNLTakeForward, DNNLTakeBackward));
}

Case GatherElementsCase(Random& random) {
  const TShape data = DrawShape(random, 1, 30'000);
  const int axis = DrawAxis(random, data.ndim());
  TShape shape = data;
  for (dim_t& size : shape) size -= random.OneIn(3) ? size / 3 : 0;
  shape[axis] = data[axis] == 0 ? 0 : random.Size(2 * data[axis]);
  Indices indices(random, shape);
  const Attributes attributes = {{"mode", indices.DrawAll(random, data[axis])},
                                 {"axis", AxisText(random, axis, data.ndim())}};
  const Moved moved(random, data, shape, [&](TShape index) {
    index[axis] = indices.meant[Position(shape, index)];
    return Position(data, index);
  });
  return indices.AddTo(random, moved.Calls("gather_elements", attributes, DNNLGatherElementsForward,
                                           DNNLGatherElementsBackward));
}

Case GatherNDCase(Random& random) {
  const TShape data = DrawShape(random, 1, 10'000);
  const int batch_dims = random.OneIn(2) ? 0 : DrawAxis(random, data.ndim());
  const int length = 1 + DrawAxis(random, data.ndim() - batch_dims);
  const bool last = random.OneIn(2);
  const TShape list = Join(Part(data, 0, batch_dims),
                           data.Size() == 0 ? TShape{0} : random.Shape(random.Pick({0, 1, 2}), 12));
  const auto count = static_cast<dim_t>(list.Size());
  Indices indices(random, last ? Join(list, {length}) : Join({length}, list));
  const auto at = [&](dim_t tuple, int place) {
    return last ? tuple * length + place : place * count + tuple;
  };
  for (dim_t tuple = 0; tuple < count; ++tuple) {
    for (int place = 0; place < length; ++place)
      indices.Draw(random, at(tuple, place), data[batch_dims + place], "from_end");
  }
  const Moved moved(random, data, Join(list, Part(data, batch_dims + length, data.ndim())),
                    [&](TShape index) {
                      TShape from = Part(index, 0, batch_dims);
                      for (int place = 0; place < length; ++place)
                        from.push_back(indices.meant[at(Position(list, index), place)]);
                      return Position(data, Join(from, Part(index, list.ndim(), index.ndim())));
                    });
  return indices.AddTo(
      random,
      moved.Calls("gather_nd", {{"tuples_last", Flag(last)}, {"batch_dims", Text(batch_dims)}},
                  DNNLGatherNDForward, DNNLGatherNDBackward));
}

Case EmbeddingCase(Random& random) {
  const bool wide = random.OneIn(8);
  const TShape table = {random.Size(wide ? 9 : 90),
                        wide ? random.Int(4000, 9000) : random.Size(70)};
  Indices indices(random, wide ? TShape{random.Size(12)} : DrawShape(random, 0, 1000));
  const TShape& list = indices.given.shape;
  Attributes attributes = {{"input_dim", Text(table[0])},
                           {"output_dim", Text(table[1])},
                           {"mode", indices.DrawAll(random, table[0])}};
  Moved moved(random, table, Join(list, {table[1]}), [&](TShape index) {
    return indices.meant[Position(list, index)] * table[1] + index[list.ndim()];
  });
  const bool pads = random.OneIn(3);
  if (pads) {
    const dim_t row = random.Int(0, table[0] - 1);
    attributes["padding_idx"] = Text(random.OneIn(2) ? row : row - table[0]);
    std::fill_n(&moved.dx.tensor[row * table[1]], table[1], 0);
  }
  return {
      {"Embedding", attributes, DNNLEmbeddingForward, {indices.given, moved.x}, {Exactly(moved.y)}},
      Call{"_backward_Embedding",
           attributes,
           DNNLEmbeddingBackward,
           {moved.dy, indices.given},
           {indices.Gradient(), moved.dx}},
      !pads};
}

SUITE_ON_EACH_ISA(Gather);

TEST_P(Gather, Take) { ExpectReached(CheckCases(130, TakeCase, kAllTypes)); }
TEST_P(Gather, GatherElements) { CheckCases(52, GatherElementsCase, kAllTypes); }
TEST_P(Gather, GatherND) { CheckCases(65, GatherNDCase, kAllTypes); }
TEST_P(Gather, Embedding) { CheckCases(52, EmbeddingCase, kAllTypes); }

}  // namespace
}  // namespace dnnl_ops::test::moved
