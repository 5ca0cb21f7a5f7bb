#include "dnnl_ops/ops/rearrangement.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "operator/movement/reshape.h"
#include "operator/prelude.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  RepeatParam param;
  fields.Required("repeats", param.repeats,
                  "How often each element appears, which may be 0 times.");
  fields.Optional("axis", param.axis, "The axis that grows. None flattens the array.");
  fields.Fill(param);
  return param;
}

TShape Repeated(const Node& node, const TShape& data) {
  const auto& param = node.param<RepeatParam>();
  Require(param.repeats >= 0, "repeats must not be negative, but is ", param.repeats);
  const AlongAxis along(data, param.axis);
  dim_t size = 0;
  Require(!__builtin_mul_overflow(along.size(), param.repeats, &size), "repeats ", param.repeats,
          " times shape ", data, " overflows 64 bits");
  return along.Resized(size);
}

void BackwardShapes(Node& node) {
  if (const TShape* data = SettleDataShape(node, 1)) node.InputShapeIs(0, Repeated(node, *data));
}

void Forward(Call& call) {
  const auto& param = call.param<RepeatParam>();
  const AlongAxis along(call.Shape(0), param.axis);
  const Form form = param.axis ? PlainOrChannelsLast(call) : Form::Plain();
  const AxisShape rows = form.RowsAlong(along.shape, along.axis);
  const CopyLoop loops[] = {{rows.outer * rows.axis, rows.inner, param.repeats * rows.inner},
                            {param.repeats, 0, rows.inner},
                            {rows.inner, 1, 1}};
  const void* data = call.Read(0, form);
  const Sink sink = call.WriteOrAdd(0, form);
  RunCopy(call.dtype(), loops, 3, data, sink.data, sink.accumulate);
}

void Backward(Call& call) {
  const auto& param = call.param<RepeatParam>();
  const AlongAxis along(*FindDataShape(call, 1), param.axis);
  SumRepeats(call, along.shape, [&](int axis, int64_t* indices) {
    const dim_t repeats = axis == along.axis ? param.repeats : 1;
    for (int64_t j = 0; j < call.Shape(0)[axis]; ++j) indices[j] = j / repeats;
  });
}

}  // namespace

constexpr Op kRepeatOp = {
    "repeat",
    "_np_repeat",
    "Repeats each element along an axis, with its copies side by side, for any type.",
    traits::kInherit,
    Parse,
    UnarySignature,
    [](Node& node) { node.OutputShapeIs(0, Repeated(node, node.Shape(0))); },
    SameTypes,
    Forward};

constexpr Op kRepeatBackwardOp = {"_backward_repeat",
                                  "",
                                  "Adds up the gradients of each element's copies.",
                                  traits::kInherit.Backward(),
                                  Parse,
                                  ReshapeBackwardSignature,
                                  BackwardShapes,
                                  SameTypes,
                                  Backward};

OpList RepeatOperators() { return {&kRepeatOp, &kRepeatBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLRepeatForward, kRepeatOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLRepeatBackward, kRepeatBackwardOp)

}  // namespace dnnl_ops
