#include "operator/window/resize.h"

#include <algorithm>

#include "operator/prelude.h"

namespace dnnl_ops {
namespace {

using namespace resize_enum;

std::any Parse(Fields& fields) {
  ResizeParam param;
  fields.Optional("sizes", param.sizes,
                  "The output's size along each spatial axis. Empty means floor(in * scale).");
  fields.Optional("scales", param.scales,
                  "The scale of each spatial axis in the formulas. Empty means out / in. If "
                  "float32 holds a scale, as it does in an ONNX model, in * scale and the "
                  "coordinates of nearest are rounded to float32 on axes of up to 2^22.");
  fields.Optional("mode", param.mode, "How a value is found at a coordinate.",
                  {{"nearest", kNearest}, {"linear", kLinear}});
  fields.Optional(
      "coordinates", param.coordinates,
      "Where output i stands in the input. half_pixel: (i + 0.5) / scale - 0.5. "
      "half_pixel_or_zero: the same, but 0 if there is one output. half_pixel_symmetric: "
      "half_pixel plus (in - out / scale) / 2. align_corners: i * (in - 1) / (out - 1). "
      "asymmetric: i / scale.",
      {{"half_pixel", kHalfPixel},
       {"half_pixel_or_zero", kHalfPixelOrZero},
       {"half_pixel_symmetric", kHalfPixelSymmetric},
       {"align_corners", kAlignCorners},
       {"asymmetric", kAsymmetric}});
  fields.Optional("rounding", param.rounding,
                  "How nearest rounds a coordinate. The first two differ only at halves.",
                  {{"round_prefer_floor", kRoundPreferFloor},
                   {"round_prefer_ceil", kRoundPreferCeil},
                   {"floor", kFloor},
                   {"ceil", kCeil}});
  fields.Optional("float32_coordinates", param.float32_coordinates,
                  "Rounds 1 / scale, and its product with i or i + 0.5, to float32. For some sizes "
                  "this moves a nearest neighbour, as it does in PyTorch.");
  fields.Fill(param);
  return param;
}

void CheckParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<ResizeParam>(attrs);
  Require(param.mode >= kNearest && param.mode <= kLinear && param.coordinates >= kHalfPixel &&
              param.coordinates <= kAsymmetric && param.rounding >= kRoundPreferFloor &&
              param.rounding <= kCeil,
          "mode, coordinates or rounding is none of its choices");
  Require(param.sizes.ndim() > 0 || !param.scales.empty(), "needs sizes or scales");
  for (const double scale : param.scales) {
    Require(scale >= 1e-15 && scale <= 1e15, "scales must be 1e-15 to 1e15, but one is ", scale);
  }
}

// A float32 scale is mostly the rounding of a number such as 0.7 or 1/3. Only float32 arithmetic,
// which exporters and runtimes use, then gives the size and the neighbours that were meant. It
// would skip coordinates on a very long axis.
bool ScalesInFloat32(double input, double scale) {
  constexpr double kLongestAxis = 0x1p22;
  return scale > 0 && scale == static_cast<float>(scale) &&
         input * std::max(scale, 1.0) <= kLongestAxis;
}

// With its fraction.
double ScaledSize(double input, double scale) {
  return ScalesInFloat32(input, scale) ? static_cast<float>(input * scale) : input * scale;
}

// `scale` is 0 if none is given.
CoordinateMap CoordinatesOf(const ResizeParam& param, const AxisMap& map, double scale) {
  const auto input = static_cast<double>(map.input);
  const auto output = static_cast<double>(map.output);
  if (param.coordinates == kAlignCorners) {
    if (map.output == 1) return {};
    return {0, input - 1, output - 1};
  }
  CoordinateMap coordinates =
      scale > 0 ? CoordinateMap{0, 1, scale} : CoordinateMap{0, input, output};
  if (param.coordinates == kAsymmetric) return coordinates;
  if (param.coordinates == kHalfPixelOrZero && map.output == 1) return {};
  coordinates.shift = 0.5;
  coordinates.offset = -0.5;
  if (param.coordinates == kHalfPixelSymmetric && scale > 0) {
    coordinates.offset += input / 2 * (1 - output / ScaledSize(input, scale));
  }
  return coordinates;
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return UnarySignature(attrs);
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return {{"out_grad data", 2}, {"data_grad", 1}};
}

Spatial Describe(const Node& node, int data) {
  return DescribeResize(node.param<ResizeParam>(), node.Shape(data));
}

void ForwardShapes(Node& node) { node.OutputShapeIs(0, Describe(node, 0).OutputShape()); }

void BackwardShapes(Node& node) {
  node.InputShapeIs(0, Describe(node, 1).OutputShape());
  node.OutputShapeIs(0, node.Shape(1));
}

void ForwardTypes(Node& node) {
  const bool linear = node.param<ResizeParam>().mode == kLinear;
  node.OutputTypeIs(0, linear ? node.FloatType(0) : FloatOrByteType(node));
}

void Forward(Call& call) { ResizeForward(call, Describe(call, 0)); }
void Backward(Call& call) { ResizeBackward(call, Describe(call, 1)); }

constexpr Op kResizeOp = {
    "Resize",
    "",
    "Resizes 1 to 3 spatial axes. Each output has a coordinate in the input, clamped to 0 .. in - "
    "1, and takes the nearest input or interpolates linearly between the two round it. A neighbour "
    "of weight 0 is not read. There is no antialiasing. nearest also takes float8, int8 and uint8. "
    "PyTorch's nearest is asymmetric with floor, its nearest-exact is half_pixel with "
    "round_prefer_ceil, and ONNX's pytorch_half_pixel is half_pixel_or_zero.",
    traits::kInherit,
    Parse,
    ForwardSignature,
    ForwardShapes,
    ForwardTypes,
    Forward};

constexpr Op kResizeBackwardOp = {"_backward_Resize",
                                  "",
                                  "The gradient of Resize. Only the shape of data counts.",
                                  traits::kInherit.Backward(),
                                  Parse,
                                  BackwardSignature,
                                  BackwardShapes,
                                  SameFloatTypes,
                                  Backward};

const Op& OperatorFor(const NodeAttrs& attrs, bool backward) {
  if (std::any_cast<UpSamplingParam>(&attrs.parsed)) {
    return backward ? kUpSamplingBackwardOp : kUpSamplingOp;
  }
  if (std::any_cast<BilinearSampleParam>(&attrs.parsed)) {
    return backward ? kBilinearResizeBackwardOp : kBilinearResizeOp;
  }
  return backward ? kResizeBackwardOp : kResizeOp;
}

}  // namespace

