// take, gather_elements, gather_nd and Embedding. Each turns its indices into a list of rows of a
// dense table, which the forward pass copies out and the backward pass adds into.
#include <algorithm>

#include "dnnl_ops/ops/indexing.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/indices.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "primitive/indexing/indexed_rows.h"

namespace dnnl_ops {
namespace {

struct Selection {
  IndexedRows rows;
  // Of both the table and the list.
  Form form = Form::Plain();
};

void Gather(Call& call, int table, const Selection& selection) {
  const void* data = call.Read(table, selection.form);
  RunGatherRows(call.Type(table), selection.rows, data, call.Write(0, selection.form));
}

void Scatter(Call& call, int table, const Selection& selection) {
  if (!ScattersNarrowFloats(selection.rows.table.inner)) call.Widen();
  const void* list = call.Read(0, selection.form);
  const Sink sink = call.WriteOrAdd(table, selection.form);
  RunScatterRows(call.dtype(), selection.rows, list, sink.data, sink.accumulate);
}

void Append(TShape& shape, const TShape& from, int begin, int end) {
  for (int axis = begin; axis < end; ++axis) shape.push_back(from[axis]);
}

dim_t Product(const TShape& shape, int begin, int end) {
  return static_cast<dim_t>(shape.ProdShape(begin, end));
}

// Each of the next three has the output's shape, and the selection that input 1 makes.
struct Take {
  using Param = TakeParam;

  static void Check(const Param& param) { CheckIndexMode(param.mode); }

  static TShape Shape(const Param& param, const TShape& data, const TShape& indices) {
    const int axis = CheckedAxis(param.axis, data);
    TShape shape(data.begin(), data.begin() + axis);
    Append(shape, indices, 0, indices.ndim());
    Append(shape, data, axis + 1, data.ndim());
    return shape;
  }

  static Selection Select(Call& call, const Param& param, const TShape& data) {
    const int axis = CheckedAxis(param.axis, data);
    int64_t* indices = ReadIndices(call, 1);
    ResolveIndices(call, param.mode, data[axis], indices, call.Size(1));
    const Form form = call.Shape(1).ndim() == 1 ? PlainOrChannelsLast(call) : Form::Plain();
    return {{form.RowsAlong(data, axis), indices, call.Size(1)}, form};
  }
};

struct GatherElements {
  using Param = GatherElementsParam;

  static void Check(const Param& param) { CheckIndexMode(param.mode); }

  static TShape Shape(const Param& param, const TShape& data, const TShape& indices) {
    const int axis = CheckedAxis(param.axis, data);
    bool fits = indices.ndim() == data.ndim();
    for (int i = 0; fits && i < data.ndim(); ++i) fits = i == axis || indices[i] <= data[i];
    Require(fits, "indices ", indices, " must have the rank of data ", data,
            ", and may be larger only along axis ", axis);
    return indices;
  }

  // Turns the indices from `next` on into plain positions in the data, and returns their end.
  static int64_t* Locate(const TShape& shape, const TShape& strides, int axis, int level,
                         int64_t offset, int64_t* next) {
    const int64_t step = level == axis ? 0 : strides[level];
    const int64_t size = shape[level];
    if (level + 1 < shape.ndim()) {
      for (int64_t i = 0; i < size; ++i)
        next = Locate(shape, strides, axis, level + 1, offset + i * step, next);
      return next;
    }
    const int64_t index_step = strides[axis];
    for (int64_t i = 0; i < size; ++i) next[i] = offset + i * step + next[i] * index_step;
    return next + size;
  }

  static Selection Select(Call& call, const Param& param, const TShape& data) {
    const int axis = CheckedAxis(param.axis, data);
    int64_t* indices = ReadIndices(call, 1);
    ResolveIndices(call, param.mode, data[axis], indices, call.Size(1));
    Locate(call.Shape(1), Layout::Plain(data).strides(), axis, 0, 0, indices);
    return {{{1, Product(data, 0, data.ndim()), 1}, indices, call.Size(1)}};
  }
};

struct GatherND {
  using Param = GatherNDParam;

  static void Check(const Param& param) {
    Require(param.batch_dims >= 0, "batch_dims must not be negative, but is ", param.batch_dims);
  }

  static int TupleAxis(const Param& param, const TShape& indices) {
    return param.tuples_last ? indices.ndim() - 1 : 0;
  }

  static TShape Shape(const Param& param, const TShape& data, const TShape& indices) {
    const int batch_dims = param.batch_dims;
    Require(indices.ndim() > batch_dims, "indices ", indices,
            " must have more than batch_dims=", batch_dims, " axes");
    const dim_t length = indices[TupleAxis(param, indices)];
    Require(length >= 1 && length <= data.ndim() - batch_dims, "indices ", indices,
            " has tuples of ", length, ", but data ", data, " takes 1 to ",
            data.ndim() - batch_dims);
    TShape shape = WithoutAxis(indices, TupleAxis(param, indices));
    Require(std::equal(data.begin(), data.begin() + batch_dims, shape.begin()), "data ", data,
            " and indices ", indices, " must agree in batch_dims=", batch_dims, " axes");
    Append(shape, data, batch_dims + static_cast<int>(length), data.ndim());
    return shape;
  }

