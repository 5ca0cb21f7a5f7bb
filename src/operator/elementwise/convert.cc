// Copies that change the type or broadcast. They share one gradient.
#include <cstring>
#include <memory>

#include "base/integer.h"
#include "base/lasting.h"
#include "dnnl_ops/ops/elementwise.h"
#include "operator/elementwise/arrays.h"
#include "operator/elementwise/rules.h"
#include "operator/elementwise/table.h"
#include "operator/prelude.h"
#include "primitive/elementwise/binary.h"

namespace dnnl_ops {
namespace {

void Copy(Call& call) {
  const MapInput x = ReadForMap(call, 0, call.FindOutputShape(0)->ndim());
  RunCopy(x, WriteForMap(call, 0));
}

void CopyBackward(Call& call) {
  if (!NeedsGradient(call, 0)) return;
  SumGradient(call, 0, *call.FindOutputShape(0), ReadForMap(call, 0, call.Shape(0).ndim()));
}

Signature BackwardSignature(const NodeAttrs& /*attrs*/) {
  return {{"out_grad data", 2, 1}, {"data_grad", 1}};
}

constexpr Op kBackward = {
    nullptr,
    "",
    "Sums the gradient over the axes that were broadcast, in the data's type.",
    traits::kInherit.Backward(),
    nullptr,
    BackwardSignature,
    [](Node& node) { GradientShapes(node, 1); },
    [](Node& node) { GradientTypes(node, 1); },
    CopyBackward};

std::any ParseCast(Fields& fields) {
  CastParam param;
  fields.Required("dtype", param.dtype, "The type of the output.", TypeChoices());
  fields.Optional("saturate", param.saturate,
                  "For a float8 output: what is too large for it, infinity too, becomes its "
                  "largest finite value.");
  fields.Fill(param);
  return param;
}

Signature CastSignature(const NodeAttrs& attrs) {
  TypeSize(ParamOf<CastParam>(attrs).dtype);
  return UnarySignature(attrs);
}

void Cast(Call& call) {
  const int dtype = *call.FindOutputType(0);
  if (!call.param<CastParam>().saturate || !IsFloat8(dtype)) return Copy(call);
  const double largest = dtype == kFloat8E4M3 ? 448 : 57344;
  ApplyEltwise(call, {EltwiseKind::kClip, -largest, largest});
}

std::any ParseBitCast(Fields& fields) {
  CastParam param;
  fields.Required("dtype", param.dtype, "The type of the output.", TypeChoices());
  fields.Fill(param);
  return param;
}

void BitCastTypes(Node& node) {
  const int from = node.Type(0), to = node.param<CastParam>().dtype;
  Require(TypeSize(from) == TypeSize(to), "data of type ", TypeName(from), " cannot be read as ",
          TypeName(to), ", which has another size");
  node.OutputTypeIs(0, to);
}

// A bool is converted from or to a byte, so that any byte but 0 is true.
void BitCast(Call& call) {
  const auto held = [](int dtype) { return dtype == kBool ? kUint8 : dtype; };
  const void* bits = call.ReadAs(0, Form::Plain(), held(call.Type(0)));
  std::memcpy(call.WriteAs(0, Form::Plain(), held(call.param<CastParam>().dtype)), bits,
              call.Size(0) * TypeSize(call.Type(0)));
}

std::unique_ptr<OpTable> MakeCastTable() {
  Op forward = {
      "Cast",
      "cast _npi_cast _npx_cast",
      "Converts between any two types. A floating output is rounded once, to nearest with ties to "
      "even. An integer output wraps an integer; of a float it drops the fraction and saturates, "
      "with NaN as 0. A bool output is whether the value is not 0.",
      traits::kElementwise.WithGradient(Gradient::kLinear),
      ParseCast,
      CastSignature,
      SameShapes,
      [](Node& node) {
        node.Type(0);
        node.OutputTypeIs(0, node.param<CastParam>().dtype);
      },
      Cast};
  Op backward = kBackward;
  backward.description = "Converts the gradient to the data's type.";
  backward.traits = traits::kElementwise.Backward();
  backward.shape_rule = SameShapes;
  backward.aliases = "_backward_cast";
  auto table = std::make_unique<OpTable>("Cast, amp_cast or bitcast");
  table->Add(forward, backward);

  forward.name = "amp_cast";
  forward.aliases = backward.aliases = "";
  forward.description = "Cast for floating data. Other data keeps its type.";
  forward.type_rule = [](Node& node) {
    node.OutputTypeIs(0, IsFloat(node.Type(0)) ? node.param<CastParam>().dtype : node.Type(0));
  };
  table->Add(forward, backward);
  table->Add(
      {"bitcast", "",
       "The data's bits as another type of the same size. A bool output is whether any bit is set.",
       traits::kPlain, ParseBitCast, CastSignature, SameShapes, BitCastTypes, BitCast});
  return table;
}

template <bool kAllowsZero>
std::any ParseBroadcastTo(Fields& fields) {
  BroadcastToParam param{{}, kAllowsZero};
  fields.Required("shape", param.shape,
                  "The shape of the output. -1 keeps the data's size, with axes counted from the "
                  "last.");
  fields.Optional("allow_zero", param.allow_zero, "Whether 0 is a size. Otherwise it is as -1.");
  fields.Fill(param);
  return param;
}

void BroadcastToShapes(Node& node) {
  const auto& param = node.param<BroadcastToParam>();
  const TShape& data = node.Shape(0);
  TShape shape = param.shape;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] > 0 || (shape[axis] == 0 && param.allow_zero)) continue;
    const int data_axis = axis - shape.ndim() + data.ndim();
    Require(shape[axis] >= -1 && data_axis >= 0, "entry ", axis, " of shape ", param.shape,
            " is no size, and stands for no size of data ", data);
    shape[axis] = data[data_axis];
  }
  RequireBroadcastsTo("data", data, shape);
  node.OutputShapeIs(0, shape);
}

