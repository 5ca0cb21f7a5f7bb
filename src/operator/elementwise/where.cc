#include <memory>

#include "base/lasting.h"
#include "dnnl_ops/ops/elementwise.h"
#include "operator/elementwise/arrays.h"
#include "operator/elementwise/rules.h"
#include "operator/elementwise/table.h"
#include "operator/prelude.h"
#include "primitive/elementwise/binary.h"

namespace dnnl_ops {
namespace {

template <bool kSelectsRows>
std::any Parse(Fields& fields) {
  WhereParam param{kSelectsRows};
  fields.Optional("vector_selects_rows", param.vector_selects_rows,
                  "A condition of rank 1 that is as long as the first axis of x and y lies along "
                  "that axis, and not along the last.");
  fields.Fill(param);
  return param;
}

// `shape` is what x and y broadcast to, or the result's.
bool SelectsRows(const Node& node, int condition, const TShape& shape) {
  return node.param<WhereParam>().vector_selects_rows && node.Shape(condition).ndim() == 1 &&
         shape.ndim() > 1 && node.Shape(condition)[0] == shape[0];
}

// x and y follow the condition.
TShape ResultShape(const Node& node, int condition) {
  const TShape values = BroadcastShape(node, condition + 1);
  return SelectsRows(node, condition, values) ? values : BroadcastShape(node, condition);
}

MapInput ReadCondition(Call& call, int condition, const TShape& result) {
  const bool has_values = condition + 1 < call.input_count();
  if (!SelectsRows(call, condition, has_values ? BroadcastShape(call, condition + 1) : result)) {
    return ReadForMap(call, condition, result.ndim());
  }
  TShape column(result.ndim(), 1);
  column[0] = result[0];
  return ReadReshaped(call, condition, column);
}

void ConditionType(Node& node, int condition, int usual) {
  if (node.FindType(condition) == kUnknownType) node.InputTypeIs(condition, usual);
}

void Types(Node& node) {
  const int dtype = PromoteInputs(node, 1);
  ConditionType(node, 0, dtype);
  ResultTypeIs(node, 1, dtype);
}

void Forward(Call& call) {
  const TShape& shape = *call.FindOutputShape(0);
  const MapInput condition = ReadCondition(call, 0, shape);
  const MapInput x = ReadForMap(call, 1, shape.ndim());
  const MapInput y = ReadForMap(call, 2, shape.ndim());
  RunSelect(condition, x, y, WriteForMap(call, 0));
}

void BackwardShapes(Node& node) {
  if (node.input_count() > 2) {
    node.InputShapeIs(0, ResultShape(node, 1));
  } else if (!SelectsRows(node, 1, node.Shape(0))) {
    RequireBroadcastsTo("condition", node.Shape(1), node.Shape(0));
  }
  GradientShapes(node, 2);
}

void BackwardTypes(Node& node) {
  GradientTypes(node, 2);
  ConditionType(node, 1, node.Type(0));
}

void Backward(Call& call) {
  const MapInput dy = ReadForMap(call, 0, call.Shape(0).ndim());
  const MapInput condition = ReadCondition(call, 1, call.Shape(0));
  const Constant zero(0, kFloat32);
  for (const int output : {0, 1}) {
    if (!call.Wants(output)) continue;
    const auto map = [&](const MapInputs& in, const MapOutput& terms) {
      RunSelect(in[0], in[1 + output], in[2 - output], terms);
    };
    WriteGradient(call, output, *call.FindOutputShape(output), {condition, dy, zero.input()},
                  std::cref(map));
  }
}

std::unique_ptr<OpTable> MakeTable() {
  Op forward = {"where",
                "",
                "x where the condition, of any type, is not 0, and y elsewhere. All three "
                "broadcast, and the types of x and y promote.",
                traits::kInherit,
                Parse<true>,
                [](const NodeAttrs&) {
                  return Signature{{"condition x y", 3}, {"output", 1}};
                },
                [](Node& node) { node.OutputShapeIs(0, ResultShape(node, 0)); },
                Types,
                Forward};
  Op backward = {nullptr,
                 "",
                 "Passes the gradient to whichever of x and y was chosen.",
                 traits::kInherit.Backward(),
                 nullptr,
                 [](const NodeAttrs&) {
                   return Signature{{"out_grad condition x y", 4, 2}, {"x_grad y_grad", 2}};
                 },
                 BackwardShapes,
                 BackwardTypes,
                 Backward};
  auto table = std::make_unique<OpTable>("where or _npi_where");
  table->Add(forward, backward);
  forward.name = "_npi_where";
  forward.parse = Parse<false>;
  backward.aliases = "_backward_np_where";
  table->Add(forward, backward);
  return table;
}

const OpTable& Table() {
  return Lasting([] { return MakeTable(); });
}

}  // namespace

OpList WhereOperators() { return Table().List(); }

DNNL_OPS_DEFINE_FUNCTION(DNNLWhereForward, Table().Forward(attrs))
DNNL_OPS_DEFINE_FUNCTION(DNNLWhereBackward, Table().Backward(attrs))

}  // namespace dnnl_ops
