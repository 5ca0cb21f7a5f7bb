// take, pick, gather_elements, gather_nd and Embedding. Each turns its indices into a list of rows
// of a dense table, which the forward pass copies out and the backward pass adds into.
#include <algorithm>

#include "operator/indexing/indices.h"
#include "operator/indexing/selections.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

void Gather(Call& call, int table, const Selection& selection) {
  const void* data = call.Read(table, selection.form);
  RunGatherRows(call.Type(table), selection.rows, data, call.Write(0, selection.form));
  call.NoteLookedUp(table);
}

void Scatter(Call& call, int table, const Selection& selection) {
  if (!ScattersNarrowFloats(selection.rows.table.inner)) call.Widen();
  const void* list = call.Read(0, selection.form);
  const Sink sink = call.WriteOrAdd(table, selection.form);
  RunScatterRows(call.dtype(), selection.rows, list, sink.data, sink.accumulate);
}

template <typename Kind>
std::any Parse(Fields& fields) {
  typename Kind::Param param;
  Kind::Declare(fields, param);
  fields.Fill(param);
  return param;
}

void ForwardTypes(Node& node) {
  IndexType(node, 1);
  node.OutputTypeIs(0, node.Type(0));
}

void BackwardTypes(Node& node) {
  if (node.input_count() > 2) node.InputTypeIs(2, node.Type(0));
  node.OutputTypeIs(0, node.Type(0));
  node.OutputTypeIs(1, IndexType(node, 1));
}

template <typename Kind>
struct Gathering {
  using Param = typename Kind::Param;
  // MXNet's take calls its data `a`, and its pick has an `index`.
  static constexpr bool kIsTake = std::is_same_v<Kind, Take>;
  static constexpr bool kIsPick = std::is_same_v<Kind, Pick>;

  static Signature ForwardSignature(const NodeAttrs& attrs) {
    Kind::Check(ParamOf<Param>(attrs));
    if (kIsPick) return {{"data index", 2}, {"output", 1}};
    return {{kIsTake ? "a indices" : "data indices", 2}, {"output", 1}};
  }
  static Signature BackwardSignature(const NodeAttrs& attrs) {
    Kind::Check(ParamOf<Param>(attrs));
    if (kIsPick) return {{"out_grad index data", 3, 2}, {"data_grad index_grad", 2}};
    return {{kIsTake ? "out_grad indices a" : "out_grad indices data", 3, 2},
            {kIsTake ? "a_grad indices_grad" : "data_grad indices_grad", 2}};
  }

  static void ForwardShapes(Node& node) {
    node.OutputShapeIs(0, Kind::Shape(node.param<Param>(), node.Shape(0), node.Shape(1)));
  }
  static void BackwardShapes(Node& node) {
    const TShape* data = SettleDataShape(node, 2);
    if (data) node.InputShapeIs(0, Kind::Shape(node.param<Param>(), *data, node.Shape(1)));
    node.OutputShapeIs(1, node.Shape(1));
  }

  static void Forward(Call& call) {
    Gather(call, 0, Kind::Select(call, call.param<Param>(), call.Shape(0)));
  }
  static void Backward(Call& call) {
    if (call.Wants(0))
      Scatter(call, 0, Kind::Select(call, call.param<Param>(), *FindDataShape(call, 2)));
    call.Broadcast(1, nullptr, 0);
  }

  // An empty table is run too, so that the indices into it are refused.
  static constexpr Op ForwardOp(const char* name, const char* aliases, const char* description) {
    return {name,          aliases,
            description,   traits::kPlain.WithGradient(Gradient::kSelection),
            Parse<Kind>,   ForwardSignature,
            ForwardShapes, ForwardTypes,
            Forward,       Forward};
  }
  static constexpr Op BackwardOp(const char* name) {
    return {name,
            "",
            "Adds up the gradients of each element's copies, in the order of the indices. "
            "The indices' gradient is zero.",
            traits::kPlain.Backward(),
            Parse<Kind>,
            BackwardSignature,
            BackwardShapes,
            BackwardTypes,
            Backward};
  }
};

std::any ParseEmbedding(Fields& fields) {
  EmbeddingParam param;
  fields.Required("input_dim", param.input_dim, "The weight's number of rows.");
  fields.Required("output_dim", param.output_dim, "The length of a row.");
  fields.Optional("dtype", param.dtype, "The type that inference gives a weight of unknown type.",
                  TypeChoices());
  fields.Optional("sparse_grad", param.sparse_grad, "No effect: the gradient is dense.");
  DeclareIndexMode(fields, param.mode);
  fields.Optional("padding_idx", param.padding_idx,
                  "A row that gets no gradient. A negative one counts from the end.");
  fields.Fill(param);
  return param;
}

template <bool kBackward>
Signature EmbeddingSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<EmbeddingParam>(attrs);
  CheckIndexMode(param.mode);
  Require(param.input_dim >= 1 && param.output_dim >= 1,
          "input_dim and output_dim must be positive, not ", param.input_dim, " and ",
          param.output_dim);
  const dim_t padding = param.padding_idx.value_or(0);
  Require(padding >= -param.input_dim && padding < param.input_dim, "padding_idx ", padding,
          " is out of range for input_dim=", param.input_dim);
  if (kBackward) return {{"out_grad data", 2}, {"data_grad weight_grad:w", 2}};
  return {{"data weight:w", 2}, {"output", 1}};
}

