// The operators that slice, pad, cut, repeat and number elements.
#include "dnnl_ops/ops/indexing.h"

#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/movement.h"
#include "harness/harness.h"
#include "operators/moved.h"

namespace dnnl_ops::test::moved {
namespace {

// The data's indices along each axis, in the output's order.
using Picks = std::vector<std::vector<dim_t>>;

Picks Everything(const TShape& shape) {
  Picks picks(shape.ndim());
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    for (dim_t i = 0; i < shape[axis]; ++i) picks[axis].push_back(i);
  }
  return picks;
}

Moved Picked(Random& random, const TShape& data, const Picks& picks, double constant = 0) {
  TShape shape;
  for (const auto& indices : picks) shape.push_back(static_cast<dim_t>(indices.size()));
  const auto origin = [&](TShape index) {
    for (int axis = 0; axis < index.ndim(); ++axis) {
      index[axis] = picks[axis][index[axis]];
      if (index[axis] == kNowhere) return kNowhere;
    }
    return Position(data, index);
  };
  return {random, data, shape, origin, constant};
}

// Draws the two bounds of a range, mostly a long one, and narrows `picks` to it.
std::vector<std::string> DrawRange(Random& random, dim_t step, dim_t slack,
                                   std::vector<dim_t>& picks) {
  const auto size = static_cast<dim_t>(picks.size());
  dim_t bounds[] = {random.Int(-slack, size / 3), size - random.Int(-slack, size / 3)};
  if ((step < 0) != (slack > 0 && random.OneIn(30))) std::swap(bounds[0], bounds[1]);
  std::vector<std::string> texts;
  for (const dim_t bound : bounds) {
    texts.push_back(Text(bound < 0 || (bound < size && random.OneIn(2)) ? bound - size : bound));
  }
  picks.clear();
  dim_t at = step > 0 ? std::max<dim_t>(bounds[0], 0) : std::min(bounds[0], size - 1);
  for (; at >= 0 && at < size && (bounds[1] - at) * step > 0; at += step) picks.push_back(at);
  const bool to_the_end = step > 0 ? bounds[1] >= size : bounds[1] < 0;
  const bool from_the_start = step > 0 ? bounds[0] <= 0 : bounds[0] >= size - 1;
  if (to_the_end && random.OneIn(2)) texts[1] = "None";
  if (from_the_start && slack > 1 && random.OneIn(2)) texts[0] = "None";
  return texts;
}

Case SliceCase(Random& random) {
  const TShape data = DrawShape(random, 0, 300'000);
  Picks picks = Everything(data);
  const bool has_steps = random.OneIn(2);
  std::vector<std::string> begins, ends, steps;
  for (dim_t axis = 0, count = random.Int(data.ndim() / 2, data.ndim()); axis < count; ++axis) {
    const dim_t step = has_steps ? random.Pick({1, 1, -1, -1, 2, -2, 3}) : 1;
    const auto bounds = DrawRange(random, step, 3, picks[axis]);
    begins.push_back(bounds[0]);
    ends.push_back(bounds[1]);
    if (has_steps) steps.push_back(step == 1 && random.OneIn(2) ? "None" : Text(step));
  }
  const Attributes attributes = {
      {"begin", Tuple(begins)}, {"end", Tuple(ends)}, {"step", Tuple(steps)}};
  return MaybeWithData(
      random,
      Picked(random, data, picks).Calls("slice", attributes, DNNLSliceForward, DNNLSliceBackward));
}

Case SliceAxisCase(Random& random) {
  const TShape data = DrawShape(random);
  const int axis = DrawAxis(random, data.ndim());
  const bool clamp = random.OneIn(2);
  Picks picks = Everything(data);
  const auto bounds = DrawRange(random, 1, clamp ? 1 : 0, picks[axis]);
  const Attributes attributes = {{"axis", AxisText(random, axis, data.ndim())},
                                 {"begin", bounds[0]},
                                 {"end", bounds[1]},
                                 {"clamp", Flag(clamp)}};
  return MaybeWithData(
      random, Picked(random, data, picks)
                  .Calls("slice_axis", attributes, DNNLSliceAxisForward, DNNLSliceAxisBackward));
}

// Takes an index into [first, last], a step at a time.
dim_t BorderIndex(const std::string& mode, dim_t index, dim_t first, dim_t last) {
  while (index < first || index > last) {
    if (mode == "constant") return kNowhere;
    const dim_t edge = index < first ? first : last;
    if (mode == "edge" || first == last) return edge;
    const dim_t period = last - first + 1;
    index = mode == "reflect" ? 2 * edge - index : index + (index < first ? period : -period);
  }
  return index;
}

Case PadCase(Random& random) {
  const TShape data = DrawShape(random, 0);
  const std::string mode = random.Pick({"constant", "constant", "edge", "reflect", "wrap"});
  Picks picks(data.ndim());
  std::vector<std::string> widths;
  const int first_padded = static_cast<int>(random.Int(0, data.ndim() / 2));
  for (int axis = 0; axis < data.ndim(); ++axis) {
    const dim_t size = data[axis];
    const bool padded =
        axis >= first_padded && !random.OneIn(4) && (size > 0 || mode == "constant");
    const dim_t most = data.ndim() > 3 || data.Size() > 1000 ? 2 : random.Pick({2, 12});
    const dim_t least = size > 0 && random.OneIn(3) ? -std::min<dim_t>((size - 1) / 2, 3) : 0;
    const dim_t before = padded ? random.Int(least, most) : 0;
    const dim_t after = padded ? random.Int(least, most) : 0;
    widths.insert(widths.end(), {Text(before), Text(after)});
    const dim_t first = mode == "wrap" ? std::max<dim_t>(0, -before) : 0;
    const dim_t last = size - 1 - (mode == "wrap" ? std::max<dim_t>(0, -after) : 0);
    for (dim_t i = -before; i < size + after; ++i)
      picks[axis].push_back(BorderIndex(mode, i, first, last));
  }
  const double constant = random.Pick({0.0, 1.0, IsFloating(random.dtype()) ? -1.5 : 1.0});
  const Attributes attributes = {
      {"mode", mode}, {"pad_width", Tuple(widths)}, {"constant_value", Text(constant)}};
  return Picked(random, data, picks, constant)
      .Calls("Pad", attributes, DNNLPadForward, DNNLPadBackward);
}

Case TileCase(Random& random) {
  const TShape data = DrawShape(random, 0, 20'000);
  TShape reps(static_cast<int>(random.Int(0, 4)), 1);
  for (dim_t& count : reps) count = random.OneIn(40) ? 0 : random.Pick({1, 1, 2, 3});
  if (reps.ndim() > 0 && data.Size() < 60 && random.OneIn(3)) reps[reps.ndim() - 1] = 37;
  const int rank = std::max(data.ndim(), reps.ndim());
  const TShape sizes = Join(TShape(rank - data.ndim(), 1), data);
  TShape shape = Join(TShape(rank - reps.ndim(), 1), reps);
  for (int axis = 0; axis < rank; ++axis) shape[axis] *= sizes[axis];
  const Moved moved(random, data, shape, [&](TShape index) {
    for (int axis = 0; axis < rank; ++axis) index[axis] %= sizes[axis];
    return Position(sizes, index);
  });
  return MaybeWithData(
      random, moved.Calls("tile", {{"reps", Text(reps)}}, DNNLTileForward, DNNLTileBackward));
}

Case ShuffleCase(Random& random) {
  TShape data = DrawShape(random);
  const int axis = data.ndim() > 1 && random.OneIn(2) ? 1 : DrawAxis(random, data.ndim());
  const dim_t groups = random.Pick({1, 2, 2, 3, 4, 8});
  const dim_t members = (data[axis] + groups - 1) / groups;
  data[axis] = groups * members;
  Picks picks = Everything(data);
  for (dim_t& index : picks[axis]) index = index % groups * members + index / groups;
  return Picked(random, data, picks)
      .Calls("channel_shuffle",
             {{"num_group", Text(groups)}, {"axis", AxisText(random, axis, data.ndim())}},
             DNNLChannelShuffleForward, DNNLChannelShuffleBackward);
}

Case SwapCase(Random& random) {
  const TShape data = DrawShape(random);
  const int rank = data.ndim();
  const int first = DrawAxis(random, rank);
  const int second = DrawAxis(random, rank);
  const auto swapped = [&](TShape tuple) {
    std::swap(tuple[first], tuple[second]);
    return tuple;
  };
  const Moved moved(random, data, swapped(data),
                    [&](TShape index) { return Position(data, swapped(index)); });
  return moved.Calls(
      "SwapAxis",
      {{"dim1", AxisText(random, first, rank)}, {"dim2", AxisText(random, second, rank)}},
      DNNLSwapAxisForward, DNNLSwapAxisBackward);
}

Case SqueezeCase(Random& random) {
  const TShape few = DrawShape(random, 0, 1000);
  TShape many, axes;
  for (int axis = 0; axis <= few.ndim(); ++axis) {
    if (random.OneIn(2)) {
      axes.push_back(many.ndim());
      many.push_back(1);
    }
    if (axis < few.ndim()) many.push_back(few[axis]);
  }
  for (dim_t& axis : axes) axis -= random.OneIn(2) ? many.ndim() : 0;
  const std::string text = Text(Permute(axes, random.Permutation(axes.ndim())));
  const bool squeezes = random.OneIn(2);
  const TShape& shape = squeezes ? few : many;
  const Moved moved(random, squeezes ? many : few, shape,
                    [&](TShape index) { return Position(shape, index); });
  const Attributes attributes =
      squeezes ? Attributes{{"axis", text}, {"allow_scalar", "True"}} : Attributes{{"axes", text}};
  return MaybeWithData(random, moved.Calls(squeezes ? "squeeze" : "unsqueeze", attributes,
                                           Unary<DNNLReshapeForward>, DNNLReshapeBackward));
}

// Consecutive parts of `whole`. Without the axis, each has one index of it.
std::vector<Tensor> Cut(const Tensor& whole, int axis, const std::vector<dim_t>& sizes,
                        bool keep_axis) {
  const TShape strides = PlainStrides(whole.shape);
  std::vector<Tensor> parts;
  dim_t start = 0;
  for (const dim_t size : sizes) {
    TShape shape = whole.shape;
    shape[axis] = size;
    Values values;
    for (const dim_t at : Offsets(shape, strides, start * strides[axis]))
      values.push_back(whole[at]);
    parts.emplace_back(
        keep_axis ? shape : Join(Part(shape, 0, axis), Part(shape, axis + 1, shape.ndim())),
        values);
    start += size;
  }
  return parts;
}

std::vector<Expected> AllExactly(const std::vector<Tensor>& tensors) {
  std::vector<Expected> expected(tensors.size());
  std::transform(tensors.begin(), tensors.end(), expected.begin(), Exactly);
  return expected;
}

Case SplitCase(Random& random) {
  TShape shape = DrawShape(random, 1, 200'000);
  const int axis = shape.ndim() > 1 && random.OneIn(2) ? 1 : DrawAxis(random, shape.ndim());
  const dim_t count = random.Pick({1, 2, 2, 3, 7});
  const std::string key = random.Pick({"num_outputs", "sections", "indices", "sizes"});
  const bool squeeze = random.OneIn(5);
  const bool even = key == "num_outputs";
  if (even || squeeze) shape[axis] = squeeze ? count : (shape[axis] + count - 1) / count * count;
  const bool listed = !even && key != "sections";
  std::vector<dim_t> sizes;
  std::vector<std::string> entries;
  for (dim_t left = count, rest = shape[axis]; left > 0; rest -= sizes.back(), --left) {
    const dim_t share = (rest + left - 1) / left;
    sizes.push_back(listed && !squeeze && left > 1 ? random.Int(0, std::min(rest, 2 * share))
                                                   : share);
    entries.push_back(Text(key == "sizes" ? sizes.back() : shape[axis] - rest));
  }
  const Attributes attributes = {{key, listed ? Tuple(entries) : Text(count)},
                                 {"axis", AxisText(random, axis, shape.ndim())},
                                 {"squeeze_axis", Flag(squeeze)}};
  const std::string op = even ? "SliceChannel" : "_split_v2";
  const Tensor x = random.Normal(shape);
  const Tensor dx = random.Normal(shape);
  return {{op,
           attributes,
           even ? DNNLSliceChannelForward : DNNLSplitForward,
           {x},
           AllExactly(Cut(x, axis, sizes, !squeeze))},
          Call{"_backward_" + op,
               attributes,
               even ? DNNLSliceChannelBackward : DNNLSplitBackward,
               Cut(dx, axis, sizes, !squeeze),
               {Exactly(dx)}},
          count == 1};
}

Case StackCase(Random& random) {
  TShape shape = DrawShape(random);
  const int axis = DrawAxis(random, shape.ndim());
  shape[axis] = std::clamp<dim_t>(shape[axis], 1, random.Pick({2, 9}));
  const std::vector<dim_t> ones(shape[axis], 1);
  const Attributes attributes = {{"num_args", Text(shape[axis])},
                                 {"axis", AxisText(random, axis, shape.ndim())}};
  const Tensor y = random.Normal(shape);
  const Tensor dy = random.Normal(shape);
  return {{"stack", attributes, DNNLStackForward, Cut(y, axis, ones, false), {Exactly(y)}},
          Call{"_backward_stack",
               attributes,
               DNNLStackBackward,
               {dy},
               AllExactly(Cut(dy, axis, ones, false))}};
}

Case NumberingCase(Random& random) {
  const Tensor x = random.Normal(DrawShape(random, 1, 100));
  const int rank = x.shape.ndim();
  const int axis = DrawAxis(random, rank);
  const int dtype = random.dtype();
  // Integer types saturate.
  const auto rounded = [&](double value) {
    return RoundTo(dtype, std::min(value, dtype == kInt8 ? 127 : dtype == kUint8 ? 255 : value));
  };
  const dim_t kind = random.Int(0, 3);
  if (kind == 0) {
    Tensor sizes({rank}, Values(x.shape.begin(), x.shape.end()));
    sizes.dtype = kInt64;
    return {{"shape_array", {}, DNNLShapeArrayForward, {x}, {Exactly(sizes)}}};
  }
  if (kind == 1) {
    Tensor y = x;
    for (dim_t i = 0; i < y.size(); ++i)
      y[i] = rounded(i / PlainStrides(x.shape)[axis] % x.shape[axis]);
    return {{"gen_index",
             {{"axis", AxisText(random, axis, rank)}, {"dtype", TypeName(dtype)}},
             DNNLGenIndexForward,
             {x},
             {Exactly(y)}}};
  }
  const double step = IsFloating(dtype) ? random.Pick({0.25, -1.5}) : 2;
  const dim_t repeat = random.Int(1, 3);
  Attributes attributes = {{"start", "3"}, {"step", Text(step)}, {"repeat", Text(repeat)}};
  Tensor y = kind == 2         ? Tensor({x.shape[axis] * repeat}, 0.0)
             : random.OneIn(2) ? x
                               : Tensor({x.shape[axis]}, 0.0);
  for (dim_t i = 0; i < y.size(); ++i) y[i] = rounded(3 + step * std::floor(1.0 * i / repeat));
  if (kind == 2) {
    attributes.insert({{"stop", Text(3 + step * (x.shape[axis] - random.Pick({0.0, 0.5})))},
                       {"dtype", TypeName(dtype)}});
    return {{"_arange", attributes, DNNLArangeForward, {}, {Exactly(y)}}};
  }
  if (y.shape != x.shape) attributes["axis"] = AxisText(random, axis, rank);
  return {{"_contrib_arange_like", attributes, DNNLArangeLikeForward, {x}, {Exactly(y)}}};
}

SUITE_ON_EACH_ISA(Indexing);

TEST_P(Indexing, Slice) { ExpectReached(CheckCases(130, SliceCase, kAllTypes)); }
TEST_P(Indexing, SliceAxis) { CheckCases(40, SliceAxisCase, kAllTypes); }
TEST_P(Indexing, Pad) { ExpectReached(CheckCases(130, PadCase, kAllTypes)); }
TEST_P(Indexing, Tile) { CheckCases(65, TileCase, kAllTypes); }
TEST_P(Indexing, ChannelShuffle) { CheckCases(65, ShuffleCase, kAllTypes); }
TEST_P(Indexing, SwapAxis) { CheckCases(26, SwapCase, kAllTypes); }
TEST_P(Indexing, Squeeze) { CheckCases(39, SqueezeCase, kAllTypes); }
TEST_P(Indexing, Split) { CheckCases(78, SplitCase, kAllTypes); }
TEST_P(Indexing, Stack) { CheckCases(39, StackCase, kAllTypes); }
TEST_P(Indexing, Numbering) { CheckCases(104, NumberingCase, kAllTypes); }

}  // namespace
}  // namespace dnnl_ops::test::moved