  static Selection Select(Call& call, const Param& param, const TShape& data) {
    const auto length = static_cast<int>(call.Shape(1)[TupleAxis(param, call.Shape(1))]);
    const int64_t count = call.Size(1) / length;
    const int64_t per_batch = count / Product(data, 0, param.batch_dims);
    int64_t* tuples = ReadIndices(call, 1);
    auto* rows = call.scratch().Take<int64_t>(count);
    for (int64_t j = 0; j < count; ++j) rows[j] = j / per_batch;
    const int64_t stride = param.tuples_last ? length : 1;
    for (int place = 0; place < length; ++place) {
      const dim_t size = data[param.batch_dims + place];
      int64_t* indices = tuples + place * (param.tuples_last ? 1 : count);
      ResolveIndices(call, index_enum::kFromEnd, size, indices, count, stride);
      for (int64_t j = 0; j < count; ++j) rows[j] = rows[j] * size + indices[j * stride];
    }
    const int indexed = param.batch_dims + length;
    return {{{1, Product(data, 0, indexed), Product(data, indexed, data.ndim())}, rows, count}};
  }
};

template <typename Param>
std::any ParseAlongAxis(Fields& fields) {
  Param param;
  fields.Optional("axis", param.axis, "The axis that the indices are on.");
  DeclareIndexMode(fields, param.mode);
  fields.Fill(param);
  return param;
}

std::any ParseGatherND(Fields& fields) {
  GatherNDParam param;
  fields.Optional("tuples_last", param.tuples_last,
                  "The tuples lie along the last axis of indices, not the first.");
  fields.Optional(
      "batch_dims", param.batch_dims,
      "So many leading axes of the data go with those of Y, and the tuples index the next.");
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
  // MXNet's take calls its data `a`.
  static constexpr bool kIsTake = std::is_same_v<Kind, Take>;

  static Signature ForwardSignature(const NodeAttrs& attrs) {
    Kind::Check(ParamOf<Param>(attrs));
    return {{kIsTake ? "a indices" : "data indices", 2}, {"output", 1}};
  }
  static Signature BackwardSignature(const NodeAttrs& attrs) {
    Kind::Check(ParamOf<Param>(attrs));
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
  static constexpr Op ForwardOp(const char* name, const char* aliases, const char* description,
                                decltype(Op::parse) parse) {
    return {name,          aliases,      description, traits::kPlain, parse, ForwardSignature,
            ForwardShapes, ForwardTypes, Forward,     Forward};
  }
  static constexpr Op BackwardOp(const char* name, decltype(Op::parse) parse) {
    return {name,
            "",
            "Adds up the gradients of each element's copies, in the order of the indices. "
            "indices_grad is zero.",
            traits::kPlain.Backward(),
            parse,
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
    "axis. a has any type. Indices have any but bool; a fraction is dropped, and NaN is refused.",
    ParseAlongAxis<TakeParam>);
constexpr Op kTakeBackwardOp =
    Gathering<Take>::BackwardOp("_backward_take", ParseAlongAxis<TakeParam>);

constexpr Op kGatherElementsOp = Gathering<GatherElements>::ForwardOp(
    "gather_elements", "",
    "output[i..., j, k...] = data[i..., indices[i..., j, k...], k...]. indices has the data's "
    "rank, and may be smaller on the other axes. Types are as for take.",
    ParseAlongAxis<GatherElementsParam>);
constexpr Op kGatherElementsBackwardOp = Gathering<GatherElements>::BackwardOp(
    "_backward_gather_elements", ParseAlongAxis<GatherElementsParam>);

constexpr Op kGatherNDOp = Gathering<GatherND>::ForwardOp(
    "gather_nd", "_npi_gather_nd _npx_gather_nd",
    "indices has shape (M, Y...), and output[y..., x...] = data[indices[0, y...], ..., indices[M - "
    "1, y...], x...]. A negative index counts from the end, and one out of range is refused. Types "
    "are as for take.",
    ParseGatherND);
constexpr Op kGatherNDBackwardOp =
    Gathering<GatherND>::BackwardOp("_backward_gather_nd", ParseGatherND);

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
          &kGatherNDOp, &kGatherNDBackwardOp, &kEmbeddingOp,      &kEmbeddingBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLTakeForward, kTakeOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLTakeBackward, kTakeBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherElementsForward, kGatherElementsOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherElementsBackward, kGatherElementsBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherNDForward, kGatherNDOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLGatherNDBackward, kGatherNDBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLEmbeddingForward, kEmbeddingOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLEmbeddingBackward, kEmbeddingBackwardOp)

}  // namespace dnnl_ops
