// A roll cuts each shifted axis in two and exchanges the parts, so it is a few strided copies.
#include "dnnl_ops/ops/rearrangement.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  RollParam param;
  fields.Required("shift", param.shift,
                  "How far the elements move on each of the axes, or one distance for all.");
  fields.Optional(
      "axis", param.axis,
      "The axes, which may repeat. None rolls the flattened array, and keeps its shape.");
  fields.Fill(param);
  return param;
}

template <Signature (*kSignature)(const NodeAttrs&)>
Signature CheckedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<RollParam>(attrs);
  const int shifts = param.shift ? param.shift->ndim() : 0;
  const int axes = param.axis ? param.axis->ndim() : 1;
  Require(shifts == 1 || shifts == axes, "shift has ", shifts, " entries, but needs one",
          axes == 1 ? "" : ", or one for each axis");
  return kSignature(attrs);
}

int RolledAxis(dim_t axis, const TShape& shape) {
  Require(axis >= -shape.ndim() && axis < shape.ndim(), "axis ", axis,
          " is out of range for shape ", shape);
  return CheckedAxis(static_cast<int>(axis), shape);
}

void Shapes(Node& node) {
  for (const dim_t axis : node.param<RollParam>().axis.value_or(TShape()))
    RolledAxis(axis, node.Shape(0));
  SameShapes(node);
}

struct Rolling {
  // Copies the parts that the axes from `axis` on are cut into. Offsets count elements.
  void CopyParts(int axis, dim_t from, dim_t to) {
    if (axis == shifts.ndim()) {
      const int64_t bytes = ElementBytes(dtype);
      return RunCopy(dtype, loops, axis, Advance(src, from * bytes), Advance(sink.data, to * bytes),
                     sink.accumulate);
    }
    const CopyLoop whole = loops[axis];
    const dim_t rest = whole.size - shifts[axis];
    loops[axis].size = rest;
    CopyParts(axis + 1, from, to + shifts[axis] * whole.dst_stride);
    loops[axis].size = shifts[axis];
    if (shifts[axis] > 0) CopyParts(axis + 1, from + rest * whole.src_stride, to);
    loops[axis] = whole;
  }

  int dtype;
  const void* src;
  Sink sink;
  // From 0 to less than the axis's size.
  TShape shifts;
  CopyLoop loops[TShape::kMaxRank] = {};
};

template <int kSign>
void Run(Call& call) {
  const auto& param = call.param<RollParam>();
  const TShape shape = param.axis ? call.Shape(0) : TShape{call.Size(0)};
  const Source source = param.axis ? ReadStrided(call) : call.ReadWithLayout(0, Form::Plain());
  const Sink sink = param.axis ? WriteStrided(call) : call.WriteOrAdd(0, Form::Plain());
  Rolling rolling{call.dtype(), source.data, sink, TShape(shape.ndim(), 0)};
  const TShape axes = param.axis.value_or(TShape{0});
  for (int i = 0; i < axes.ndim(); ++i) {
    const int axis = RolledAxis(axes[i], shape);
    const dim_t shift = (*param.shift)[param.shift->ndim() == 1 ? 0 : i] % shape[axis];
    rolling.shifts[axis] = (rolling.shifts[axis] + kSign * shift + shape[axis]) % shape[axis];
  }
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    rolling.loops[axis] = {shape[axis], param.axis ? source.layout->strides()[axis] : 1,
                           param.axis ? sink.layout->strides()[axis] : 1};
  }
  rolling.CopyParts(0, 0, 0);
}

}  // namespace

constexpr Op kRollOp = {"roll",
                        "_np_roll",
                        "Moves the elements along axes, for any type. Those that leave at one end "
                        "come back at the other.",
                        traits::kInherit,
                        Parse,
                        CheckedSignature<UnarySignature>,
                        Shapes,
                        SameTypes,
                        Run<1>};

constexpr Op kRollBackwardOp = {"_backward_roll",
                                "",
                                "Rolls the gradient back.",
                                traits::kInherit.Backward(),
                                Parse,
                                CheckedSignature<GradientOnlySignature>,
                                Shapes,
                                SameTypes,
                                Run<-1>};

OpList RollOperators() { return {&kRollOp, &kRollBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLRollForward, kRollOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLRollBackward, kRollBackwardOp)

}  // namespace dnnl_ops
