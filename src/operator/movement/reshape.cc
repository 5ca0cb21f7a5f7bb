// The operators that change only the shape, and so differ only in their shape rule.
#include "operator/movement/reshape.h"

#include <algorithm>
#include <stdexcept>

#include "dnnl_ops/ops/movement.h"
#include "ndarray/view.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

constexpr dim_t kInfer = -1;

// The entries of a new shape that stand for something other than a size.
struct Codes {
  std::optional<dim_t> keep;
  std::optional<dim_t> drop_one;
  dim_t keep_rest;
  dim_t merge_two;
  dim_t split;
};
constexpr Codes kNumpyCodes = {-2, -3, -4, -5, -6};

Codes CodesOf(const ReshapeParam& param) {
  return {param.allow_zero ? std::nullopt : std::optional<dim_t>(0), std::nullopt, -2, -3, -4};
}

void DeclareReshape(Fields& fields, ReshapeParam& param) {
  fields.Optional("shape", param.shape, "The new sizes and codes.");
  fields.Optional("reverse", param.reverse, "Reads the shapes from right to left.");
  fields.Optional("target_shape", param.target_shape,
                  "The new sizes if shape is empty; one 0 is inferred.");
  fields.Optional("keep_highest", param.keep_highest, "With target_shape, keeps the first size.");
  fields.Optional("allow_zero", param.allow_zero, "A 0 in shape is a size, not a code.");
}

std::any ParseReshape(Fields& fields) {
  ReshapeParam param;
  DeclareReshape(fields, param);
  fields.Fill(param);
  return param;
}

std::any ParseNumpyReshape(Fields& fields) {
  NumpyXReshapeParam param;
  int order = 0;
  fields.Required("newshape", param.newshape, "The new sizes and codes.");
  fields.Optional("reverse", param.reverse, "Reads the shapes from right to left.");
  fields.Optional("order", order, "The last axis changes fastest.", {{"C", 0}});
  fields.Fill(param);
  return param;
}

std::any ParseExpandDims(Fields& fields) {
  ExpandDimParam param;
  fields.Required("axis", param.axis, "The new axis's place in the output.");
  fields.Fill(param);
  return param;
}

std::any ParseUnsqueeze(Fields& fields) {
  UnsqueezeParam param;
  fields.Required("axes", param.axes, "The new axes' places in the output, in any order.");
  fields.Fill(param);
  return param;
}

std::any ParseSqueeze(Fields& fields) {
  SqueezeParam param;
  fields.Optional("axis", param.axis, "The axes to remove. None means all of size 1.");
  fields.Optional("allow_scalar", param.allow_scalar,
                  "If no axis is left, the shape is () and not (1).");
  fields.Optional("strict", param.strict,
                  "Refuses a named axis whose size is not 1. Otherwise it stays.");
  fields.Fill(param);
  return param;
}

// MXNet hands it the attributes of Reshape or of expand_dims. It needs neither.
std::any ParseBackward(Fields& fields) {
  ReshapeParam param;
  ExpandDimParam expand;
  DeclareReshape(fields, param);
  fields.Optional("axis", expand.axis, "Ignored, so that it also serves expand_dims.");
  fields.Fill(param);
  return param;
}

void CheckEntries(const char* name, const TShape& shape, dim_t lowest) {
  for (const dim_t entry : shape) {
    Require(entry >= lowest, name, " ", shape, " has an entry below ", lowest);
  }
}

Signature ReshapeSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<ReshapeParam>(attrs);
  CheckEntries("shape", param.shape, CodesOf(param).split);
  CheckEntries("target_shape", param.target_shape, 0);
  return UnarySignature(attrs);
}

Signature NumpyReshapeSignature(const NodeAttrs& attrs) {
  CheckEntries("newshape", ParamOf<NumpyXReshapeParam>(attrs).newshape, kNumpyCodes.split);
  return {{"a", 1}, {"output", 1}};
}

TShape Reversed(TShape shape) {
  std::reverse(shape.begin(), shape.end());
  return shape;
}

