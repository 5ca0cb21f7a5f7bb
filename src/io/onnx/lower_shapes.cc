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
  const TShape& shape = l.Input(0)->shape;
  const auto bound = [&](int64_t axis) {
    return Clamp(axis < 0 ? axis + shape.ndim() : axis, 0, shape.ndim());
  };
  const int64_t begin = bound(l.Int("start", 0));
  const int64_t end = Max(begin, bound(l.Int("end", shape.ndim())));
  return {l.program.Integers({end - begin}, {shape.begin() + begin, shape.begin() + end})};
}

Values Reshape(const Lowering& l) {
  const TShape& old_shape = l.Input(0)->shape;
  TShape shape = TupleOf(Required(l.IntsFrom("shape", 1), "shape"));
  for (int axis = 0; axis < shape.ndim() && l.Int("allowzero", 0) == 0; ++axis) {
    if (shape[axis] == 0) shape[axis] = old_shape[CheckedOnnxAxis(axis, old_shape.ndim())];
  }
  return {l.program.Reshape(l.Input(0), CompleteShape(shape, old_shape))};
}

Values Flatten(const Lowering& l) {
  const TShape& shape = l.Input(0)->shape;
  const int axis =
      l.Int("axis", 1) == shape.ndim() ? shape.ndim() : l.Axis("axis", 1, shape.ndim());
  return {l.program.Reshape(l.Input(0), {static_cast<dim_t>(shape.ProdShape(0, axis)),
                                         static_cast<dim_t>(shape.ProdShape(axis, shape.ndim()))})};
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
  Integers sizes = l.IntsFrom("split", 1).value_or(Integers());
  if (sizes.empty()) {
    const int64_t count = l.Int("num_outputs");
    Require(count >= Max(parts, 1) && count <= 1 << 14, "num_outputs is ", count, ", but it has ",
            parts, " outputs");
    const int64_t size = CeilDiv(x->shape[axis], count);
    for (int64_t part = 0; part < count; ++part)
      sizes.push_back(Clamp(x->shape[axis] - part * size, 0, size));
  }
  SplitParam param;
  param.axis = axis;
  param.sizes = sizes;
  return l.AddAll("_split_v2", {x}, param);
}

