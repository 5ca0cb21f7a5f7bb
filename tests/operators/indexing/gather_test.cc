// The operators that select or update elements by an array of indices.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/scatter.h"
#include "dnnl_ops/ops/selection.h"
#include "harness/throws.h"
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

Case PickCase(Random& random) {
  const TShape data = random.Shape(static_cast<int>(random.Int(1, 4)), 3000);
  const int axis = DrawAxis(random, data.ndim());
  const TShape dropped = Join(Part(data, 0, axis), Part(data, axis + 1, data.ndim()));
  TShape kept = data;
  kept[axis] = 1;
  Indices indices(random, random.OneIn(2) ? kept : dropped);
  const bool keepdims = random.OneIn(2);
  const Attributes attributes = {{"mode", indices.DrawAll(random, data[axis])},
                                 {"axis", AxisText(random, axis, data.ndim())},
                                 {"keepdims", Flag(keepdims)}};
  Moved moved(random, data, kept, [&](TShape index) {
    index[axis] = indices.meant[Position(kept, index)];
    return Position(data, index);
  });
  if (!keepdims && data.ndim() > 1) moved.y.shape = moved.dy.shape = dropped;
  return indices.AddTo(random, moved.Calls("pick", attributes, DNNLPickForward, DNNLPickBackward));
}

Case OneHotCase(Random& random) {
  Indices indices(random, DrawShape(random, 0, 1000));
  const dim_t depth = random.Int(0, 20);
  Tensor y(Join(indices.given.shape, {depth}), RoundTo(random.dtype(), 0));
  const bool has_off_value = random.dtype() != kBool && random.OneIn(2);
  for (dim_t at = 0; at < indices.given.size(); ++at) {
    const dim_t index = random.Int(-2, depth + 1);
    indices.given[at] = static_cast<double>(index);
    for (dim_t j = 0; j < depth; ++j) y[at * depth + j] = j == index ? 1 : has_off_value ? 3 : 0;
  }
  const Attributes attributes = {{"depth", Text(depth)},
                                 {"dtype", TypeName(random.dtype())},
                                 {"off_value", has_off_value ? "3" : "0"}};
  return {{"one_hot", attributes, DNNLOneHotForward, {indices.given}, {Exactly(y)}}};
}

// The calls of a gather, with the data's position for each element of its output.
struct Gathered {
  // For a Moved.
  dim_t Note(dim_t position) { return positions.emplace_back(position); }

  Case calls;
  std::vector<dim_t> positions;
};

Gathered DrawGatherElements(Random& random) {
  Gathered gathered;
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
    return gathered.Note(Position(data, index));
  });
  gathered.calls =
      indices.AddTo(random, moved.Calls("gather_elements", attributes, DNNLGatherElementsForward,
                                        DNNLGatherElementsBackward));
  return gathered;
}

Gathered DrawGatherND(Random& random) {
  Gathered gathered;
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
  const Moved moved(
      random, data, Join(list, Part(data, batch_dims + length, data.ndim())), [&](TShape index) {
        TShape from = Part(index, 0, batch_dims);
        for (int place = 0; place < length; ++place)
          from.push_back(indices.meant[at(Position(list, index), place)]);
        return gathered.Note(Position(data, Join(from, Part(index, list.ndim(), index.ndim()))));
      });
  gathered.calls = indices.AddTo(
      random,
      moved.Calls("gather_nd", {{"tuples_last", Flag(last)}, {"batch_dims", Text(batch_dims)}},
                  DNNLGatherNDForward, DNNLGatherNDBackward));
  return gathered;
}

Case GatherElementsCase(Random& random) { return DrawGatherElements(random).calls; }
Case GatherNDCase(Random& random) { return DrawGatherND(random).calls; }

double Combine(const std::string& reduction, double old, double value) {
  if (reduction == "add" || reduction == "mean") return old + value;
  if (reduction == "mul") return old * value;
  if (reduction == "none" || std::isnan(value)) return value;
  return reduction == "max" ? std::max(old, value) : std::min(old, value);
}

