#include "operator/window/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "operator/prelude.h"
#include "primitive/elements.h"
#include "primitive/movement/reorder.h"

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
                  {{"nearest", kNearest}, {"linear", kLinear}, {"cubic", kCubic}});
  fields.Optional(
      "coordinates", param.coordinates,
      "Where output i stands in the input. half_pixel: (i + 0.5) / scale - 0.5. "
      "half_pixel_or_zero: the same, but 0 if there is one output. half_pixel_symmetric: "
      "half_pixel plus (in - out / scale) / 2. align_corners: i * (in - 1) / (out - 1). "
      "asymmetric: i / scale. half_pixel_for_nearest: (i + 0.5) / scale. region: evenly from start "
      "* (in - 1) to end * (in - 1), or midway if there is one output.",
      {{"half_pixel", kHalfPixel},
       {"half_pixel_or_zero", kHalfPixelOrZero},
       {"half_pixel_symmetric", kHalfPixelSymmetric},
       {"align_corners", kAlignCorners},
       {"asymmetric", kAsymmetric},
       {"half_pixel_for_nearest", kHalfPixelForNearest},
       {"region", kRegion}});
  fields.Optional("rounding", param.rounding,
                  "How nearest rounds a coordinate. The first two differ only at halves.",
                  {{"round_prefer_floor", kRoundPreferFloor},
                   {"round_prefer_ceil", kRoundPreferCeil},
                   {"floor", kFloor},
                   {"ceil", kCeil}});
  fields.Optional("float32_coordinates", param.float32_coordinates,
                  "Rounds 1 / scale, and its product with i or i + 0.5, to float32. For some sizes "
                  "this moves a nearest neighbour, as it does in PyTorch.");
  fields.Optional("antialias", param.antialias,
                  "Widens the filter of linear or cubic by 1 / scale on the axes that shrink.");
  fields.Optional("cubic_coefficient", param.cubic_coefficient, "The a of Keys' cubic.");
  fields.Optional("exclude_outside", param.exclude_outside,
                  "A filter's taps outside the input have no weight, instead of taking the edge.");
  fields.Optional("region", param.region,
                  "For those coordinates: the start on each spatial axis, and then the ends.");
  fields.Optional("extrapolation_value", param.extrapolation_value,
                  "What an output gets whose place in the region is outside the input.");
  fields.Fill(param);
  return param;
}

void CheckParam(const NodeAttrs& attrs) {
  const auto& param = ParamOf<ResizeParam>(attrs);
  Require(param.mode >= kNearest && param.mode <= kCubic && param.coordinates >= kHalfPixel &&
              param.coordinates <= kRegion && param.rounding >= kRoundPreferFloor &&
              param.rounding <= kCeil,
          "mode, coordinates or rounding is none of its choices");
  Require(param.sizes.ndim() > 0 || !param.scales.empty(), "needs sizes or scales");
  for (const double scale : param.scales) {
    Require(scale >= 1e-15 && scale <= 1e15, "scales must be 1e-15 to 1e15, but one is ", scale);
  }
  for (const double bound : param.region) {
    Require(std::abs(bound) <= 1e15, "region must be -1e15 to 1e15, but holds ", bound);
  }
  Require(std::isfinite(param.cubic_coefficient), "cubic_coefficient must be finite, not ",
          param.cubic_coefficient);
}

// A float32 scale is mostly the rounding of a number such as 0.7 or 1/3. Only float32 arithmetic,
// which exporters and runtimes use, then gives the size and the neighbours that were meant. It
// would skip coordinates on a very long axis.
bool ScalesInFloat32(double input, double scale) {
  constexpr double kLongestAxis = 0x1p22;
  return scale > 0 && scale == static_cast<float>(scale) &&
         input * std::max(scale, 1.0) <= kLongestAxis;
}

// 0 if none is given.
double ScaleOf(const ResizeParam& param, int axis) {
  return param.scales.empty() ? 0 : param.scales[axis];
}

CoordinateMap CoordinatesOf(const ResizeParam& param, const AxisMap& map, int axis) {
  const double scale = ScaleOf(param, axis);
  const auto input = static_cast<double>(map.input);
  const auto output = static_cast<double>(map.output);
  if (param.coordinates == kRegion) {
    const double start = param.region[axis] * (input - 1);
    const double span =
        (param.region[param.region.size() / 2 + axis] - param.region[axis]) * (input - 1);
    return map.output == 1 ? CoordinateMap{0, 0, 1, start + span / 2}
                           : CoordinateMap{0, span, output - 1, start};
  }
  if (param.coordinates == kAlignCorners) {
    if (map.output == 1) return {};
    return {0, input - 1, output - 1};
  }
  CoordinateMap coordinates =
      scale > 0 ? CoordinateMap{0, 1, scale} : CoordinateMap{0, input, output};
  if (param.coordinates == kAsymmetric) return coordinates;
  if (param.coordinates == kHalfPixelOrZero && map.output == 1) return {};
  coordinates.shift = 0.5;
  if (param.coordinates == kHalfPixelForNearest) return coordinates;
  coordinates.offset = -0.5;
  if (param.coordinates == kHalfPixelSymmetric && scale > 0) {
    coordinates.offset += input / 2 * (1 - output / ScaledSize(input, scale));
  }
  return coordinates;
}