// Applies every code but the free -1.
TShape ApplyCodes(const Codes& codes, const TShape& entries, const TShape& data, bool reverse) {
  if (reverse) return Reversed(ApplyCodes(codes, Reversed(entries), Reversed(data), false));
  TShape result;
  int cursor = 0;
  const auto take = [&] {
    Require(cursor < data.ndim(), "its codes read past the last axis");
    return data[cursor++];
  };
  for (int i = 0; i < entries.ndim(); ++i) {
    if (entries[i] == codes.keep) {
      result.push_back(take());
    } else if (entries[i] == codes.drop_one) {
      Require(take() == 1, entries[i], " can drop only an axis of size 1");
    } else if (entries[i] == codes.keep_rest) {
      while (cursor < data.ndim()) result.push_back(take());
    } else if (entries[i] == codes.merge_two) {
      result.push_back(static_cast<dim_t>(TShape{take(), take()}.Size()));
    } else if (entries[i] == codes.split) {
      Require(i + 2 < entries.ndim(), codes.split, " needs two more entries");
      const dim_t whole = take();
      dim_t first = entries[++i];
      dim_t second = entries[++i];
      if (first == kInfer && second > 0) first = whole / second;
      if (second == kInfer && first > 0) second = whole / first;
      Require(
          first >= 0 && second >= 0 && static_cast<dim_t>(TShape{first, second}.Size()) == whole,
          codes.split, " cannot split ", whole, " into ", entries[i - 1], " and ", entries[i]);
      result.push_back(first);
      result.push_back(second);
    } else {
      result.push_back(entries[i]);
      ++cursor;
    }
  }
  return result;
}

TShape NewShape(const ReshapeParam& param, const TShape& data) {
  if (param.shape.ndim() > 0) return ApplyCodes(CodesOf(param), param.shape, data, param.reverse);
  TShape target = param.target_shape;
  std::replace(target.begin(), target.end(), dim_t{0}, kInfer);
  if (param.keep_highest && target.ndim() > 0 && data.ndim() > 0) target[0] = data[0];
  return target;
}

// new_shape(data) may leave a -1. Errors quote `entries`.
template <typename NewShapeOf>
void SettleShape(Node& node, const TShape& entries, const NewShapeOf& new_shape) {
  const TShape& data = node.Shape(0);
  TShape shape;
  try {
    shape = CompleteShape(new_shape(data), data);
  } catch (const std::runtime_error& error) {
    Fail(node.InputName(0), " ", data, " cannot take the shape ", entries, ": ", error.what());
  }
  node.OutputShapeIs(0, shape);
}

void ReshapeShapes(Node& node) {
  const auto& param = node.param<ReshapeParam>();
  SettleShape(node, param.shape.ndim() > 0 ? param.shape : param.target_shape,
              [&](const TShape& data) { return NewShape(param, data); });
}

void NumpyReshapeShapes(Node& node) {
  const auto& param = node.param<NumpyXReshapeParam>();
  SettleShape(node, param.newshape, [&](const TShape& data) {
    return ApplyCodes(kNumpyCodes, param.newshape, data, param.reverse);
  });
}

void FlattenShapes(Node& node) {
  const TShape& data = node.Shape(0);
  Require(data.ndim() >= 1, "data must have at least one axis, but has shape ", data);
  node.OutputShapeIs(0, {data[0], static_cast<dim_t>(data.ProdShape(1, data.ndim()))});
}

void ExpandDimsShapes(Node& node) {
  const TShape& data = node.Shape(0);
  node.OutputShapeIs(0, WithAxis(data, CheckedNewAxis(node.param<ExpandDimParam>().axis, data), 1));
}

// A bit for each of `axes`, among `rank`.
uint32_t AxisSet(const TShape& axes, int rank) {
  uint32_t set = 0;
  for (const dim_t axis : axes) {
    Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
    const uint32_t bit = 1U << (axis < 0 ? axis + rank : axis);
    Require((set & bit) == 0, "axes ", axes, " name an axis twice");
    set |= bit;
  }
  return set;
}

void UnsqueezeShapes(Node& node) {
  const TShape& axes = node.param<UnsqueezeParam>().axes;
  TShape shape(node.Shape(0).ndim() + axes.ndim(), 1);
  const uint32_t added = AxisSet(axes, shape.ndim());
  const dim_t* next = node.Shape(0).begin();
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if ((added >> axis & 1) == 0) shape[axis] = *next++;
  }
  node.OutputShapeIs(0, shape);
}

void SqueezeShapes(Node& node) {
  const auto& param = node.param<SqueezeParam>();
  const TShape& data = node.Shape(0);
  const uint32_t named = param.axis ? AxisSet(*param.axis, data.ndim()) : ~0U;
  TShape shape;
  for (int axis = 0; axis < data.ndim(); ++axis) {
    const bool is_named = (named >> axis & 1) != 0;
    if (is_named && data[axis] == 1) continue;
    Require(!is_named || !param.axis || !param.strict, "axis ", axis, " of data ", data,
            " must have size 1");
    shape.push_back(data[axis]);
  }
  if (shape.ndim() == 0 && !param.allow_scalar) shape.push_back(1);
  node.OutputShapeIs(0, shape);
}

void RequireSameSize(const Node& node, const TShape& output) {
  const TShape& input = node.Shape(0);
  if (input.Size() == output.Size()) return;
  Fail(node.InputName(0), " has shape ", input, " and ", node.OutputName(0), " has shape ", output,
       ", but they must have the same number of elements");
}

