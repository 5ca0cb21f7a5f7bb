// topk, and sort and argsort as its cases. The gradients find the order again from the data, so the
// forward pass saves nothing.
#include <algorithm>

#include "operator/indexing/indices.h"
#include "operator/indexing/selections.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "operator/reduction/axes.h"
#include "primitive/elements.h"
#include "primitive/indexing/order.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

using topk_enum::kReturnBoth;
using topk_enum::kReturnIndices;
using topk_enum::kReturnMask;
using topk_enum::kReturnValue;

void DeclareOrder(Fields& fields, std::optional<int>& axis, bool& is_ascend) {
  fields.Optional("axis", axis, "The axis to order. None flattens the array.");
  fields.Optional("is_ascend", is_ascend, "The smallest element comes first, not the largest.");
}

void DeclareIndexType(Fields& fields, int& dtype) {
  fields.Optional("dtype", dtype,
                  "The type of the indices. One that cannot hold every position is refused.",
                  TypeChoices());
}

std::any ParseTopK(Fields& fields) {
  TopKParam param;
  DeclareOrder(fields, param.axis, param.is_ascend);
  fields.Optional("k", param.k, "How many elements to select. Less than 1 means all.");
  fields.Optional("ret_typ", param.ret_typ,
                  "What is returned: the elements, their indices, both, or an array like the data "
                  "that is 1 at the elements and 0 elsewhere.",
                  {{"value", kReturnValue},
                   {"indices", kReturnIndices},
                   {"mask", kReturnMask},
                   {"both", kReturnBoth}});
  DeclareIndexType(fields, param.dtype);
  fields.Optional("allow_zero", param.allow_zero,
                  "k = 0 selects nothing, and a negative k is refused, as in ONNX and PyTorch.");
  fields.Fill(param);
  return param;
}

std::any ParseSort(Fields& fields) {
  SortParam param;
  DeclareOrder(fields, param.axis, param.is_ascend);
  fields.Fill(param);
  return param;
}

std::any ParseArgSort(Fields& fields) {
  ArgSortParam param;
  DeclareOrder(fields, param.axis, param.is_ascend);
  DeclareIndexType(fields, param.dtype);
  fields.Fill(param);
  return param;
}

TopKParam AsTopK(const NodeAttrs& attrs) {
  if (const auto* sort = std::any_cast<SortParam>(&attrs.parsed))
    return {sort->axis, 0, kReturnValue, sort->is_ascend};
  if (const auto* sort = std::any_cast<ArgSortParam>(&attrs.parsed))
    return {sort->axis, 0, kReturnIndices, sort->is_ascend, sort->dtype};
  return ParamOf<TopKParam>(attrs);
}

template <typename Param>
Signature ForwardSignature(const NodeAttrs& attrs) {
  ParamOf<Param>(attrs);  // Refuses another operator's attributes.
  const TopKParam param = AsTopK(attrs);
  Require(param.ret_typ >= kReturnValue && param.ret_typ <= kReturnBoth, "ret_typ ", param.ret_typ,
          " is unknown");
  Require(param.k >= 0 || !param.allow_zero, "k must not be negative, but is ", param.k);
  return {{"data", 1}, {"output indices", param.ret_typ == kReturnBoth ? 2 : 1}};
}

template <typename Param>
Signature BackwardSignature(const NodeAttrs& attrs) {
  ForwardSignature<Param>(attrs);
  return {{"out_grad data", 2}, {"data_grad", 1}};
}

// The selection from one of a node's inputs.
struct Ranking {
  Ranking(const Node& node, int data_input)
      : param(AsTopK(node.attrs())),
        input(data_input),
        along(node.Shape(input), param.axis),
        k(param.k > 0 || param.allow_zero ? param.k : along.size()) {
    Require(k <= along.size(), "k is ", k, ", but data ", node.Shape(input), " has only ",
            along.size(), " elements to choose from");
  }

  TShape OutputShape(const Node& node) const {
    return param.ret_typ == kReturnMask ? node.Shape(input) : along.Resized(k);
  }
  AxisShape table() const { return Form::Plain().RowsAlong(along.shape, along.axis); }
  int64_t count() const { return table().rows() * k; }

  // The indices along the axis, in the call's scratch.
  int64_t* Order(Call& call) const {
    const int dtype = OrderingType(call.Type(input), along.size());
    auto* indices = call.scratch().Take<int64_t>(count());
    RunOrder(dtype, table(), call.ReadAs(input, Form::Plain(), dtype), k,
             param.is_ascend ? SortOrder::kAscending : SortOrder::kDescending, indices);
    return indices;
  }
  // Turns those indices into rows of the flattened data.
  IndexedRows Locate(int64_t* indices) const {
    LocateAlongAxis(table(), k, indices);
    return {{1, table().size(), 1}, indices, count()};
  }

