// A channel shuffle transposes one axis, seen as a matrix of groups by members.
#include "dnnl_ops/ops/movement.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  ChannelShuffleParam param;
  fields.Required("num_group", param.num_group, "The number of groups, G, which divides the axis.");
  fields.Optional("axis", param.axis, "The axis to shuffle.");
  fields.Fill(param);
  return param;
}

void Shapes(Node& node) {
  const auto& param = node.param<ChannelShuffleParam>();
  const TShape& shape = node.Shape(0);
  const int axis = CheckedAxis(param.axis, shape);
  Require(param.num_group >= 1 && shape[axis] % param.num_group == 0, "axis ", axis, " of shape ",
          shape, " cannot be cut evenly into num_group=", param.num_group, " groups");
  node.OutputShapeIs(0, shape);
}

template <bool kInverse>
void Run(Call& call) {
  const auto& param = call.param<ChannelShuffleParam>();
  const TShape& shape = call.Shape(0);
  const int axis = CheckedAxis(param.axis, shape);
  const dim_t groups = kInverse ? shape[axis] / param.num_group : param.num_group;
  const dim_t members = shape[axis] / groups;
  const Source source = ReadStrided(call);
  const Sink sink = WriteStrided(call);
  CopyLoop loops[kMaxCopyLoops];
  for (int i = 0; i < shape.ndim(); ++i) {
    loops[i] = {shape[i], source.layout->strides()[i], sink.layout->strides()[i]};
  }
  const CopyLoop whole = loops[axis];
  loops[axis] = {members, whole.src_stride, groups * whole.dst_stride};
  loops[shape.ndim()] = {groups, members * whole.src_stride, whole.dst_stride};
  RunCopy(call.dtype(), loops, shape.ndim() + 1, source.data, sink.data, sink.accumulate);
}

}  // namespace

constexpr Op kChannelShuffleOp = {"channel_shuffle",
                                  "",
                                  "Interleaves G consecutive groups of an axis, for any type: "
                                  "member m of group g goes to index m * G + g.",
                                  traits::kInherit,
                                  Parse,
                                  UnarySignature,
                                  Shapes,
                                  SameTypes,
                                  Run<false>};

constexpr Op kChannelShuffleBackwardOp = {"_backward_channel_shuffle",
                                          "",
                                          "Applies the inverse shuffle.",
                                          traits::kInherit.Backward(),
                                          Parse,
                                          GradientOnlySignature,
                                          Shapes,
                                          SameTypes,
                                          Run<true>};

OpList ChannelShuffleOperators() { return {&kChannelShuffleOp, &kChannelShuffleBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLChannelShuffleForward, kChannelShuffleOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLChannelShuffleBackward, kChannelShuffleBackwardOp)

}  // namespace dnnl_ops