// Updates the elements that a gather reads. Small whole numbers keep the results exact.
Case ScatterCase(Random& random) {
  const bool by_tuples = random.OneIn(2);
  const Gathered gathered = by_tuples ? DrawGatherND(random) : DrawGatherElements(random);
  const Call& gather = gathered.calls.forward;
  const int dtype = random.dtype();
  std::string reduction = random.Pick({"none", "none", "add", "mul", "max", "min", "mean"});
  if (reduction == "mean" && dtype == kBool) reduction = "add";
  const auto draw = [&](const TShape& shape, dim_t most) {
    Tensor tensor(shape, 0.0);
    for (double& value : tensor.values)
      value = RoundTo(dtype, static_cast<double>(random.Int(-most, most)));
    return tensor;
  };
  const Tensor x = draw(gather.inputs[0].shape, 7);
  Tensor updates = draw(gather.outputs[0].tensor.shape, reduction == "mul" ? 1 : 7);
  if (IsFloating(dtype) && dtype != kFloat64 && random.OneIn(4)) random.Poison(&updates);
  const Tensor dy = random.Normal(x.shape);
  Tensor y = x;
  Tensor dx = dy;
  Tensor updates_grad(updates.shape, 0.0);
  Values terms(x.size(), 1);
  std::vector<dim_t> last(x.size());
  for (dim_t j = 0; j < updates.size(); ++j) {
    const dim_t at = gathered.positions[j];
    y[at] = Combine(reduction, y[at], updates[j]);
    if (!IsFloating(dtype) && reduction != "mean") y[at] = RoundTo(dtype, y[at]);
    if (reduction == "none" && terms[at] > 1) updates_grad[last[at]] = 0;
    if (reduction == "none") dx[at] = 0;
    updates_grad[j] = dy[at];
    last[at] = j;
    ++terms[at];
  }
  for (dim_t at = 0; reduction == "mean" && at < y.size(); ++at)
    y[at] = IsFloating(dtype) ? y[at] / terms[at] : std::floor(y[at] / terms[at]);

  const std::string op = by_tuples ? "index_put" : "scatter_elements";
  Attributes attributes = gather.attributes;
  attributes["reduction"] = reduction;
  Case calls = {{op,
                 attributes,
                 by_tuples ? DNNLIndexPutForward : DNNLScatterElementsForward,
                 {x, gather.inputs[1], updates},
                 {{y, reduction == "none" ? 0 : 2}}}};
  if (reduction != "none" && reduction != "add") return calls;
  calls.backward = Call{"_backward_" + op,
                        attributes,
                        by_tuples ? DNNLIndexPutBackward : DNNLScatterElementsBackward,
                        {dy, gather.inputs[1]},
                        {Exactly(dx), gathered.calls.backward->outputs[1], Exactly(updates_grad)}};
  return calls;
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

// They add no vector kernels, so one code path is enough.
TEST(Indexed, Pick) { CheckCases(52, PickCase, kAllTypes); }
TEST(Indexed, OneHot) { CheckCases(39, OneHotCase, kAllTypes); }
TEST(Indexed, Scatters) { CheckCases(260, ScatterCase, kAllTypes); }

TEST(Indexed, TheLastOfManyUpdatesWinsOnAnyThread) {
  constexpr dim_t kRows = 37;
  constexpr dim_t kUpdates = 30 * kRows;
  constexpr dim_t kWidth = 256;
  Random random(1);
  Tensor indices({1, kUpdates}, 0.0);
  indices.dtype = kInt64;
  const Tensor updates = random.Normal({kUpdates, kWidth});
  const Tensor x({kRows, kWidth}, 0.0);
  Tensor y = x;
  for (dim_t j = 0; j < kUpdates; ++j) {
    const dim_t row = random.Int(0, kRows - 1);
    indices[j] = static_cast<double>(row);
    std::copy_n(&updates.values[j * kWidth], kWidth, &y[row * kWidth]);
  }
  ExpectReached(
      CheckCall({"index_put", {}, DNNLIndexPutForward, {x, indices, updates}, {Exactly(y)}}, 8));
}

TEST(Indexed, AScatterOutOfRangeChangesNothing) {
  const NDArray x = ToArray(Tensor({3}, 1.0));
  const Arrays inputs = {x, ToArray(Tensor({1, 2}, Values{0, 3})), ToArray(Tensor({2}, 5.0))};
  EXPECT_ERROR(Invoke(MakeAttrs("index_put"), OpContext(), inputs, {kWriteInplace}, {x}),
               "index_put", "index 3", "size 3");
  EXPECT_EQ(ValuesOf(x), (Values{1, 1, 1}));
}

}  // namespace
}  // namespace dnnl_ops::test::moved