bool BroadcastView(const NodeAttrs& /*attrs*/, const StridedView& input, StridedViews& outputs) {
  const int added = outputs[0].shape.ndim() - input.shape.ndim();
  TShape& strides = outputs[0].strides = TShape(outputs[0].shape.ndim(), 0);
  for (int axis = 0; axis < input.shape.ndim(); ++axis) {
    if (input.shape[axis] > 1) strides[added + axis] = input.strides[axis];
  }
  return true;
}

std::any ParseBroadcastLike(Fields& fields) {
  BroadcastLikeParam param;
  fields.Optional("lhs_axes", param.lhs_axes,
                  "The axes of lhs that take sizes from rhs. None gives the whole shape of rhs.");
  fields.Optional("rhs_axes", param.rhs_axes, "For each of those, the axis of rhs.");
  fields.Fill(param);
  return param;
}

Signature BroadcastLikeSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<BroadcastLikeParam>(attrs);
  const auto count = [](const std::optional<TShape>& axes) { return axes ? axes->ndim() : -1; };
  Require(count(param.lhs_axes) == count(param.rhs_axes),
          "lhs_axes and rhs_axes must both be None, or have as many entries as each other");
  return {{"lhs rhs", 2}, {"output", 1}};
}

void BroadcastLikeShapes(Node& node) {
  const auto& [lhs_axes, rhs_axes] = node.param<BroadcastLikeParam>();
  const TShape& model = node.Shape(1);
  TShape shape = model;
  if (lhs_axes && rhs_axes) {
    const auto checked = [](dim_t axis, const TShape& of, const char* prefix) {
      return CheckedAxis(static_cast<int>(Clamp(axis, INT32_MIN, INT32_MAX)), of, prefix);
    };
    shape = node.Shape(0);
    for (int i = 0; i < lhs_axes->ndim(); ++i) {
      shape[checked((*lhs_axes)[i], node.Shape(0), "lhs_axes: ")] =
          model[checked((*rhs_axes)[i], model, "rhs_axes: ")];
    }
  }
  RequireBroadcastsTo("lhs", node.Shape(0), shape);
  node.OutputShapeIs(0, shape);
}

void BroadcastLikeTypes(Node& node) {
  if (node.FindType(1) == kUnknownType) node.InputTypeIs(1, node.Type(0));
  node.OutputTypeIs(0, node.Type(0));
}

void CopyToShapes(Node& node) {
  if (node.infers()) return SameShapes(node);
  if (node.Requests(0)) RequireBroadcastsTo("data", node.Shape(0), *node.FindOutputShape(0));
}

std::unique_ptr<OpTable> MakeBroadcastTable() {
  auto table = std::make_unique<OpTable>("an operator that broadcasts one array");
  Op forward = {"broadcast_to",
                "",
                "Repeats the data along its axes of size 1, and along new leading axes.",
                traits::kInherit.Viewing(ViewKind::kBroadcast, BroadcastView),
                ParseBroadcastTo<false>,
                UnarySignature,
                BroadcastToShapes,
                SameTypes,
                Copy};
  Op backward = kBackward;
  backward.aliases = "_broadcast_backward";
  table->Add(forward, backward);

  forward.name = "_npi_broadcast_to";
  forward.parse = ParseBroadcastTo<true>;
  backward.aliases = "_backward_np_broadcast_to";
  table->Add(forward, backward);

  backward = kBackward;
  backward.signature = [](const NodeAttrs&) {
    return Signature{{"out_grad lhs", 2, 1}, {"lhs_grad", 1}};
  };
  table->Add({"broadcast_like", "", "Broadcasts lhs to the shape of rhs, which is not read.",
              traits::kInherit, ParseBroadcastLike, BroadcastLikeSignature, BroadcastLikeShapes,
              BroadcastLikeTypes, Copy, Copy},
             backward);

  table->Add(
      {"_copyto", "_npi_copyto",
       "Copies the data into a given output of any type, and of any shape that it broadcasts to. "
       "It converts as Cast does.",
       traits::kInherit, ParseNoAttributes, UnarySignature, CopyToShapes,
       [](Node& node) { node.OutputTypeIs(0, node.FindOutputType(0).value_or(node.Type(0))); },
       Copy},
      kBackward);
  return table;
}

const OpTable& CastTable() {
  return Lasting([] { return MakeCastTable(); });
}

const OpTable& BroadcastTable() {
  return Lasting([] { return MakeBroadcastTable(); });
}

}  // namespace

OpList CastOperators() { return CastTable().List(); }
OpList BroadcastOperators() { return BroadcastTable().List(); }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLCastForward, CastTable().Forward(attrs))
DNNL_OPS_DEFINE_FUNCTION(DNNLCastBackward, CastTable().Backward(attrs))
DNNL_OPS_DEFINE_FUNCTION(DNNLBroadcastForward, BroadcastTable().Forward(attrs))
DNNL_OPS_DEFINE_FUNCTION(DNNLBroadcastBackward, BroadcastTable().Backward(attrs))

}  // namespace dnnl_ops
