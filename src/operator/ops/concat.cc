// Concat copies each part into a strided window of the whole, and its gradient copies them out.
#include <utility>

#include "dnnl_ops/ops/movement.h"
#include "operator/ops/prelude.h"
#include "primitive/reorder.h"

namespace dnnl_ops {
namespace {

std::any Parse(Fields& fields) {
  ConcatParam param;
  fields.Required("num_args", param.num_args, "The number of arrays to join.");
  fields.Optional("dim", param.dim, "The axis to join along.");
  fields.Fill();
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
  return {{"out_grad arg#", 1 + parts, 1}, {"arg_grad#", parts}};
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

// A window must start at a block's edge.
Form WindowForm(Form form, int axis, dim_t start) {
  return axis == 1 && form.block() > 1 && start % form.block() != 0 ? form.Unblocked() : form;
}

dim_t WindowOffset(const Layout& whole, int axis, dim_t start) {
  return (axis == 1 && whole.block() > 1 ? start / whole.block() : start) * whole.strides()[axis];
}

Layout Window(const Layout& whole, const TShape& part) {
  return Layout::Strided(part, whole.strides(), whole.block());
}

void Forward(Call& call) {
  const int axis = Axis(call);
  const auto aligned = [&](Form form) {
    for (int i = 0; i < call.input_count(); ++i) form = WindowForm(form, axis, call.Shape(i)[axis]);
    return form;
  };
  const Sink whole = call.WriteOrAdd(0, aligned(call.OutputForm(0, aligned(call.CommonForm()))));
  const auto bytes = static_cast<dim_t>(TypeSize(call.dtype()));
  dim_t start = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    const TShape& part = call.Shape(i);
    char* window =
        static_cast<char*>(whole.data) + WindowOffset(*whole.layout, axis, start) * bytes;
    call.ReadInto(i, window, Window(*whole.layout, part), whole.accumulate);
    start += part[axis];
  }
}

void Backward(Call& call) {
  const int axis = Axis(call);
  dim_t gap = call.Shape(0)[axis];
  Form form = call.LayoutOf(0) ? Form::Like(*call.LayoutOf(0)) : Form::Plain();
  for (int i = 0; i < call.output_count(); ++i) {
    const TShape* part = FindPartShape(call, i);
    if (!part) continue;
    gap -= (*part)[axis];
    form = WindowForm(form, axis, (*part)[axis]);
  }
  const Source whole = call.ReadWithLayout(0, WindowForm(form, axis, gap));
  const Form part_form = Form::DenseLike(*whole.layout);
  const auto bytes = static_cast<dim_t>(TypeSize(call.dtype()));
  dim_t start = 0;
  for (int i = 0; i < call.output_count(); ++i) {
    const TShape* part = FindPartShape(call, i);
    if (call.Wants(i)) {
      const char* window =
          static_cast<const char*>(whole.data) + WindowOffset(*whole.layout, axis, start) * bytes;
      const Sink sink = call.WriteOrAdd(i, call.OutputForm(i, part_form));
      RunReorder(call.dtype(), window, Window(*whole.layout, *part), sink.data, *sink.layout,
                 sink.accumulate);
    }
    start += part ? (*part)[axis] : std::exchange(gap, 0);
  }
}

}  // namespace

// An empty part is just left out.
constexpr Op kConcatOp = {"Concat",  "concat",         "Joins arrays along an axis.",
                          Parse,     ForwardSignature, ForwardShapes,
                          SameTypes, Forward,          Forward};

constexpr Op kConcatBackwardOp = {"_backward_Concat",
                                  "",
                                  "Splits the gradient of Concat.",
                                  Parse,
                                  BackwardSignature,
                                  BackwardShapes,
                                  SameTypes,
                                  Backward,
                                  Backward};

OpList ConcatOperators() { return {&kConcatOp, &kConcatBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLConcatForward, kConcatOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLConcatBackward, kConcatBackwardOp)

}  // namespace dnnl_ops