Spatial DescribeResize(const ResizeParam& param, const TShape& data) {
  Spatial spatial(data);
  const bool has_sizes = param.sizes.ndim() > 0;
  const bool has_scales = !param.scales.empty();
  Require((!has_sizes || param.sizes.ndim() == spatial.rank()) &&
              (!has_scales || static_cast<int>(param.scales.size()) == spatial.rank()),
          "sizes and scales must be empty or have one entry for each spatial axis of data ", data);
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    AxisMap& map = spatial[axis];
    const double scale = has_scales ? param.scales[axis] : 0;
    const auto input = static_cast<double>(map.input);
    map.output = CheckedOutputSize(
        has_sizes ? static_cast<double>(param.sizes[axis]) : ScaledSize(input, scale), data);
    map.coordinates = CoordinatesOf(param, map, scale);
    using Rounded = CoordinateMap::Rounded;
    if (param.float32_coordinates) map.coordinates.rounded = Rounded::kRatioAndProduct;
    if (param.mode == kLinear) {
      map.kind = AxisMap::Kind::kLinear;
      continue;
    }
    double half = 0.5;
    if (!param.float32_coordinates && param.coordinates != kAlignCorners &&
        ScalesInFloat32(input, scale)) {
      map.coordinates.rounded = Rounded::kProduct;
      // The scale's own rounding can move a tie by an ULP. This is ONNX Runtime's allowance for it.
      half += 1e-6;
    }
    const bool up = param.rounding == kCeil || param.rounding == kRoundPreferFloor;
    map.kind = up ? AxisMap::Kind::kCeil : AxisMap::Kind::kFloor;
    if (param.rounding == kRoundPreferFloor) map.coordinates.offset -= half;
    if (param.rounding == kRoundPreferCeil) map.coordinates.offset += half;
  }
  return spatial;
}

void ResizeForward(Call& call, Spatial spatial) {
  const Form form = spatial.Bind(call, 0);
  RunResize(spatial.problem, call.Read(0, form), call.Write(0, form));
}

void ResizeBackward(Call& call, Spatial spatial) {
  const Form form = spatial.Bind(call, ModelInput(call));
  RunWindowsTransposed(spatial.problem, call.Read(0, form), call.Write(0, form));
}

OpList ResamplingOperators() {
  return {&kResizeOp,         &kResizeBackwardOp,        &kUpSamplingOp, &kUpSamplingBackwardOp,
          &kBilinearResizeOp, &kBilinearResizeBackwardOp};
}

DNNL_OPS_DEFINE_FUNCTION(DNNLResamplingForward, OperatorFor(attrs, false))
DNNL_OPS_DEFINE_FUNCTION(DNNLResamplingBackward, OperatorFor(attrs, true))

}  // namespace dnnl_ops
