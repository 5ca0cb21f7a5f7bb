// Concat and stack.
#include <utility>

#include "dnnl_ops/ops/movement.h"
#include "operator/indexing/parts.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  ConcatParam param;
  fields.Required("num_args", param.num_args, "The number of arrays to join, up to 2^20.");
  fields.Optional("dim", param.dim, "The axis to join along.");
  int axis = param.dim;
  fields.Optional("axis", axis, "The name that _npi_concatenate has for dim.");
  fields.Fill(param);
  if (axis != ConcatParam().dim) param.dim = axis;
  return param;
}

int PartCount(const NodeAttrs& attrs) {
  return CheckedArgumentCount(ParamOf<ConcatParam>(attrs).num_args);
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  return {{"arg#", PartCount(attrs)}, {"output", 1}};
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const int parts = PartCount(attrs);
  return {{"out_grad arg#", 1 + parts, 1}, {"arg#_grad", parts}};
}

int Axis(const Node& node) { return CheckedAxis(node.param<ConcatParam>().dim, node.Shape(0)); }

// Checks that a part is like input 0 off the axis, and returns `total` plus its size along it.
dim_t AddPart(const Node& node, int axis, const TShape& part, int index, dim_t total) {
  const TShape& model = node.Shape(0);
  bool fits = part.ndim() == model.ndim();
  for (int i = 0; fits && i < part.ndim(); ++i) fits = i == axis || part[i] == model[i];
  if (!fits) {
    Fail("part ", index, " has shape ", part, " and ", node.InputName(0), " has shape ", model,
         ", but they may differ only along dim ", axis);
  }
  Require(!__builtin_add_overflow(total, part[axis], &total), "the joined size overflows 64 bits");
  return total;
}

void ForwardShapes(Node& node) {
  const int axis = Axis(node);
  TShape whole = node.Shape(0);
  for (int i = 1; i < node.input_count(); ++i) {
    whole[axis] = AddPart(node, axis, node.Shape(i), i, whole[axis]);
  }
  node.OutputShapeIs(0, whole);
}

// Null if neither the forward's input nor the output is given.
const TShape* FindPartShape(const Node& node, int part) {
  return node.input_count() > 1 ? &node.Shape(1 + part) : node.FindOutputShape(part);
}

void BackwardShapes(Node& node) {
  const int axis = Axis(node);
  dim_t total = 0;
  int gaps = 0;
  for (int i = 0; i < node.output_count(); ++i) {
    if (const TShape* part = FindPartShape(node, i)) {
      total = AddPart(node, axis, *part, i, total);
      node.OutputShapeIs(i, *part);
    } else if (i == 0 || FindPartShape(node, i - 1)) {
      ++gaps;
    }
  }
  // One run of parts without a shape takes whatever the others leave.
  Require(gaps <= (node.infers() ? 0 : 1),
          "the parts' shapes are unknown; pass the forward's inputs after out_grad");
  const TShape& whole = node.Shape(0);
  Require(gaps > 0 ? total <= whole[axis] : total == whole[axis], "the parts add up to ", total,
          " along dim ", axis, ", but out_grad has shape ", whole);
}

void Forward(Call& call) { JoinParts(call, Axis(call)); }

void Backward(Call& call) {
  const int axis = Axis(call);
  auto* sizes = call.scratch().Take<dim_t>(call.output_count());
  dim_t gap = call.Shape(0)[axis];
  for (int i = 0; i < call.output_count(); ++i) {
    const TShape* part = FindPartShape(call, i);
    sizes[i] = part ? (*part)[axis] : 0;
    gap -= sizes[i];
  }
  for (int i = 0; i < call.output_count(); ++i) {
    if (!FindPartShape(call, i)) sizes[i] = std::exchange(gap, 0);
  }
  CutIntoParts(call, axis, sizes);
}

std::any ParseStack(Fields& fields) {
  StackParam param;
  fields.Required("num_args", param.num_args, "The number of arrays to join, up to 2^20.");
  fields.Optional("axis", param.axis, "The new axis's place in the output.");
  fields.Fill(param);
  return param;
}

int LayerCount(const NodeAttrs& attrs) {
  return CheckedArgumentCount(ParamOf<StackParam>(attrs).num_args);
}

int NewAxis(const Node& node) {
  return CheckedNewAxis(node.param<StackParam>().axis, node.Shape(0));
}
int StackedAxis(const Node& node) {
  return CheckedAxis(node.param<StackParam>().axis, node.Shape(0));
}

void StackShapes(Node& node) {
  for (int i = 1; i < node.input_count(); ++i) node.InputShapeIs(i, node.Shape(0));
  node.OutputShapeIs(0, WithAxis(node.Shape(0), NewAxis(node), node.input_count()));
}

void StackBackwardShapes(Node& node) {
  const TShape part = WithoutAxis(node.Shape(0), StackedAxis(node));
  node.InputShapeIs(0, WithAxis(part, StackedAxis(node), node.output_count()));
  for (int i = 0; i < node.output_count(); ++i) node.OutputShapeIs(i, part);
}

}  // namespace

// An empty part is just left out.
constexpr Op kConcatOp = {"Concat",
                          "concat _npi_concatenate",
                          "Joins arrays of any one type along an axis. They may be empty.",
                          traits::kInherit,
                          Parse,
                          ForwardSignature,
                          ForwardShapes,
                          SameTypes,
                          Forward,
                          Forward};

constexpr Op kConcatBackwardOp = {"_backward_Concat",
                                  "",
                                  "Splits the gradient. The forward's inputs give only the shapes.",
                                  traits::kInherit.Backward(),
                                  Parse,
                                  BackwardSignature,
                                  BackwardShapes,
                                  SameTypes,
                                  Backward,
                                  Backward};

constexpr Op kStackOp = {"stack",
                         "_npi_stack",
                         "Joins arrays of one shape and any one type along a new axis.",
                         traits::kInherit,
                         ParseStack,
                         [](const NodeAttrs& attrs) {
                           return Signature{{"arg#", LayerCount(attrs)}, {"output", 1}};
                         },
                         StackShapes,
                         SameTypes,
                         [](Call& call) { JoinParts(call, NewAxis(call)); }};

constexpr Op kStackBackwardOp = {
    "_backward_stack",
    "",
    "Splits the gradient.",
    traits::kInherit.Backward(),
    ParseStack,
    [](const NodeAttrs& attrs) {
      return Signature{{"out_grad", 1}, {"arg#_grad", LayerCount(attrs)}};
    },
    StackBackwardShapes,
    SameTypes,
    [](Call& call) { CutIntoParts(call, StackedAxis(call), nullptr); }};

OpList ConcatOperators() { return {&kConcatOp, &kConcatBackwardOp, &kStackOp, &kStackBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLConcatForward, kConcatOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLConcatBackward, kConcatBackwardOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLStackForward, kStackOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLStackBackward, kStackBackwardOp)

}  // namespace dnnl_ops