void EmbeddingShapes(Node& node) {
  const auto& param = node.param<EmbeddingParam>();
  node.InputShapeIs(1, {param.input_dim, param.output_dim});
  node.OutputShapeIs(0, WithAxis(node.Shape(0), node.Shape(0).ndim(), param.output_dim));
}

void EmbeddingTypes(Node& node) {
  IndexType(node, 0);
  if (node.FindType(1) == kUnknownType) node.InputTypeIs(1, node.param<EmbeddingParam>().dtype);
  node.OutputTypeIs(0, node.Type(1));
}

void EmbeddingBackwardShapes(Node& node) {
  const auto& param = node.param<EmbeddingParam>();
  node.InputShapeIs(0, WithAxis(node.Shape(1), node.Shape(1).ndim(), param.output_dim));
  node.OutputShapeIs(0, node.Shape(1));
  node.OutputShapeIs(1, {param.input_dim, param.output_dim});
}

void EmbeddingBackwardTypes(Node& node) {
  node.OutputTypeIs(0, IndexType(node, 1));
  node.OutputTypeIs(1, node.Type(0));
}

// The row `skipped` is left out.
Selection SelectWords(Call& call, int input, std::optional<dim_t> skipped) {
  const auto& param = call.param<EmbeddingParam>();
  const int64_t count = call.Size(input);
  int64_t* indices = ReadIndices(call, input);
  ResolveIndices(call, param.mode, param.input_dim, indices, count);
  if (skipped) {
    std::replace(indices, indices + count, *skipped + (*skipped < 0 ? param.input_dim : 0),
                 dim_t{-1});
  }
  return {{{1, param.input_dim, param.output_dim}, indices, count}};
}

void EmbeddingBackward(Call& call) {
  if (call.Wants(1))
    Scatter(call, 1, SelectWords(call, 1, call.param<EmbeddingParam>().padding_idx));
  call.Broadcast(0, nullptr, 0);
}

}  // namespace

constexpr Op kTakeOp = Gathering<Take>::ForwardOp(
    "take", "_npi_take",
    "output[i..., j..., k...] = a[i..., indices[j...], k...]: the shape of indices replaces the "
    "axis. a has any type. Indices have any but bool; a fraction is dropped, and NaN is refused.");
constexpr Op kTakeBackwardOp = Gathering<Take>::BackwardOp("_backward_take");

constexpr Op kPickOp = Gathering<Pick>::ForwardOp(
    "pick", "choose_element_0index _npx_pick",
    "output[i..., k...] = data[i..., index[i..., k...], k...]. index has the data's shape without "
    "the axis, or with 1 for it. Types are as for take.");
constexpr Op kPickBackwardOp = Gathering<Pick>::BackwardOp("_backward_pick");

constexpr Op kGatherElementsOp = Gathering<GatherElements>::ForwardOp(
    "gather_elements", "",
    "output[i..., j, k...] = data[i..., indices[i..., j, k...], k...]. indices has the data's "
    "rank, and may be smaller on the other axes. Types are as for take.");
constexpr Op kGatherElementsBackwardOp =
    Gathering<GatherElements>::BackwardOp("_backward_gather_elements");

constexpr Op kGatherNDOp = Gathering<GatherND>::ForwardOp(
    "gather_nd", "_npi_gather_nd _npx_gather_nd",
    "indices has shape (M, Y...), and output[y..., x...] = data[indices[0, y...], ..., indices[M - "
    "1, y...], x...]. A negative index counts from the end, and one out of range is refused. Types "
    "are as for take.");
constexpr Op kGatherNDBackwardOp = Gathering<GatherND>::BackwardOp("_backward_gather_nd");

constexpr Op kEmbeddingOp = {
    "Embedding",
    "_npx_embedding",
    "output[i..., k] = weight[data[i...], k]. Types are as for take.",
    traits::kPlain,
    ParseEmbedding,
    EmbeddingSignature<false>,
    EmbeddingShapes,
    EmbeddingTypes,
    [](Call& call) { Gather(call, 1, SelectWords(call, 0, std::nullopt)); }};

constexpr Op kEmbeddingBackwardOp = {
    "_backward_Embedding",
    "",
    "Adds up the gradients of each row's copies, in the order of the indices. data_grad is zero.",
    traits::kPlain.Backward(),
    ParseEmbedding,
    EmbeddingSignature<true>,
    EmbeddingBackwardShapes,
    EmbeddingBackwardTypes,
    EmbeddingBackward};

OpList GatherOperators() {
  return {&kTakeOp,     &kTakeBackwardOp,     &kGatherElementsOp, &kGatherElementsBackwardOp,
          &kGatherNDOp, &kGatherNDBackwardOp, &kEmbeddingOp,      &kEmbeddingBackwardOp,
          &kPickOp,     &kPickBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLTakeForward, kTakeOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLTakeBackward, kTakeBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLPickForward, kPickOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLPickBackward, kPickBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherElementsForward, kGatherElementsOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherElementsBackward, kGatherElementsBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherNDForward, kGatherNDOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherNDBackward, kGatherNDBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLEmbeddingForward, kEmbeddingOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLEmbeddingBackward, kEmbeddingBackwardOp)

}  // namespace dnnl_ops
