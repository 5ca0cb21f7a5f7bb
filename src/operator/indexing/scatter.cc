// scatter_elements and index_put: a copy of the data in which the elements that gather_elements and
// gather_nd would read are updated.
#include "dnnl_ops/ops/scatter.h"

#include <cstring>

#include "operator/indexing/indices.h"
#include "operator/indexing/selections.h"
#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/indexing/update_rows.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

// By scatter_enum::Reduction.
constexpr Update kUpdates[] = {Update::kReplace, Update::kAdd, Update::kMultiply,
                               Update::kMax,     Update::kMin, Update::kMean};

void CopyElements(int dtype, const void* src, void* dst, int64_t count) {
  const CopyLoop all = {count, 1, 1};
  if (src != dst && count > 0) RunCopy(dtype, &all, 1, src, dst);
}

// Without a selection there are no updates.
void Forward(Call& call, int reduction, const std::optional<Selection>& selection) {
  if (reduction != scatter_enum::kNone) call.Widen();
  const int dtype = call.dtype();
  const void* data = call.Read(0, Form::Plain());
  const void* updates = selection ? call.Read(2, Form::Plain()) : nullptr;
  void* output = call.Write(0, Form::Plain(), InPlace::kYes);
  if (output == updates) {
    void* saved = call.scratch().TakeBytes(call.Size(2) * ElementBytes(dtype));
    CopyElements(dtype, updates, saved, call.Size(2));
    updates = saved;
  }
  CopyElements(dtype, data, output, call.Size(0));
  if (selection) RunUpdateRows(kUpdates[reduction], dtype, selection->rows, updates, output);
}

void Backward(Call& call, int reduction, const std::optional<Selection>& selection) {
  const int dtype = call.dtype();
  const void* gradient = call.Read(0, Form::Plain());
  void* data_grad = call.Write(0, Form::Plain());
  void* updates_grad = call.Write(2, Form::Plain());
  call.Broadcast(1, nullptr, 0);
  const bool replaces = selection && reduction == scatter_enum::kNone;
  if (replaces && data_grad == nullptr)
    data_grad = call.scratch().TakeBytes(call.Size(0) * ElementBytes(dtype));
  if (data_grad != nullptr) CopyElements(dtype, gradient, data_grad, call.Size(0));
  if (!replaces) {
    if (updates_grad != nullptr) RunGatherRows(dtype, selection->rows, gradient, updates_grad);
    return;
  }
  // The last update of a row takes its gradient, and leaves zeros for those before it.
  const IndexedRows& rows = selection->rows;
  const int64_t bytes = rows.table.inner * ElementBytes(dtype);
  for (int64_t j = rows.count - 1; j >= 0; --j) {
    char* row = static_cast<char*>(data_grad) + rows.indices[j] * bytes;
    if (updates_grad != nullptr) std::memcpy(Advance(updates_grad, j * bytes), row, bytes);
    std::memset(row, 0, bytes);
  }
}

template <typename Kind, typename Param>
struct Scattering {
  static std::any Parse(Fields& fields) {
    Param param;
    Kind::Declare(fields, param);
    fields.Optional("reduction", param.reduction,
                    "How an element is combined with its updates, in the order of the indices. "
                    "Under none the last one replaces it. A mean counts the element too, and for "
                    "integers is rounded down.",
                    {{"none", scatter_enum::kNone},
                     {"add", scatter_enum::kAdd},
                     {"mul", scatter_enum::kMul},
                     {"max", scatter_enum::kMax},
                     {"min", scatter_enum::kMin},
                     {"mean", scatter_enum::kMean}});
    fields.Fill(param);
    return param;
  }

