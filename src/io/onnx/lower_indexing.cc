// Scans, scatters, sorting and selection, and the losses that pick a class's score.
#include <numeric>

#include "io/onnx/lowering.h"
#include "io/onnx/tensor.h"

namespace dnnl_ops::io::onnx {
namespace {

// What was an attribute in early opsets, or is an input.
Size OneSize(const Lowering& l, const char* name, size_t input) {
  const SizeList sizes = l.SizesFrom(name, input).value_or(SizeList());
  Require(sizes.size() == 1, "its ", name, " must be one number, but has ", sizes.size());
  return sizes[0];
}

Value* Flattened(const Lowering& l, Value* x) { return l.program.Reshape(x, {x->size()}); }

// A vector as an array of `rank` axes, in which it lies along `axis`.
Value* Along(const Lowering& l, Value* vector, int axis, int rank) {
  SizeList shape(rank, 1);
  shape[axis] = vector->size();
  return l.program.Reshape(vector, shape);
}

Value* WithLastAxis(const Lowering& l, Value* x) {
  return l.Add("expand_dims", {x}, ExpandDimParam{x->rank()});
}

// True where the position along `axis`, which has `size`, is the index. `indices` has size 1 there.
Value* Marks(const Lowering& l, Value* indices, int axis, const Size& size) {
  return l.Add("_npi_equal", {indices, Along(l, l.Positions(0, size), axis, indices->rank())});
}

Values Cumulative(const Lowering& l, const char* op, int64_t axis) {
  const ScanParam param = {CheckedOnnxAxis(axis, l.Input(0)->rank()), std::nullopt,
                           l.Flag("exclusive"), l.Flag("reverse")};
  return {l.Add(op, {l.Input(0)}, param)};
}

Values Scatter(const Lowering& l) {
  AttributeTexts texts{{"reduction", l.Text("reduction", "none")}};
  const Values inputs = {l.Input(0), l.Input(1), l.Input(2)};
  if (l.node.op == "ScatterND") {
    texts["tuples_last"] = "True";
    return {l.AddFromText("index_put", inputs, texts)};
  }
  texts["axis"] = std::to_string(l.Axis("axis", 0, l.Input(0)->rank()));
  return {l.AddFromText("scatter_elements", inputs, texts)};
}

Values TensorScatter(const Lowering& l) {
  Value* cache = l.Input(0);
  Value* update = l.Input(1);
  const int axis = l.Axis("axis", -2, cache->rank());
  Require(axis > 0, "its axis must not be that of the batch");
  Require(update->rank() == cache->rank() && update->shape[axis] <= cache->shape[axis], "update ",
          update->shape, " does not fit in past_cache ", cache->shape);
  Value* places = l.Positions(0, update->shape[axis]);
  if (l.Optional(2) != nullptr)
    places = l.Add("broadcast_add", {Along(l, l.Input(2), 0, axis + 1), places});
  if (l.Text("mode", "linear") == "circular")
    places = l.Add("broadcast_mod", {places, l.program.ArrayOfSizes({}, {cache->shape[axis]})});
  places = l.program.BroadcastTo(places, {update->shape.begin(), update->shape.begin() + axis + 1});
  return {
      l.Add("index_put", {cache, WithLastAxis(l, places), update}, IndexPutParam{{true, axis}})};
}

Values MaxUnpool(const Lowering& l) {
  Value* x = l.Input(0);
  const Integers kernel = l.Ints("kernel_shape");
  const Integers strides = l.Has("strides") ? l.Ints("strides") : Integers(kernel.size(), 1);
  const Integers pads = l.Has("pads") ? l.Ints("pads") : Integers(2 * kernel.size(), 0);
  Require(kernel.size() + 2 == x->shape.size() && strides.size() == kernel.size() &&
              pads.size() == 2 * kernel.size(),
          "its kernel_shape, strides and pads do not suit its input ", x->shape);
  Require(l.Input(1)->shape == x->shape, "its indices ", l.Input(1)->shape,
          " must have the shape of its input ", x->shape);
  SizeList shape = x->shape;
  for (size_t i = 0; i < kernel.size(); ++i)
    shape[i + 2] = (shape[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[kernel.size() + i];
  shape = l.SizesFrom("output_shape", 2).value_or(shape);
  Require(shape.ndim() == x->rank(), "its output_shape ", shape, " must have rank ", x->rank());
  Value* zeros = l.program.BroadcastTo(l.Scalar(0, x->dtype), {shape.Product(0, shape.ndim())});
  Value* flat = l.Add("scatter_elements", {zeros, Flattened(l, l.Input(1)), Flattened(l, x)},
                      ScatterElementsParam{{0, index_enum::kRaise}});
  return {l.program.Reshape(flat, shape)};
}

Values TopK(const Lowering& l) {
  TopKParam param;
  param.axis = l.Axis("axis", -1, l.Input(0)->rank());
  param.ret_typ = topk_enum::kReturnBoth;
  param.is_ascend = !l.Flag("largest", true);
  param.dtype = kInt64;
  param.allow_zero = true;
  return l.AddAll("topk", {l.Input(0)}, param, {{"k", {OneSize(l, "k", 1)}}});
}

Values NonZero(const Lowering& l) {
  const Values found = l.AddAll("nonzero", {l.Input(0)}, {});
  return {l.Leading(found[0], 1, found[1])};
}

Values Compress(const Lowering& l) {
  Value* x = l.Has("axis") ? l.Input(0) : Flattened(l, l.Input(0));
  const int axis = l.Axis("axis", 0, x->rank());
  Require(l.Input(1)->rank() == 1, "its condition ", l.Input(1)->shape, " must be a vector");
  const Values found = l.AddAll("nonzero", {l.Input(1)}, {});
  Value* taken = l.Add("take", {x, Flattened(l, found[0])}, TakeParam{axis, index_enum::kRaise});
  return {l.Leading(taken, axis, found[1])};
}

Values Unique(const Lowering& l) {
  UniqueParam param;
  if (l.Has("axis")) param.axis = l.Axis("axis", 0, l.Input(0)->rank());
  param.sorted = l.Flag("sorted", true);
  const Values found = l.AddAll("unique", {l.Input(0)}, param);
  Value* count = found[4];
  return {l.Leading(found[0], param.axis.value_or(0), count), l.Leading(found[1], 0, count),
          found[2], l.Leading(found[3], 0, count)};
}

Values NonMaxSuppression(const Lowering& l) {
  Value* boxes = l.Input(0);
  Values inputs = {boxes, l.Input(1), l.Optional(3) ? l.Input(3) : l.Scalar(0, boxes->dtype)};
  if (l.Optional(4) != nullptr) inputs.push_back(l.Input(4));
  const Size most = l.Optional(2) ? OneSize(l, "max_output_boxes_per_class", 2) : 0;
  const int format = l.Flag("center_point_box") ? box_enum::kCenter : box_enum::kCorner;
  const Values found = l.AddAll("non_max_suppression", inputs, NonMaxSuppressionParam{0, format},
                                {{"max_per_class", {Max(most, 0)}}});
  return {l.Leading(found[0], 0, found[1])};
}

Values OneHot(const Lowering& l) {
  const Size depth = OneSize(l, "depth", 1);
  Require(depth >= 0, "its depth must not be negative, but is ", depth);
  Require(l.Input(2)->size() == 2, "its values ", l.Input(2)->shape, " must be two numbers");
  const int axis = l.Axis("axis", -1, l.Input(0)->rank() + 1);
  Value* indices = l.Add("expand_dims", {l.program.Cast(l.Input(0), kInt64)}, ExpandDimParam{axis});
  Value* from_end = l.Add("broadcast_add", {indices, l.program.ArrayOfSizes({}, {depth})});
  Value* is_negative = l.Add("_npi_less", {indices, l.Scalar(0, kInt64)});
  Value* marks = Marks(l, l.Add("_npi_where", {is_negative, from_end, indices}), axis, depth);
  const auto value = [&](int index) {
    return l.Add("take", {Flattened(l, l.Input(2)), l.Scalar(index, kInt64)});
  };
  return {l.Add("_npi_where", {marks, value(1), value(0)})};
}

// Before opset 13, all axes from `axis` on count as one.
Values Hardmax(const Lowering& l) {
  Value* x = l.Input(0);
  const int axis = l.Axis("axis", l.opset < 13 ? 1 : -1, x->rank());
  if (x->shape.HasZero()) return {x};
  SizeList rows = x->shape;
  if (l.opset < 13) {
    rows.resize(axis);
    rows.push_back(x->shape.Product(axis, x->rank()));
  }
  Value* best = l.Add("argmax", {l.program.Reshape(x, rows)}, ArgReduceParam{axis, true, kInt64});
  return {l.program.Reshape(l.program.Cast(Marks(l, best, axis, rows[axis]), x->dtype), x->shape)};
}

Values EyeLike(const Lowering& l) {
  const Value* x = l.Input(0);
  Require(x->rank() == 2, "its input ", x->shape, " must be a matrix");
  const Size diagonal = Min(Max(l.Int("k", 0), 0 - x->shape[0]), x->shape[1]);
  Value* marks = Marks(l, Along(l, l.Positions(diagonal, x->shape[0]), 0, 2), 1, x->shape[1]);
  return {l.program.Cast(marks, l.Has("dtype") ? TypeFlagOfOnnx(l.Int("dtype")) : x->dtype)};
}

Values ReverseSequence(const Lowering& l) {
  const int rank = l.Input(0)->rank();
  const int64_t batch_axis = l.Int("batch_axis", 1);
  Require(rank >= 2, "its input ", l.Input(0)->shape, " must have at least two axes");
  Require(batch_axis != l.Int("time_axis", 0), "its batch_axis and time_axis must differ");
  TShape batch_first(rank, 0);
  std::iota(batch_first.begin(), batch_first.end(), 0);
  std::swap(batch_first[0], batch_first[static_cast<int>(batch_axis)]);
  Value* x = l.program.Transpose(l.Input(0), batch_first);
  // Past a sequence's length its mirror image is negative, and the element stays where it is.
  Value* mirrored =
      l.Add("broadcast_sub", {Along(l, l.Input(1), 0, 2), l.Positions(1, x->shape[1])});
  Value* stays = l.Add("_npi_less", {mirrored, l.Scalar(0, kInt64)});
  Value* times = l.Add("_npi_where", {stays, l.Positions(0, x->shape[1]), mirrored});
  Value* reversed = l.Add("gather_nd", {x, WithLastAxis(l, times)}, GatherNDParam{true, 1});
  return {l.program.Transpose(reversed, batch_first)};
}

// The loss for the logarithms of probabilities, in the type of input 0.
Value* Loss(const Lowering& l, Value* logarithms) {
  Require(logarithms->rank() >= 2 && l.Input(1)->rank() == logarithms->rank() - 1, "its scores ",
          logarithms->shape, " must have the axes of its labels ", l.Input(1)->shape,
          ", and the classes as the second");
  Value* labels = l.program.Cast(l.Input(1), kInt64);
  Value* ignored =
      l.Has("ignore_index")
          ? l.Add("_npi_equal", {labels, l.program.Integers({}, {l.Int("ignore_index")})})
          : nullptr;
  const auto counted = [&](Value* x) {
    return ignored ? l.Add("_npi_where", {ignored, l.Scalar(0, x->dtype), x}) : x;
  };
  labels = counted(labels);
  Value* picked = l.Add("pick", {logarithms, labels}, PickParam{1, false, index_enum::kRaise});
  Value* loss = l.Add("negative", {l.Widened(picked)});
  Value* weights = l.program.BroadcastTo(l.Scalar(1, loss->dtype), loss->shape);
  if (l.Optional(2) != nullptr) {
    Require(l.Input(2)->shape == SizeList{logarithms->shape[1]}, "its weights ", l.Input(2)->shape,
            " must have one entry for each class of ", logarithms->shape);
    weights = l.Widened(l.Add("take", {l.Input(2), labels}));
    loss = l.Add("broadcast_mul", {loss, weights});
  }
  loss = counted(loss);
  ReduceParam total = ReductionFor("sum");
  total.allow_scalar = true;
  const std::string reduction = l.Text("reduction", "mean");
  if (reduction != "none") loss = l.Add("sum", {loss}, total);
  if (reduction == "mean")
    loss = l.Add("broadcast_div", {loss, l.Add("sum", {counted(weights)}, total)});
  return l.program.Cast(loss, l.Input(0)->dtype);
}

Values SoftmaxCrossEntropyLoss(const Lowering& l) {
  Value* logarithms = l.Add("log_softmax", {l.Widened(l.Input(0))}, SoftmaxAlong(1));
  return {Loss(l, logarithms), l.program.Cast(logarithms, l.Input(0)->dtype)};
}

}  // namespace

LoweringRules IndexingRules() {
  using L = const Lowering&;
  constexpr const char* kLossAttributes = "ignore_index reduction=none|sum|mean";
  return {
      {"Compress", 2, "axis", Compress},
      {"CumProd", 2, "exclusive reverse",
       [](L l) { return Cumulative(l, "cumprod", OneSize(l, "axis", 1).Pin()); }},
      {"CumSum", 2, "exclusive reverse",
       [](L l) { return Cumulative(l, "cumsum", OneSize(l, "axis", 1).Pin()); }},
      {"EyeLike", 1, "dtype=type k", EyeLike},
      {"Hardmax", 1, "axis", Hardmax},
      {"LogCumSumExp", 1, "axis",
       [](L l) { return Cumulative(l, "logcumsumexp", l.Int("axis", 0)); }},
      {"MaxUnpool", 3, "kernel_shape pads strides", MaxUnpool},
      {"NegativeLogLikelihoodLoss", 3, kLossAttributes,
       [](L l) { return Values{Loss(l, l.Input(0))}; }},
      {"NonMaxSuppression", 5, "center_point_box=0|1", NonMaxSuppression},
      {"NonZero", 1, "", NonZero},
      {"OneHot", 3, "axis", OneHot},
      {"ReverseSequence", 2, "batch_axis=0|1 time_axis=0|1", ReverseSequence},
      {"Scatter", 3, "axis", Scatter},
      {"ScatterElements", 3, "axis reduction=none|add|mul|max|min|mean", Scatter},
      {"ScatterND", 3, "reduction=none|add|mul|max|min|mean", Scatter},
      {"SoftmaxCrossEntropyLoss", 3, kLossAttributes, SoftmaxCrossEntropyLoss},
      {"TensorScatter", 3, "axis mode=linear|circular", TensorScatter},
      // The result is sorted even where it need not be.
      {"TopK", 2, "axis k largest sorted", TopK},
      {"Unique", 1, "axis sorted", Unique},
  };
}

}  // namespace dnnl_ops::io::onnx
