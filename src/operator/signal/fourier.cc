#include "primitive/signal/fourier.h"

#include "base/integer.h"
#include "dnnl_ops/ops/signal.h"
#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

// 1 for real data and 2 for complex data.
dim_t Parts(const TShape& data) {
  const dim_t parts = data.ndim() >= 2 ? data[data.ndim() - 1] : 0;
  Require(parts == 1 || parts == 2, "data ", data,
          " must have a rank of at least 2, and a last axis of size 1 (real) or 2 (complex)");
  return parts;
}

dim_t CheckedLength(dim_t length) {
  Require(length >= 1 && length <= kLongestTransform, "the length of a transform must be 1 to ",
          kLongestTransform, ", not ", length);
  return length;
}

dim_t Bins(dim_t length, bool onesided) { return onesided ? length / 2 + 1 : length; }

std::any ParseDft(Fields& fields) {
  DFTParam param;
  fields.Optional("axis", param.axis, "Any axis but the last.");
  fields.Optional("length", param.length,
                  "The length n of the transform, to which the data is cut or filled up with "
                  "zeros. None is the size m of the axis, or 2 (m - 1) for a onesided inverse.");
  fields.Optional("inverse", param.inverse,
                  "The exponent is positive, and the sum is divided by n.");
  fields.Optional(
      "onesided", param.onesided,
      "The spectrum has only its first n / 2 + 1 elements. The inverse of that is real.");
  fields.Fill(param);
  return param;
}

int DftAxis(const Node& node) {
  const TShape& data = node.Shape(0);
  Parts(data);
  const int axis = CheckedAxis(node.param<DFTParam>().axis, data);
  Require(axis < data.ndim() - 1, "axis must not be the last of data ", data,
          ", which holds the parts of a number");
  return axis;
}

dim_t DftLength(const Node& node) {
  const auto& param = node.param<DFTParam>();
  const dim_t size = node.Shape(0)[DftAxis(node)];
  if (param.length) return CheckedLength(*param.length);
  CheckedLength(size);
  return param.inverse && param.onesided ? CheckedLength(2 * (size - 1)) : size;
}

void DftShapes(Node& node) {
  const auto& param = node.param<DFTParam>();
  TShape shape = node.Shape(0);
  const dim_t bins = Bins(DftLength(node), param.onesided && !param.inverse);
  shape[DftAxis(node)] = bins;
  shape[shape.ndim() - 1] = param.onesided && param.inverse ? 1 : 2;
  node.OutputShapeIs(0, shape);
}

void Dft(Call& call) {
  const int axis = DftAxis(call);
  const auto lines_of = [axis](const TShape& shape) {
    const AxisShape rows = Form::Plain().RowsAlong(shape, axis);
    return FourierLines{rows.axis * rows.inner, Parts(shape), rows.inner, rows.axis,
                        Parts(shape) == 2};
  };
  const TShape& data = call.Shape(0);
  const AxisShape rows = Form::Plain().RowsAlong(data, axis);
  const void* src = call.Read(0, Form::Plain());
  RunFourier(call.dtype(),
             {rows.outer, rows.inner / Parts(data), DftLength(call), lines_of(data),
              lines_of(*call.FindOutputShape(0)), call.param<DFTParam>().inverse},
             src, nullptr, call.Write(0, Form::Plain()));
}

std::any ParseStft(Fields& fields) {
  STFTParam param;
  fields.Required("frame_step", param.frame_step, "The distance from one frame to the next.");
  fields.Optional("onesided", param.onesided, "A spectrum has only its first n / 2 + 1 elements.");
  fields.Fill(param);
  return param;
}

Signature StftSignature(const NodeAttrs& attrs) {
  const dim_t step = ParamOf<STFTParam>(attrs).frame_step;
  Require(step >= 1, "frame_step must be at least 1, not ", step);
  return {{"data window", 2}, {"output", 1}};
}

void StftShapes(Node& node) {
  const auto& param = node.param<STFTParam>();
  const TShape& data = node.Shape(0);
  Parts(data);
  const TShape& window = node.Shape(1);
  const dim_t samples = data[data.ndim() - 2];
  Require(window.ndim() == 1 && window[0] <= samples, "window ", window,
          " must be a vector that is no longer than the signals in data ", data);
  TShape shape(data.begin(), data.end() - 2);
  shape.push_back((samples - window[0]) / param.frame_step + 1);
  shape.push_back(Bins(CheckedLength(window[0]), param.onesided));
  shape.push_back(2);
  node.OutputShapeIs(0, shape);
}

void Stft(Call& call) {
  const TShape& data = call.Shape(0);
  const TShape& output = *call.FindOutputShape(0);
  const dim_t parts = Parts(data), samples = data[data.ndim() - 2], length = call.Size(1);
  const dim_t frames = output[data.ndim() - 2], bins = output[data.ndim() - 1];
  const dim_t step = Min(call.param<STFTParam>().frame_step, samples);
  const void* src = call.Read(0, Form::Plain());
  const auto* window = static_cast<const double*>(call.ReadAs(1, Form::Plain(), kFloat64));
  RunFourier(call.dtype(),
             {call.Size(0) / (samples * parts),
              frames,
              length,
              {samples * parts, step * parts, parts, length, parts == 2},
              {frames * bins * 2, bins * 2, 2, bins, true},
              false},
             src, window, call.Write(0, Form::Plain()));
}

}  // namespace

constexpr Op kDftOp = {
    "dft",
    "",
    "The discrete Fourier transform along an axis: y[k] is the sum of x[j] e^(-2 pi i j k / n). "
    "The "
    "last axis has size 1 for real numbers, or 2 for the real and the imaginary part.",
    traits::kPlain,
    ParseDft,
    UnarySignature,
    DftShapes,
    SameFloatTypes,
    Widened<Dft>};

constexpr Op kStftOp = {
    "stft",
    "",
    "The short-time Fourier transform: the dft of each whole frame of n samples, times the window "
    "(n,). Data (..., samples, 1 or 2) gives (..., frames, bins, 2).",
    traits::kPlain,
    ParseStft,
    StftSignature,
    StftShapes,
    SameFloatTypes,
    Widened<Stft>};

OpList FourierOperators() { return {&kDftOp, &kStftOp}; }

DNNL_OPS_DEFINE_UNARY_FUNCTION(DNNLDFTForward, kDftOp)
DNNL_OPS_DEFINE_FUNCTION(DNNLSTFTForward, kStftOp)

}  // namespace dnnl_ops