  static Signature ForwardSignature(const NodeAttrs& attrs) {
    const auto& param = ParamOf<Param>(attrs);
    Kind::Check(param);
    Require(param.reduction >= scatter_enum::kNone && param.reduction <= scatter_enum::kMean,
            "reduction ", param.reduction, " is unknown");
    return {{"data indices updates", 3}, {"output", 1}};
  }
  static Signature BackwardSignature(const NodeAttrs& attrs) {
    ForwardSignature(attrs);
    Require(ParamOf<Param>(attrs).reduction <= scatter_enum::kAdd,
            "only the reductions none and add have a gradient");
    return {{"out_grad indices", 2}, {"data_grad indices_grad updates_grad", 3}};
  }

  static TShape UpdatesShape(const Node& node) {
    return Kind::Shape(node.param<Param>(), node.Shape(0), node.Shape(1));
  }
  static void ForwardShapes(Node& node) {
    node.InputShapeIs(2, UpdatesShape(node));
    node.OutputShapeIs(0, node.Shape(0));
  }
  static void BackwardShapes(Node& node) {
    node.OutputShapeIs(0, node.Shape(0));
    node.OutputShapeIs(1, node.Shape(1));
    node.OutputShapeIs(2, UpdatesShape(node));
  }

  static void ForwardTypes(Node& node) {
    Require(node.Type(0) != kBool || node.param<Param>().reduction != scatter_enum::kMean,
            "data of type bool has no mean");
    IndexType(node, 1);
    node.InputTypeIs(2, node.Type(0));
    node.OutputTypeIs(0, node.Type(0));
  }
  static void BackwardTypes(Node& node) {
    node.OutputTypeIs(0, node.Type(0));
    node.OutputTypeIs(1, IndexType(node, 1));
    node.OutputTypeIs(2, node.Type(0));
  }

  template <auto kPass>
  static void Run(Call& call) {
    const auto& param = call.param<Param>();
    std::optional<Selection> selection;
    if (call.Size(1) > 0) selection = Kind::Select(call, param, call.Shape(0));
    if (call.Size(0) == 0) return call.Broadcast(1, nullptr, 0);
    kPass(call, param.reduction, selection);
  }

  // An output that takes the data's place is not copied, so only the updates cost time.
  static constexpr Op ForwardOp(const char* name, const char* description) {
    return {name,          "",
            description,   traits::kPlain.With(&Traits::overwrites, Overwrites::kAnyInput),
            Parse,         ForwardSignature,
            ForwardShapes, ForwardTypes,
            Run<Forward>,  Run<Forward>};
  }
  static constexpr Op BackwardOp(const char* name) {
    return {name,
            "",
            "For the reductions none and add. What was replaced gets no gradient, be it an element "
            "or an earlier update. indices_grad is zero.",
            traits::kPlain.Backward(),
            Parse,
            BackwardSignature,
            BackwardShapes,
            BackwardTypes,
            Run<Backward>,
            Run<Backward>};
  }
};

using ScatterElements = Scattering<GatherElements, ScatterElementsParam>;
using IndexPut = Scattering<GatherND, IndexPutParam>;

}  // namespace

constexpr Op kScatterElementsOp = ScatterElements::ForwardOp(
    "scatter_elements",
    "A copy of the data with output[i..., indices[i..., j, k...], k...] = updates[i..., j, k...]. "
    "updates has the shape of indices, which is as for gather_elements.");
constexpr Op kScatterElementsBackwardOp = ScatterElements::BackwardOp("_backward_scatter_elements");

constexpr Op kIndexPutOp = IndexPut::ForwardOp(
    "index_put",
    "A copy of the data with output[indices[0, y...], ..., indices[M - 1, y...], x...] = "
    "updates[y..., x...], as ONNX's ScatterND. indices is as for gather_nd.");
constexpr Op kIndexPutBackwardOp = IndexPut::BackwardOp("_backward_index_put");

OpList ScatterOperators() {
  return {&kScatterElementsOp, &kScatterElementsBackwardOp, &kIndexPutOp, &kIndexPutBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLScatterElementsForward, kScatterElementsOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLScatterElementsBackward, kScatterElementsBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLIndexPutForward, kIndexPutOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLIndexPutBackward, kIndexPutBackwardOp)

}  // namespace dnnl_ops