  TopKParam param;
  int input;
  AlongAxis along;
  dim_t k;
};

void ForwardShapes(Node& node) {
  const TShape shape = Ranking(node, 0).OutputShape(node);
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, shape);
}

void BackwardShapes(Node& node) {
  node.InputShapeIs(0, Ranking(node, 1).OutputShape(node));
  node.OutputShapeIs(0, node.Shape(1));
}

int FirstOutputType(const Node& node, int data_input) {
  const TopKParam param = AsTopK(node.attrs());
  CheckReducibleType("indices", param.dtype);
  return param.ret_typ == kReturnIndices ? param.dtype : node.Type(data_input);
}

void ForwardTypes(Node& node) {
  node.OutputTypeIs(0, FirstOutputType(node, 0));
  if (node.output_count() > 1) node.OutputTypeIs(1, AsTopK(node.attrs()).dtype);
}

void BackwardTypes(Node& node) {
  node.InputTypeIs(0, FirstOutputType(node, 1));
  node.OutputTypeIs(0, node.Type(1));
}

void Forward(Call& call) {
  const Ranking ranking(call, 0);
  const TopKParam& param = ranking.param;
  const int index_output = param.ret_typ == kReturnIndices ? 0 : 1;
  if (call.Wants(index_output))
    RequireExactIndices(call, param.dtype, ranking.along.size(), "dtype");
  int64_t* indices = ranking.Order(call);
  if (void* output = call.WriteAs(index_output, Form::Plain(), param.dtype))
    RunCast(kInt64, indices, param.dtype, output, ranking.count());
  if (param.ret_typ == kReturnIndices || !call.Wants(0)) return;

  const IndexedRows rows = ranking.Locate(indices);
  if (param.ret_typ != kReturnMask) {
    const void* data = call.Read(0, Form::Plain());
    return RunGatherRows(call.dtype(), rows, data, call.Write(0, Form::Plain()));
  }
  auto* mask = call.scratch().Take<uint8_t>(call.Size(0));
  std::fill_n(mask, call.Size(0), 0);
  for (int64_t j = 0; j < rows.count; ++j) mask[rows.indices[j]] = 1;
  RunCast(kUint8, mask, call.dtype(), call.Write(0, Form::Plain()), call.Size(0));
}

void Backward(Call& call) {
  const Ranking ranking(call, 1);
  if (ranking.param.ret_typ == kReturnIndices || ranking.param.ret_typ == kReturnMask)
    return call.Broadcast(0, nullptr, 0);
  const IndexedRows rows = ranking.Locate(ranking.Order(call));
  call.Widen();
  const void* gradient = call.Read(0, Form::Plain());
  const Sink sink = call.WriteOrAdd(0, Form::Plain());
  RunScatterRows(call.dtype(), rows, gradient, sink.data, sink.accumulate);
}

template <typename Param>
constexpr Op ForwardOp(const char* name, const char* aliases, const char* description,
                       decltype(Op::parse) parse, Gradient gradient = Gradient::kGeneral) {
  return {name,          aliases,
          description,   traits::kPlain.WithGradient(gradient),
          parse,         ForwardSignature<Param>,
          ForwardShapes, ForwardTypes,
          Forward};
}

template <typename Param>
constexpr Op BackwardOp(const char* name, decltype(Op::parse) parse) {
  return {name,
          "",
          "Puts each element's gradient back in its place among zeros. Indices and masks pass on "
          "no gradient.",
          traits::kPlain.Backward(),
          parse,
          BackwardSignature<Param>,
          BackwardShapes,
          BackwardTypes,
          Backward};
}

}  // namespace

constexpr Op kTopKOp = ForwardOp<TopKParam>(
    "topk", "_npx_topk",
    "The k largest or smallest elements along an axis, in sorted order, for any type. Of equal "
    "elements the earlier comes first, and NaN is larger than every number.",
    ParseTopK);
constexpr Op kTopKBackwardOp = BackwardOp<TopKParam>("_backward_topk", ParseTopK);

constexpr Op kSortOp = ForwardOp<SortParam>(
    "sort", "_npi_sort", "A stable sort along an axis, in the order of topk.", ParseSort);
constexpr Op kSortBackwardOp = BackwardOp<SortParam>("_backward_sort", ParseSort);

constexpr Op kArgSortOp = ForwardOp<ArgSortParam>("argsort", "_npi_argsort",
                                                  "The indices of the elements that sort gives.",
                                                  ParseArgSort, Gradient::kZero);

OpList SortOperators() {
  return {&kTopKOp, &kTopKBackwardOp, &kSortOp, &kSortBackwardOp, &kArgSortOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLTopKForward, kTopKOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLTopKBackward, kTopKBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSortForward, kSortOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSortBackward, kSortBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLArgSortForward, kArgSortOp)

}  // namespace dnnl_ops
