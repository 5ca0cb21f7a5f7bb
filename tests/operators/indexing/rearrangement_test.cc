// Rolls, repeats and crops.
#include "dnnl_ops/ops/rearrangement.h"

#include "operators/moved.h"

namespace dnnl_ops::test::moved {
namespace {

Case RollCase(Random& random) {
  const TShape data = DrawShape(random);
  const bool flat = random.OneIn(4);
  const TShape shape = flat ? TShape{static_cast<dim_t>(data.Size())} : data;
  const bool one_shift = random.OneIn(3);
  TShape shifts;
  TShape axes;
  TShape totals(shape.ndim(), 0);
  for (dim_t count = flat ? 1 : random.Int(1, 4); count > 0; --count) {
    const int axis = DrawAxis(random, shape.ndim());
    if (!one_shift || axes.ndim() == 0) shifts.push_back(random.Int(-3, 3) * random.Int(0, 40));
    axes.push_back(axis - shape.ndim() * random.Int(0, 1));
    totals[axis] += shifts[shifts.ndim() - 1];
  }
  const Moved moved(random, data, data, [&](TShape index) {
    if (flat) index = {Position(data, index)};
    for (int axis = 0; axis < shape.ndim(); ++axis)
      index[axis] = ((index[axis] - totals[axis]) % shape[axis] + shape[axis]) % shape[axis];
    return Position(shape, index);
  });
  return moved.Calls("roll", {{"shift", Text(shifts)}, {"axis", flat ? "None" : Text(axes)}},
                     DNNLRollForward, DNNLRollBackward);
}

Case RepeatCase(Random& random) {
  const TShape data = DrawShape(random, 1, 10'000);
  const bool flat = random.OneIn(4);
  const TShape shape = flat ? TShape{static_cast<dim_t>(data.Size())} : data;
  const int axis = DrawAxis(random, shape.ndim());
  const dim_t repeats = random.Int(0, 5);
  TShape repeated = shape;
  repeated[axis] *= repeats;
  const Moved moved(random, data, repeated, [&](TShape index) {
    index[axis] /= repeats;
    return Position(shape, index);
  });
  const Attributes attributes = {{"repeats", Text(repeats)},
                                 {"axis", flat ? "None" : AxisText(random, axis, shape.ndim())}};
  return MaybeWithData(random,
                       moved.Calls("repeat", attributes, DNNLRepeatForward, DNNLRepeatBackward));
}

// Adds the inputs that give only their shapes.
Case WithShapes(Random& random, Case calls, const std::optional<TShape>& like) {
  calls.backward->inputs.push_back(calls.forward.inputs[0]);
  if (!like) return calls;
  calls.forward.inputs.push_back(random.Normal(*like));
  calls.backward->inputs.push_back(calls.forward.inputs[1]);
  calls.backward->outputs.push_back(Exactly(Tensor(*like, 0.0)));
  return calls;
}

Case SliceLikeCase(Random& random) {
  const TShape data = DrawShape(random, 1, 10'000);
  const bool all = random.OneIn(3);
  TShape like = data;
  TShape shape = data;
  TShape axes;
  for (int axis = 0; axis < data.ndim(); ++axis) {
    const bool sliced = all || axis == 0 || random.OneIn(2);
    like[axis] = sliced ? random.Int(data[axis] / 2, data[axis]) : random.Int(0, 2);
    if (sliced) shape[axis] = like[axis];
    if (sliced && !all) axes.push_back(axis - data.ndim() * random.Int(0, 1));
  }
  const Moved moved(random, data, shape, [&](TShape index) { return Position(data, index); });
  return WithShapes(random,
                    moved.Calls("slice_like", {{"axes", Text(axes)}}, DNNLSliceLikeForward,
                                DNNLSliceLikeBackward),
                    like);
}

Case CropCase(Random& random) {
  const TShape data = random.Shape(4, 3000);
  const TShape size = {random.Int(1, data[2]), random.Int(1, data[3])};
  const bool centered = random.OneIn(3);
  TShape offset(2, 0);
  for (const int i : {0, 1}) {
    const dim_t room = data[i + 2] - size[i];
    offset[i] = centered ? room / 2 : random.Int(0, room);
  }
  const Moved moved(random, data, Join(Part(data, 0, 2), size), [&](TShape index) {
    return Position(data, {index[0], index[1], index[2] + offset[0], index[3] + offset[1]});
  });
  std::optional<TShape> like;
  if (random.OneIn(2)) like = Join({1, 2}, size);
  Attributes attributes = {{"num_args", like ? "2" : "1"}, {"center_crop", Flag(centered)}};
  if (!like) attributes["h_w"] = Text(size);
  if (!centered) attributes["offset"] = Text(offset);
  return WithShapes(random, moved.Calls("Crop", attributes, DNNLCropForward, DNNLCropBackward),
                    like);
}

// They have no vector kernels of their own, so one code path is enough.
TEST(Rearrangement, Roll) { CheckCases(78, RollCase, kAllTypes); }
TEST(Rearrangement, Repeat) { CheckCases(65, RepeatCase, kAllTypes); }
TEST(Rearrangement, SliceLike) { CheckCases(52, SliceLikeCase, kAllTypes); }
TEST(Rearrangement, Crop) { CheckCases(39, CropCase, kAllTypes); }

}  // namespace
}  // namespace dnnl_ops::test::moved