Values Slice(const Lowering& l) {
  Value* x = l.Input(0);
  const Integers starts = Required(l.IntsFrom("starts", 1), "starts");
  const Integers ends = Required(l.IntsFrom("ends", 2), "ends");
  const Integers steps = l.IntsFrom("steps", 4).value_or(Integers(starts.size(), 1));
  Require(ends.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends and steps differ in length");
  const std::vector<int> axes = AxesOf(l.IntsFrom("axes", 3), starts.size(), x->rank());
  Integers begin(x->rank(), 0);
  Integers end(x->shape.begin(), x->shape.end());
  Integers step(x->rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const dim_t size = x->shape[axes[i]];
    // Going backward from before the start, ONNX gives the first element, and Python none.
    begin[axes[i]] = Clamp(starts[i], -size, size);
    end[axes[i]] = Clamp(ends[i], -size - 1, size);
    step[axes[i]] = Clamp(steps[i], -size - 1, size + 1);
  }
  return {l.Add(
      "slice", {x},
      SliceParam{
          {begin.begin(), begin.end()}, {end.begin(), end.end()}, {step.begin(), step.end()}})};
}

Values Expand(const Lowering& l) {
  const TShape& own = l.Input(0)->shape;
  Integers sizes = Required(l.IntsFrom("shape", 1), "shape");
  if (static_cast<int>(sizes.size()) < own.ndim())
    sizes.insert(sizes.begin(), own.ndim() - sizes.size(), 1);
  for (int axis = 0; axis < own.ndim(); ++axis) {
    int64_t& size = sizes[sizes.size() - own.ndim() + axis];
    if (size == 1) size = own[axis];
  }
  TupleOf(sizes).Size();
  return {l.Add("broadcast_to", {l.Input(0)}, BroadcastToParam{TupleOf(sizes), true})};
}

Values ConstantOfShape(const Lowering& l) {
  Value* element = l.Has("value") && !l.Get("value").tensor.is_none()
                       ? l.program.Literal(l.Get("value").tensor)
                       : l.Scalar(0, kFloat32);
  const TShape shape = TupleOf(Required(l.IntsFrom("shape", 0), "shape"));
  shape.Size();
  return {l.Add("broadcast_to", {l.program.Reshape(element, {})}, BroadcastToParam{shape, true})};
}

Values Range(const Lowering& l) {
  const auto number = [&](const char* name, size_t input) {
    return Required(l.NumberTextFrom(name, input), name);
  };
  return {l.AddFromText("_arange", {},
                        {{"start", number("start", 0)},
                         {"stop", number("limit", 1)},
                         {"step", number("delta", 2)},
                         {"dtype", TypeName(l.Input(0)->dtype)}})};
}

Values Pad(const Lowering& l) {
  Value* x = l.Input(0);
  const Integers pads =
      Required<Integers>(l.Has("paddings") ? l.Ints("paddings") : l.IntsFrom("pads", 1), "pads");
  const std::optional<Integers> listed = l.IntsFrom("axes", 3);
  const size_t count = listed ? listed->size() : x->rank();
  Require(pads.size() == 2 * count, "it has ", pads.size(), " pads for ", count, " axes");
  Integers widths(size_t{2} * x->rank(), 0);
  size_t i = 0;
  for (const size_t axis : AxesOf(listed, count, x->rank())) {
    widths[2 * axis] = pads[i];
    widths[2 * axis + 1] = pads[count + i++];
  }
  const bool has_value = l.Optional(2) == nullptr || l.Input(2)->size() > 0;
  return {l.AddFromText(
      "Pad", {x},
      {{"mode", l.Text("mode", "constant")},
       {"pad_width", TupleText(widths)},
       {"constant_value", has_value ? l.NumberTextFrom("value", 2).value_or("0") : "0"}})};
}

Values Trilu(const Lowering& l) {
  Value* x = l.Input(0);
  Require(x->rank() >= 2, "its input ", x->shape, " must have at least two axes");
  const dim_t rows = x->shape[x->rank() - 2];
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
  const auto move = [&](const TShape& parts, const TShape& axes, const TShape& result) {
    return Values{
        l.program.Reshape(l.program.Transpose(l.program.Reshape(x, parts), axes), result)};
  };
  const std::string mode = l.Text("mode", "DCR");
  Require(mode == "DCR" || mode == "CRD", "mode '", mode, "' is neither DCR nor CRD");
  const dim_t area = block * block;
  if (l.node.op == "SpaceToDepth") {
    return move({n, c, h / block, block, w / block, block},
                mode == "DCR" ? TShape{0, 3, 5, 1, 2, 4} : TShape{0, 1, 3, 5, 2, 4},
                {n, c * area, h / block, w / block});
  }
  const TShape result{n, c / area, h * block, w * block};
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
      {"DepthToSpace", 1, "blocksize mode", MoveBlocks},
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
      {"Pad", 4, "mode pads paddings value", Pad},
      {"Range", 3, "stash_type", Range},
      {"Reshape", 2, "shape allowzero", Reshape},
      {"Shape", 1, "start end", Shape},
      {"Size", 1, "",
       [](L l) {
         return Values{l.program.Integers({}, {static_cast<int64_t>(l.Input(0)->size())})};
       }},
      {"Slice", 5, "starts ends axes", Slice},
      {"SpaceToDepth", 1, "blocksize mode", MoveBlocks},
      {"Split", 2, "axis split num_outputs", Split},
      {"Squeeze", 2, "axes", Squeeze},
      {"Tile", 2, "",
       [](L l) {
         return Values{l.Add("tile", {l.Input(0)},
                             TileParam{TupleOf(Required(l.IntsFrom("repeats", 1), "repeats"))})};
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
