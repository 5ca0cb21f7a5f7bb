// Reshape, Flatten and expand_dims, which differ only in their shape rule.
#include "operator/ops/reshape.h"

#include <algorithm>
#include <stdexcept>

#include "dnnl_ops/ops/movement.h"
#include "operator/ops/prelude.h"

namespace dnnl_ops {
namespace {

enum Code : dim_t { kKeep = 0, kInfer = -1, kKeepRest = -2, kMergeTwo = -3, kSplit = -4 };

void DeclareReshape(Fields& fields, ReshapeParam& param) {
  fields.Optional("shape", param.shape, "The new sizes, or the codes 0, -1, -2, -3 and -4.");
  fields.Optional("reverse", param.reverse, "Reads the shapes from right to left.");
  fields.Optional("target_shape", param.target_shape,
                  "The new sizes if shape is empty; a 0 is inferred.");
  fields.Optional("keep_highest", param.keep_highest, "With target_shape, keeps the first size.");
}

std::any ParseReshape(Fields& fields) {
  ReshapeParam param;
  DeclareReshape(fields, param);
  fields.Fill();
  return param;
}

std::any ParseExpandDims(Fields& fields) {
  ExpandDimParam param;
  fields.Required("axis", param.axis, "The new axis's place in the output.");
  fields.Fill();
  return param;
}

// It is handed the attributes of Reshape or of expand_dims, and needs neither.
std::any ParseBackward(Fields& fields) {
  ReshapeParam param;
  ExpandDimParam expand;
  DeclareReshape(fields, param);
  fields.Optional("axis", expand.axis, "The attribute of expand_dims.");
  fields.Fill();
  return param;
}

Signature ReshapeSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<ReshapeParam>(attrs);
  for (const dim_t entry : param.shape) {
    Require(entry >= kSplit, "shape ", param.shape, " has an entry below -4");
  }
  for (const dim_t entry : param.target_shape) {
    Require(entry >= 0, "target_shape ", param.target_shape, " has a negative entry");
  }
  return UnarySignature(attrs);
}

TShape Reversed(TShape shape) {
  std::reverse(shape.begin(), shape.end());
  return shape;
}

// Applies every code but the free -1.
TShape ApplyCodes(const TShape& codes, const TShape& data) {
  TShape result;
  int cursor = 0;
  const auto take = [&] {
    Require(cursor < data.ndim(), "its codes read past the last axis");
    return data[cursor++];
  };
  for (int i = 0; i < codes.ndim(); ++i) {
    if (codes[i] == kKeep) {
      result.push_back(take());
    } else if (codes[i] == kKeepRest) {
      while (cursor < data.ndim()) result.push_back(take());
    } else if (codes[i] == kMergeTwo) {
      result.push_back(static_cast<dim_t>(TShape{take(), take()}.Size()));
    } else if (codes[i] == kSplit) {
      Require(i + 2 < codes.ndim(), "-4 needs two more entries");
      const dim_t whole = take();
      dim_t first = codes[++i];
      dim_t second = codes[++i];
      if (first == kInfer && second > 0) first = whole / second;
      if (second == kInfer && first > 0) second = whole / first;
      Require(
          first >= 0 && second >= 0 && static_cast<dim_t>(TShape{first, second}.Size()) == whole,
          "-4 cannot split ", whole, " into ", codes[i - 1], " and ", codes[i]);
      result.push_back(first);
      result.push_back(second);
    } else {
      result.push_back(codes[i]);
      ++cursor;
    }
  }
  return result;
}

TShape NewShape(const ReshapeParam& param, const TShape& data) {
  if (param.shape.ndim() > 0) {
    return param.reverse ? Reversed(ApplyCodes(Reversed(param.shape), Reversed(data)))
                         : ApplyCodes(param.shape, data);
  }
  TShape target = param.target_shape;
  std::replace(target.begin(), target.end(), dim_t{0}, dim_t{kInfer});
  if (param.keep_highest && target.ndim() > 0 && data.ndim() > 0) target[0] = data[0];
  return target;
}

void ReshapeShapes(Node& node) {
  const auto& param = node.param<ReshapeParam>();
  const TShape& data = node.Shape(0);
  TShape shape;
  try {
    shape = CompleteShape(NewShape(param, data), data);
  } catch (const std::runtime_error& error) {
    Fail("data ", data, " cannot take the shape ",
         param.shape.ndim() > 0 ? param.shape : param.target_shape, ": ", error.what());
  }
  node.OutputShapeIs(0, shape);
}

void FlattenShapes(Node& node) {
  const TShape& data = node.Shape(0);
  Require(data.ndim() >= 1, "data must have at least one axis, but has shape ", data);
  node.OutputShapeIs(0, {data[0], static_cast<dim_t>(data.ProdShape(1, data.ndim()))});
}

void ExpandDimsShapes(Node& node) {
  const TShape& data = node.Shape(0);
  int axis = node.param<ExpandDimParam>().axis;
  Require(axis >= -data.ndim() - 1 && axis <= data.ndim(), "axis ", axis,
          " is out of range for a new axis of shape ", data);
  if (axis < 0) axis += data.ndim() + 1;
  TShape shape = data;
  shape.push_back(1);
  std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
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

Signature ReshapeBackwardSignature(const NodeAttrs& /*attrs*/) {
  return {{"out_grad data", 2, 1}, {"data_grad", 1}};
}

void ReshapeBackwardShapes(Node& node) {
  if (node.input_count() == 1) {
    Require(!node.infers(),
            "the gradient's shape is unknown; pass the forward's data as a second input, or the "
            "output");
    return AnyShapeOfSameSize(node);
  }
  RequireSameSize(node, node.Shape(1));
  node.OutputShapeIs(0, node.Shape(1));
}

constexpr Op kReshapeOp = {
    "Reshape",    "reshape",        "Copies the elements, in plain order, into another shape.",
    ParseReshape, ReshapeSignature, ReshapeShapes,
    SameTypes,    CopyInPlainOrder};

constexpr Op kFlattenOp = {"Flatten",
                           "flatten _npx_batch_flatten",
                           "Merges all axes after the first.",
                           ParseNoAttributes,
                           UnarySignature,
                           FlattenShapes,
                           SameTypes,
                           CopyInPlainOrder};

constexpr Op kExpandDimsOp = {"expand_dims",
                              "",
                              "Inserts an axis of size 1.",
                              ParseExpandDims,
                              UnarySignature,
                              ExpandDimsShapes,
                              SameTypes,
                              CopyInPlainOrder};

constexpr Op kReshapeBackwardOp = {"_backward_reshape",
                                   "",
                                   "The gradient of Reshape and expand_dims.",
                                   ParseBackward,
                                   ReshapeBackwardSignature,
                                   ReshapeBackwardShapes,
                                   SameTypes,
                                   CopyInPlainOrder};

OpList ReshapeOperators() {
  return {&kReshapeOp, &kFlattenOp, &kExpandDimsOp, &kReshapeBackwardOp};
}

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
