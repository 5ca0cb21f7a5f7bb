// Operators that make, rearrange or select elements.
#include <algorithm>
#include <array>

#include "base/integer.h"
#include "io/onnx/lowering.h"

namespace dnnl_ops::io::onnx {
namespace {

template <typename T>
T Required(const std::optional<T>& given, const char* name) {
  Require(given.has_value(), "its ", name, " is missing");
  return *given;
}

// The listed axes, or else the first `count`.
std::vector<int> AxesOf(const std::optional<Integers>& listed, size_t count, int rank) {
  Require(!listed || listed->size() == count, "it has ", listed ? listed->size() : 0, " axes for ",
          count, " entries");
  std::vector<int> axes;
  for (size_t i = 0; i < count; ++i) {
    const int axis = CheckedOnnxAxis(listed ? (*listed)[i] : static_cast<int64_t>(i), rank);
    Require(std::find(axes.begin(), axes.end(), axis) == axes.end(), "axis ", axis,
            " is listed twice");
    axes.push_back(axis);
  }
  return axes;
}

Values Shape(const Lowering& l) {
  const SizeList& shape = l.Input(0)->shape;
  const auto bound = [&](int64_t axis) {
    return Clamp(axis < 0 ? axis + shape.ndim() : axis, 0, shape.ndim());
  };
  const int64_t begin = bound(l.Int("start", 0));
  const int64_t end = Max(begin, bound(l.Int("end", shape.ndim())));
  return {l.program.ArrayOfSizes({end - begin}, {shape.begin() + begin, shape.begin() + end})};
}

Values Reshape(const Lowering& l) {
  const SizeList& old_shape = l.Input(0)->shape;
  SizeList shape = Required(l.SizesFrom("shape", 1), "shape");
  for (int axis = 0; axis < shape.ndim() && l.Int("allowzero", 0) == 0; ++axis) {
    Require(axis < old_shape.ndim() || shape[axis] != 0, "its shape ", shape, " copies axis ", axis,
            ", which is out of range for rank ", old_shape.ndim());
    if (axis >= old_shape.ndim() || (shape[axis].is_fixed() && shape[axis] != 0)) continue;
    shape[axis] = Compute([](const dim_t* x) { return x[0] != 0 ? x[0] : x[1]; },
                          {shape[axis], old_shape[axis]});
  }
  return {l.program.Reshape(l.Input(0), shape)};
}

Values Flatten(const Lowering& l) {
  const SizeList& shape = l.Input(0)->shape;
  const int axis =
      l.Int("axis", 1) == shape.ndim() ? shape.ndim() : l.Axis("axis", 1, shape.ndim());
  return {
      l.program.Reshape(l.Input(0), {shape.Product(0, axis), shape.Product(axis, shape.ndim())})};
}

Values Squeeze(const Lowering& l) {
  const Integers axes = l.IntsFrom("axes", 1).value_or(Integers());
  SqueezeParam param;
  if (!axes.empty()) param.axis = TupleOf(axes);
  param.allow_scalar = true;
  return {l.Add("squeeze", {l.Input(0)}, param)};
}

Values Split(const Lowering& l) {
  Value* x = l.Input(0);
  const int axis = l.Axis("axis", 0, x->rank());
  const auto parts = static_cast<int64_t>(l.node.outputs.size());
  SizeList sizes = l.SizesFrom("split", 1).value_or(SizeList());
  if (sizes.empty()) {
    const int64_t count = l.Int("num_outputs", parts);
    Require(count >= Max(parts, 1) && count <= 1 << 14, "num_outputs is ", count, ", but it has ",
            parts, " outputs");
    const Size size = (x->shape[axis] + (count - 1)) / count;
    const bool is_even = x->shape[axis] % count == 0;
    for (int64_t part = 0; part < count; ++part)
      sizes.push_back(is_even ? size : Min(Max(x->shape[axis] - part * size, 0), size));
  }
  SplitParam param;
  param.axis = axis;
  return l.AddAll("_split_v2", {x}, param, {{"sizes", sizes}});
}

Values Slice(const Lowering& l) {
  Value* x = l.Input(0);
  const SizeList starts = Required(l.SizesFrom("starts", 1), "starts");
  const SizeList ends = Required(l.SizesFrom("ends", 2), "ends");
  const SizeList steps = l.SizesFrom("steps", 4).value_or(SizeList(starts.size(), 1));
  Require(ends.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends and steps differ in length");
  const std::vector<int> axes = AxesOf(l.IntsFrom("axes", 3), starts.size(), x->rank());
  SizeList begin(x->rank(), 0);
  SizeList end(x->rank(), INT64_MAX);
  SizeList step(x->rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size size = x->shape[axes[i]];
    end[axes[i]] = ends[i];
    // Going backward from before the start, ONNX gives the first element, and Python none.
    begin[axes[i]] = steps[i].Is(1) ? starts[i] : Max(starts[i], 0 - size);
    if (!steps[i].Is(1)) step[axes[i]] = Min(Max(steps[i], -1 - size), size + 1);
  }
  return {l.Add("slice", {x}, SliceParam(), {{"begin", begin}, {"end", end}, {"step", step}})};
}

Values Expand(const Lowering& l) {
  const SizeList& own = l.Input(0)->shape;
  SizeList sizes = Required(l.SizesFrom("shape", 1), "shape");
  if (sizes.size() < own.size()) sizes.insert(sizes.begin(), own.size() - sizes.size(), 1);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    Size& size = sizes[sizes.size() - own.size() + axis];
    size = Compute([](const dim_t* x) { return x[0] != 1 ? x[0] : x[1]; }, {size, own[axis]});
  }
  sizes.Example().Size();
  return {l.program.BroadcastTo(l.Input(0), sizes)};
}

Values ConstantOfShape(const Lowering& l) {
  const Tensor value = l.Has("value") ? l.Get("value").tensor : Tensor();
  if (HasFourBits(value.onnx_type)) Fail(LackOfType(value.onnx_type));
  Value* element = value.array.is_none() ? l.Scalar(0, kFloat32) : l.program.Literal(value.array);
  const SizeList shape = Required(l.SizesFrom("shape", 0), "shape");
  shape.Example().Size();
  return {l.program.BroadcastTo(l.program.Reshape(element, {}), shape)};
}

// Adds a number that is an input as the attribute `key`. The fields are doubles, so an int64 that
// no double holds goes as text.
void AddNumber(const Lowering& l, const char* name, size_t input, const char* key,
               AttributeTexts* texts, graph::ComputedAttributes* computed) {
  constexpr dim_t kMostExact = dim_t{1} << 53;
  Value* value = l.Optional(input);
  if (value != nullptr && !value->is_constant && value->size() == 1) {
    const Size number = l.program.ElementsOf(value)[0];
    if (value->dtype != kInt64 || (number > -kMostExact && number < kMostExact)) {
      computed->push_back({key, {number}, IsFloat(value->dtype)});
      (*texts)[key] = "1";
      return;
    }
  }
  (*texts)[key] = Required(l.NumberTextFrom(name, input), name);
}

Values Range(const Lowering& l) {
  AttributeTexts texts{{"dtype", TypeName(l.Input(0)->dtype)}};
  graph::ComputedAttributes computed;
  AddNumber(l, "start", 0, "start", &texts, &computed);
  AddNumber(l, "limit", 1, "stop", &texts, &computed);
  AddNumber(l, "delta", 2, "step", &texts, &computed);
  return {l.AddFromText("_arange", {}, texts, computed)};
}

Values Pad(const Lowering& l) {
  Value* x = l.Input(0);
  const SizeList pads = Required(l.SizesFrom(l.Has("paddings") ? "paddings" : "pads", 1), "pads");
  const std::optional<Integers> listed = l.IntsFrom("axes", 3);
  const size_t count = listed ? listed->size() : x->rank();
  Require(pads.size() == 2 * count, "it has ", pads.size(), " pads for ", count, " axes");
  SizeList widths(size_t{2} * x->rank(), 0);
  size_t i = 0;
  for (const size_t axis : AxesOf(listed, count, x->rank())) {
    widths[2 * axis] = pads[i];
    widths[2 * axis + 1] = pads[count + i++];
  }
  AttributeTexts texts{{"mode", l.Text("mode", "constant")}, {"pad_width", "()"}};
  graph::ComputedAttributes computed{{"pad_width", widths}};
  if (l.Has("value") || (l.Optional(2) != nullptr && !l.Input(2)->shape.HasZero()))
    AddNumber(l, "value", 2, "constant_value", &texts, &computed);
  return {l.AddFromText("Pad", {x}, texts, computed)};
}

Values Trilu(const Lowering& l) {
  Value* x = l.Input(0);
  Require(x->rank() >= 2, "its input ", x->shape, " must have at least two axes");
  const Size rows = x->shape[x->rank() - 2];
  Value* diagonals = l.Add("broadcast_sub", {l.Positions(0, x->shape[x->rank() - 1]),
                                             l.program.Reshape(l.Positions(0, rows), {rows, 1})});
  Value* first = l.Optional(1) != nullptr ? l.program.Reshape(l.Input(1), {}) : l.Scalar(0, kInt64);
  Value* kept =
      l.Add(l.Int("upper", 1) != 0 ? "_npi_greater_equal" : "_npi_less_equal", {diagonals, first});
  return {l.Add("_npi_where", {kept, x, l.Scalar(0, x->dtype)})};
}

Values MoveBlocks(const Lowering& l) {
  Value* x = l.Input(0);
  const dim_t block = l.Int("blocksize");
  Require(x->rank() == 4 && block >= 1 && block <= 1 << 14,
          "it takes rank 4 and a blocksize from 1 to 16384, not ", x->shape, " and ", block);
  const auto [n, c, h, w] = std::array{x->shape[0], x->shape[1], x->shape[2], x->shape[3]};
  const auto move = [&](const SizeList& parts, const TShape& axes, const SizeList& result) {
    return Values{
        l.program.Reshape(l.program.Transpose(l.program.Reshape(x, parts), axes), result)};
  };
  const std::string mode = l.Text("mode", "DCR");
  const dim_t area = block * block;
  if (l.node.op == "SpaceToDepth") {
    return move({n, c, h / block, block, w / block, block},
                mode == "DCR" ? TShape{0, 3, 5, 1, 2, 4} : TShape{0, 1, 3, 5, 2, 4},
                {n, c * area, h / block, w / block});
  }
  const SizeList result{n, c / area, h * block, w * block};
  return mode == "DCR" ? move({n, block, block, c / area, h, w}, {0, 3, 4, 1, 5, 2}, result)
                       : move({n, c / area, block, block, h, w}, {0, 1, 4, 2, 5, 3}, result);
}

template <typename Param>
Values Gather(const Lowering& l, const char* op) {
  return {l.Add(op, {l.Input(0), l.Input(1)},
                Param{l.Axis("axis", 0, l.Input(0)->rank()), index_enum::kFromEnd})};
}

}  // namespace

LoweringRules ShapeRules() {
  using L = const Lowering&;
  return {
      {"Concat", kAnyCount, "axis",
       [](L l) { return Values{l.Concat(l.inputs, l.Axis("axis", 1, l.Input(0)->rank()))}; }},
      {"ConstantOfShape", 1, "value", ConstantOfShape},
      {"DepthToSpace", 1, "blocksize mode=DCR|CRD", MoveBlocks},
      {"Expand", 2, "", Expand},
      {"Flatten", 1, "axis", Flatten},
      {"Gather", 2, "axis", [](L l) { return Gather<TakeParam>(l, "take"); }},
      {"GatherElements", 2, "axis",
       [](L l) { return Gather<GatherElementsParam>(l, "gather_elements"); }},
      {"GatherND", 2, "batch_dims",
       [](L l) {
         return Values{l.Add("gather_nd", {l.Input(0), l.Input(1)},
                             GatherNDParam{true, l.SmallInt("batch_dims", 0)})};
       }},
      {"Pad", 4, "mode=constant|edge|reflect|wrap pads paddings value", Pad},
      {"Range", 3, "stash_type", Range},
      {"Reshape", 2, "shape allowzero", Reshape},
      {"Shape", 1, "start end", Shape},
      {"Size", 1, "", [](L l) { return Values{l.program.ArrayOfSizes({}, {l.Input(0)->size()})}; }},
      {"Slice", 5, "starts ends axes", Slice},
      {"SpaceToDepth", 1, "blocksize mode=DCR|CRD", MoveBlocks},
      {"Split", 2, "axis split num_outputs", Split},
      {"Squeeze", 2, "axes", Squeeze},
      {"Tile", 2, "",
       [](L l) {
         return Values{l.Add("tile", {l.Input(0)}, TileParam(),
                             {{"reps", Required(l.SizesFrom("repeats", 1), "repeats")}})};
       }},
      {"Transpose", 1, "perm",
       [](L l) {
         return Values{l.Add("transpose", {l.Input(0)}, TransposeParam{TupleOf(l.Ints("perm"))})};
       }},
      {"Trilu", 2, "upper", Trilu},
      {"Unsqueeze", 2, "axes",
       [](L l) {
         return Values{l.Add("unsqueeze", {l.Input(0)},
                             UnsqueezeParam{TupleOf(Required(l.IntsFrom("axes", 1), "axes"))})};
       }},
  };
}

}  // namespace dnnl_ops::io::onnx