void AnyShapeOfSameSize(Node& node) {
  if (node.Requests(0)) RequireSameSize(node, *node.FindOutputShape(0));
}

}  // namespace

void CopyInPlainOrder(Call& call) {
  const Sink sink = call.WriteOrAdd(0, Form::Plain(), call.Adds(0) ? InPlace::kNo : InPlace::kYes);
  const Layout* own = call.LayoutOf(0);
  if (own && own->IsPlain()) return call.ReadInto(0, sink.data, *own, sink.accumulate);
  call.ReadInto(0, sink.data, Layout::Plain(call.Shape(0)), sink.accumulate);
}

bool ReshapedView(const NodeAttrs& /*attrs*/, const StridedView& input, StridedViews& outputs) {
  return FindReshapedStrides(Layout::Strided(input.shape, input.strides), outputs[0].shape,
                             &outputs[0].strides);
}

Signature ReshapeBackwardSignature(const NodeAttrs& /*attrs*/) {
  return {{"out_grad data", 2, 1}, {"data_grad", 1}};
}

void ReshapeBackwardShapes(Node& node) {
  if (const TShape* data = SettleDataShape(node, 1)) RequireSameSize(node, *data);
}

constexpr Op ShapeOp(const char* name, const char* aliases, const char* description,
                     decltype(Op::parse) parse, decltype(Op::shape_rule) shape_rule) {
  return {name,
          aliases,
          description,
          traits::kStridedInputs.Viewing(ViewKind::kReshape, ReshapedView),
          parse,
          UnarySignature,
          shape_rule,
          SameTypes,
          CopyInPlainOrder};
}

constexpr Op GradientOp(const char* name, const char* aliases, decltype(Op::parse) parse) {
  Op op = ShapeOp(name, aliases, "Copies the gradient into the shape of the forward's input.",
                  parse, ReshapeBackwardShapes);
  op.traits = op.traits.Backward();
  return op.With(ReshapeBackwardSignature);
}

constexpr Op kReshapeOp =
    ShapeOp("Reshape", "reshape",
            "Copies elements of any type, in plain order, into another shape. Its entries are read "
            "with a cursor on the data's axes. A size, or one -1 for what makes the element counts "
            "equal, passes one axis. 0 keeps an axis, -2 keeps all that remain, -3 multiplies two, "
            "and -4 splits one into the next two entries, of which one may be -1.",
            ParseReshape, ReshapeShapes)
        .With(ReshapeSignature);

constexpr Op kReshapeBackwardOp =
    GradientOp("_backward_reshape", "_backward_Reshape", ParseBackward);

constexpr Op kOtherOps[] = {
    ShapeOp("_npx_reshape", "_npi_reshape",
            "Reshape with other codes. 0 is a size, -1 is inferred, -2 keeps an axis, -3 drops one "
            "of size 1, -4 keeps all that remain, -5 multiplies two, and -6 splits one into the "
            "next two entries.",
            ParseNumpyReshape, NumpyReshapeShapes)
        .With(NumpyReshapeSignature),
    GradientOp("_backward__npx_reshape", "", ParseNumpyReshape).With([](const NodeAttrs&) {
      return Signature{{"out_grad a", 2, 1}, {"a_grad", 1}};
    }),
    ShapeOp("Flatten", "flatten _npx_batch_flatten", "Merges all axes after the first.",
            ParseNoAttributes, FlattenShapes),
    GradientOp("_backward_Flatten", "", ParseNoAttributes),
    ShapeOp("expand_dims", "_npi_expand_dims", "Inserts an axis of size 1.", ParseExpandDims,
            ExpandDimsShapes),
    GradientOp("_backward_expand_dims", "", ParseExpandDims),
    ShapeOp("unsqueeze", "", "Inserts axes of size 1.", ParseUnsqueeze, UnsqueezeShapes),
    GradientOp("_backward_unsqueeze", "", ParseUnsqueeze),
    ShapeOp("squeeze", "", "Removes axes of size 1.", ParseSqueeze, SqueezeShapes),
    GradientOp("_backward_squeeze", "", ParseSqueeze)};

OpList ReshapeOperators() {
  OpList list = {&kReshapeOp, &kReshapeBackwardOp};
  for (const Op& op : kOtherOps) list.push_back(&op);
  return list;
}

DNNL_OPS_DEFINE_FUNCTION(DNNLReshapeBackward, kReshapeBackwardOp)

void DNNLReshapeForward(const NodeAttrs& attrs, const OpContext& ctx, const NDArray& input,
                        const OpReqType& req, const NDArray& output) {
  static constexpr Op kOp = [] {
    Op op = kReshapeOp.With(UnarySignature);
    op.shape_rule = AnyShapeOfSameSize;
    return op;
  }();
  RunOperator(kOp, attrs, ctx, &input, &req, &output);
}

}  // namespace dnnl_ops