// Completes a map whose sizes are set.
void SetTaps(const ResizeParam& param, int axis, AxisMap& map) {
  const double scale = ScaleOf(param, axis);
  const auto input = static_cast<double>(map.input);
  map.coordinates = CoordinatesOf(param, map, axis);
  using Rounded = CoordinateMap::Rounded;
  if (param.float32_coordinates) map.coordinates.rounded = Rounded::kRatioAndProduct;
  if (param.mode != kNearest) {
    map.kind =
        param.mode == kCubic || param.antialias ? AxisMap::Kind::kFiltered : AxisMap::Kind::kLinear;
    // Only a scale that belies the sizes could ask for more than twice the input.
    const double shrinking = scale > 0 ? 1 / scale : input / static_cast<double>(map.output);
    map.filter = {param.mode == kCubic, param.cubic_coefficient,
                  param.antialias ? std::clamp(shrinking, 1.0, 2 * input) : 1,
                  param.exclude_outside};
    return;
  }
  double half = 0.5;
  if (!param.float32_coordinates && param.coordinates != kAlignCorners &&
      param.coordinates != kRegion && ScalesInFloat32(input, scale)) {
    map.coordinates.rounded = Rounded::kProduct;
    // The scale's own rounding can move a tie by an ULP. This is ONNX Runtime's allowance for it.
    half += 1e-6;
  }
  const bool up = param.rounding == kCeil || param.rounding == kRoundPreferFloor;
  map.kind = up ? AxisMap::Kind::kCeil : AxisMap::Kind::kFloor;
  if (param.rounding == kRoundPreferFloor) map.coordinates.offset -= half;
  if (param.rounding == kRoundPreferCeil) map.coordinates.offset += half;
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  return UnarySignature(attrs);
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  CheckParam(attrs);
  Require(ParamOf<ResizeParam>(attrs).coordinates != kRegion, "a region has no gradient");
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
  const bool copies = node.param<ResizeParam>().mode == kNearest;
  node.OutputTypeIs(0, copies ? node.Type(0) : node.FloatType(0));
}

// Gives `element` to the outputs whose coordinate on the middle axis of `rows` is outside the
// input.
void Extrapolate(const CoordinateMap& coordinates, int64_t inputs, AxisShape rows,
                 const void* element, int64_t bytes, void* output) {
  for (int64_t i = 0; i < rows.axis; ++i) {
    const double coordinate = coordinates.At(i);
    // The last of an evenly spaced run may pass its end by a rounding error.
    const auto last = static_cast<double>(inputs - 1);
    if (coordinate >= -1e-14 * last && coordinate <= last + 1e-14 * last) continue;
    for (int64_t outer = 0; outer < rows.outer; ++outer) {
      const int64_t first = (outer * rows.axis + i) * rows.inner;
      for (int64_t at = first; at < first + rows.inner; ++at) {
        std::memcpy(Advance(output, at * bytes), element, bytes);
      }
    }
  }
}

void Forward(Call& call) {
  const auto& param = call.param<ResizeParam>();
  Spatial spatial = Describe(call, 0);
  if (param.coordinates != kRegion) return ResizeForward(call, spatial);
  const Form form = spatial.Bind(call, 0);
  const void* data = call.Read(0, form);
  void* output = call.Write(0, form);
  RunResize(spatial.problem, data, output);
  double element = 0;  // It has room for any type.
  RunCast(kFloat64, &param.extrapolation_value, call.dtype(), &element, 1);
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    Extrapolate(CoordinatesOf(param, spatial[axis], axis), spatial[axis].input,
                form.RowsAlong(spatial.OutputShape(), axis + 2), &element,
                ElementBytes(call.dtype()), output);
  }
}

void Backward(Call& call) { ResizeBackward(call, Describe(call, 1)); }

constexpr Op kResizeOp = {
    "Resize",
    "",
    "Resizes 1 to 3 spatial axes. Each output has a coordinate in the input, clamped to 0 .. in - "
    "1, and takes the nearest input or interpolates linearly between the two round it. With cubic "
    "or antialias it takes a filter's weighted sum round the unclamped coordinate. A neighbour of "
    "weight 0 is not read. nearest takes every type. PyTorch's nearest is asymmetric with floor, "
    "its nearest-exact is half_pixel with round_prefer_ceil, and ONNX's pytorch_half_pixel is "
    "half_pixel_or_zero, its tf_half_pixel_for_nn half_pixel_for_nearest and its "
    "tf_crop_and_resize region.",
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

double ScaledSize(double input, double scale) {
  return ScalesInFloat32(input, scale) ? static_cast<float>(input * scale) : input * scale;
}

Spatial DescribeResize(const ResizeParam& param, const TShape& data) {
  Spatial spatial(data);
  const bool has_sizes = param.sizes.ndim() > 0;
  const bool has_scales = !param.scales.empty();
  Require((!has_sizes || param.sizes.ndim() == spatial.rank()) &&
              (!has_scales || static_cast<int>(param.scales.size()) == spatial.rank()),
          "sizes and scales must be empty or have one entry for each spatial axis of data ", data);
  Require(static_cast<int>(param.region.size()) ==
              (param.coordinates == kRegion ? 2 * spatial.rank() : 0),
          "region must have two entries for each spatial axis of data ", data,
          " with coordinates=region, and otherwise none");
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    AxisMap& map = spatial[axis];
    const auto input = static_cast<double>(map.input);
    map.output = CheckedOutputSize(
        has_sizes ? static_cast<double>(param.sizes[axis]) : ScaledSize(input, param.scales[axis]),
        data);
    SetTaps(param, axis, map);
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
