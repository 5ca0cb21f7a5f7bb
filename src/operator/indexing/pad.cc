#include "primitive/indexing/pad.h"

#include "base/integer.h"
#include "dnnl_ops/ops/indexing.h"
#include "operator/indexing/arrays.h"
#include "operator/indexing/shapes.h"
#include "operator/prelude.h"
#include "operator/whole_attribute.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

static_assert(static_cast<int>(Border::kEdge) == pad_enum::kEdge &&
              static_cast<int>(Border::kWrap) == pad_enum::kWrap);

// No array is longer, and three such numbers add up without overflow.
constexpr dim_t kMaxSize = dim_t{1} << 59;

std::any Parse(Fields& fields) {
  PadParam param;
  fields.Required("mode", param.mode, "What the new elements are.",
                  {{"constant", pad_enum::kConstant},
                   {"edge", pad_enum::kEdge},
                   {"reflect", pad_enum::kReflect},
                   {"wrap", pad_enum::kWrap}});
  fields.Required("pad_width", param.pad_width,
                  "The widths before and after axis 0, then axis 1, and so on for all axes. A "
                  "negative one crops.");
  fields.Optional("constant_value", param.constant_value, "The constant, cast to the data's type.");
  fields.Fill(param);
  return param;
}

template <Signature (*kSignature)(const NodeAttrs&)>
Signature CheckedSignature(const NodeAttrs& attrs) {
  const auto& param = ParamOf<PadParam>(attrs);
  Require(param.mode >= pad_enum::kConstant && param.mode <= pad_enum::kWrap, "mode ", param.mode,
          " is unknown");
  for (const dim_t width : param.pad_width) {
    Require(width >= -kMaxSize && width <= kMaxSize, "pad_width has the entry ", width,
            ", and the limit is 2^59");
  }
  return kSignature(attrs);
}

// An axis of `shape`, with the widths times `sign`.
PadAxis AxisOf(const PadParam& param, const TShape& shape, int axis, int sign) {
  return {shape[axis], sign * param.pad_width[2 * axis], sign * param.pad_width[2 * axis + 1]};
}

// With sign -1, takes the padding off.
TShape Padded(const PadParam& param, const TShape& shape, int sign) {
  Require(param.pad_width.size() == 2 * static_cast<size_t>(shape.ndim()), "pad_width has ",
          param.pad_width.size(), " entries, but needs two for each axis of shape ", shape);
  TShape result = shape;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    Require(shape[axis] <= kMaxSize, "shape ", shape, " is too large: the limit is 2^59");
    result[axis] = AxisOf(param, shape, axis, sign).padded_size();
    Require(result[axis] >= 0, "pad_width takes more than all of axis ", axis, " of shape ", shape);
  }
  return result;
}

void CheckBorders(const PadParam& param, const TShape& data) {
  for (int axis = 0; axis < data.ndim() && param.mode != pad_enum::kConstant; ++axis) {
    const PadAxis pad = AxisOf(param, data, axis, 1);
    const dim_t cropped =
        param.mode == pad_enum::kWrap ? -Min(pad.before, 0) - Min(pad.after, 0) : 0;
    Require(pad.size > cropped || pad.padded_size() == 0, "axis ", axis, " of data ", data,
            " has no element left for this mode to repeat");
  }
}

void ForwardShapes(Node& node) {
  const auto& param = node.param<PadParam>();
  node.OutputShapeIs(0, Padded(param, node.Shape(0), 1));
  CheckBorders(param, node.Shape(0));
}

void BackwardShapes(Node& node) {
  const auto& param = node.param<PadParam>();
  const TShape data = Padded(param, node.Shape(0), -1);
  CheckBorders(param, data);
  node.OutputShapeIs(0, data);
}

void PadInput(Call& call, int sign, double value) {
  const auto& param = call.param<PadParam>();
  PadAxis axes[TShape::kMaxRank];
  for (int axis = 0; axis < call.Shape(0).ndim(); ++axis) {
    axes[axis] = AxisOf(param, call.Shape(0), axis, sign);
  }
  auto* constant = call.scratch().Take<int64_t>(1);
  if (call.dtype() == kInt64) {
    *constant = WholeAttribute(call, "constant_value", value);
  } else {
    RunCast(kFloat64, &value, call.dtype(), constant, 1);
  }
  const Source source = ReadStrided(call);
  const Sink sink = WriteStrided(call);
  RunPad(call.dtype(), {static_cast<Border>(param.mode), axes, constant}, source.data,
         *source.layout, sink.data, *sink.layout, sink.accumulate);
}

void Forward(Call& call) { PadInput(call, 1, call.param<PadParam>().constant_value); }

void Backward(Call& call) {
  const auto& param = call.param<PadParam>();
  if (param.mode == pad_enum::kConstant) return PadInput(call, -1, 0);
  const TShape& data = *call.FindOutputShape(0);
  SumRepeats(call, data, [&param, &data](int axis, int64_t* indices) {
    const PadAxis pad = AxisOf(param, data, axis, 1);
    for (int64_t position = 0; position < pad.padded_size();) {
      const PadStretch stretch = StretchAt(static_cast<Border>(param.mode), pad, position);
      for (int64_t i = 0; i < stretch.length; ++i)
        indices[position++] = stretch.first + i * stretch.step;
    }
  });
}

}  // namespace

constexpr Op kPadOp = {
    "Pad",
    "pad",
    "Pads or crops any axes of an array of any type. edge repeats the outermost element, reflect "
    "mirrors about it, and wrap repeats the axis; a width may exceed the axis. edge and reflect "
    "read the data before cropping, and wrap after it.",
    traits::kInherit,
    Parse,
    CheckedSignature<UnarySignature>,
    ForwardShapes,
    SameTypes,
    Forward,
    Forward};

constexpr Op kPadBackwardOp = {"_backward_Pad",
                               "",
                               "Adds up the gradients of each element's copies.",
                               traits::kInherit.Backward(),
                               Parse,
                               CheckedSignature<GradientOnlySignature>,
                               BackwardShapes,
                               SameTypes,
                               Backward};

OpList PadOperators() { return {&kPadOp, &kPadBackwardOp}; }

DNNL_OPS_DEFINE_FUNCTION(DNNLPadForward, kPadOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLPadBackward, kPadBackwardOp)

}  // namespace dnnl_ops
