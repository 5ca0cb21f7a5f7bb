#include "dnnl_ops/ops/movement.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "operator/movement/reshape.h"
#include "operator/prelude.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  TileParam param;
  fields.Required("reps", param.reps, "How often each axis is repeated, which may be 0 times.");
  fields.Fill(param);
  return param;
}

// With entries of 1 in front, if it is shorter than `rank`.
TShape Extended(TShape tuple, int rank) {
  while (tuple.ndim() < rank) tuple = WithAxis(tuple, 0, 1);
  return tuple;
}

TShape Tiled(const Node& node, const TShape& data) {
  const TShape reps = Extended(node.param<TileParam>().reps, data.ndim());
  TShape shape = Extended(data, reps.ndim());
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    Require(reps[axis] >= 0, "reps has the negative entry ", reps[axis]);
    Require(!__builtin_mul_overflow(shape[axis], reps[axis], &shape[axis]), "reps ", reps,
            " times shape ", data, " overflows 64 bits");
  }
  return shape;
}

void BackwardShapes(Node& node) {
  if (const TShape* data = SettleDataShape(node, 1)) node.InputShapeIs(0, Tiled(node, *data));
}

void Forward(Call& call) {
  const TShape& tiled = *call.FindOutputShape(0);
  const int rank = tiled.ndim();
  const Source data = ReadStrided(call);
  const Sink sink =
      rank == call.Shape(0).ndim() ? WriteStrided(call) : call.WriteOrAdd(0, Form::Plain());
  const TShape shape = Extended(call.Shape(0), rank);
  const TShape strides = Extended(data.layout->strides(), rank);
  CopyLoop loops[kMaxCopyLoops];
  for (int axis = 0; axis < rank; ++axis) {
    const dim_t stride = sink.layout->strides()[axis];
    loops[2 * axis] = {tiled[axis] / shape[axis], 0, shape[axis] * stride};
    loops[2 * axis + 1] = {shape[axis], strides[axis], stride};
  }
  RunCopy(call.dtype(), loops, 2 * rank, data.data, sink.data, sink.accumulate);
}

void Backward(Call& call) {
  const TShape& tiled = call.Shape(0);
  const TShape data = Extended(*FindDataShape(call, 1), tiled.ndim());
  SumRepeats(call, data, [&tiled, &data](int axis, int64_t* indices) {
    for (int64_t j = 0; j < tiled[axis]; ++j)
      indices[j] = j < data[axis] ? j : indices[j - data[axis]];
  });
}

}  // namespace

constexpr Op kTileOp = {"tile",
                        "_npi_tile",
                        "Repeats a whole array of any type along each axis. The shorter of its "
                        "shape and reps gets ones in front.",
                        traits::kPlain,
                        Parse,
                        UnarySignature,
                        [](Node& node) { node.OutputShapeIs(0, Tiled(node, node.Shape(0))); },
                        SameTypes,
                        Forward};

constexpr Op kTileBackwardOp = {"_backward_tile",
                                "",
                                "Adds up the gradients of each element's copies.",
                                traits::kPlain.Backward(),
                                Parse,
                                ReshapeBackwardSignature,
                                BackwardShapes,
                                SameTypes,
                                Backward};

OpList TileOperators() { return {&kTileOp, &kTileBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLTileForward, kTileOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLTileBackward, kTileBackwardOp)

}  // namespace dnnl_ops
