// MXNet's _contrib_BilinearResize2D: a linear Resize with its own ways to give the size.
#include <cmath>

#include "operator/prelude.h"
#include "operator/window/resize.h"

namespace dnnl_ops {
namespace {

using namespace bilinear_resize;

std::any Parse(Fields& fields) {
  BilinearSampleParam param;
  fields.Optional("height", param.height, "The output's height in mode size, without a scale.");
  fields.Optional("width", param.width, "The output's width, likewise.");
  fields.Optional("scale_height", param.scale_height,
                  "Makes the height floor(in * scale), with the product in float32.");
  fields.Optional("scale_width", param.scale_width, "The same for the width.");
  fields.Optional("mode", param.mode,
                  "size: by the attributes above. odd_scale: by both scales, but an odd size "
                  "becomes floor((in - 1) * scale) + 1. like: the size of a second input. The rest "
                  "move each size by 1 if it has the other parity.",
                  {{"size", kSize},
                   {"odd_scale", kOddScale},
                   {"like", kLike},
                   {"to_even_down", kToEvenDown},
                   {"to_even_up", kToEvenUp},
                   {"to_odd_down", kToOddDown},
                   {"to_odd_up", kToOddUp}});
  fields.Optional("align_corners", param.align_corners,
                  "Resize's align_corners if set, and else its half_pixel_or_zero.");
  fields.Fill(param);
  return param;
}

int InputCount(const NodeAttrs& attrs) {
  const auto& param = ParamOf<BilinearSampleParam>(attrs);
  Require(param.mode >= kSize && param.mode <= kToOddUp, "mode is none of its choices");
  Require(param.mode != kOddScale || (param.scale_height && param.scale_width),
          "mode=odd_scale needs scale_height and scale_width");
  return param.mode == kLike ? 2 : 1;
}

Signature ForwardSignature(const NodeAttrs& attrs) {
  return {{"data like", InputCount(attrs)}, {"output", 1}};
}

Signature BackwardSignature(const NodeAttrs& attrs) {
  const int inputs = InputCount(attrs);
  return {{"out_grad data like", 1 + inputs, 1}, {"data_grad like_grad", inputs}};
}

double OutputSize(int mode, dim_t input, int fixed, std::optional<float> scale) {
  const dim_t odd = input % 2;
  if (mode == kSize || mode == kOddScale) {
    if (!scale) return fixed;
    const dim_t kept = mode == kOddScale ? odd : 0;
    return std::floor(static_cast<float>(input - kept) * *scale) + static_cast<double>(kept);
  }
  const dim_t step = mode == kToEvenDown || mode == kToEvenUp ? odd : 1 - odd;
  return static_cast<double>(mode == kToEvenUp || mode == kToOddUp ? input + step : input - step);
}

// `like` gives the size in that mode.
Spatial Describe(const Node& node, const TShape& data, const TShape& like) {
  const auto& param = node.param<BilinearSampleParam>();
  Require(data.ndim() == 4, "data ", data, " must have rank 4");
  Require(param.mode != kLike || like.ndim() == 4, "like ", like, " must have rank 4");
  const auto size = [&](int axis, int fixed, std::optional<float> scale) {
    if (param.mode == kLike) return like[axis];
    return CheckedOutputSize(OutputSize(param.mode, data[axis], fixed, scale), data);
  };
  ResizeParam resize;
  resize.sizes = {size(2, param.height, param.scale_height),
                  size(3, param.width, param.scale_width)};
  resize.mode = resize_enum::kLinear;
  resize.coordinates =
      param.align_corners ? resize_enum::kAlignCorners : resize_enum::kHalfPixelOrZero;
  return DescribeResize(resize, data);
}

Spatial DescribeForward(const Node& node) {
  return Describe(node, node.Shape(0), node.Shape(node.input_count() - 1));
}

// Without data or its gradient's array there is nothing to describe.
bool KnowsData(const Node& node) {
  return node.infers() || node.input_count() > 1 || node.Requests(0);
}

Spatial DescribeBackward(const Node& node, const TShape& data) {
  return Describe(node, data, node.Shape(node.input_count() > 2 ? 2 : 0));
}

void ForwardShapes(Node& node) { node.OutputShapeIs(0, DescribeForward(node).OutputShape()); }

void BackwardShapes(Node& node) {
  if (KnowsData(node)) {
    const TShape& data = ForwardInputShape(node, 0);
    node.InputShapeIs(0, DescribeBackward(node, data).OutputShape());
    node.OutputShapeIs(0, data);
  }
  if (node.output_count() > 1 && (node.infers() || node.Requests(1))) {
    node.OutputShapeIs(1, ForwardInputShape(node, 1));
  }
}

// These also stand in for empty inputs, since `like` may be empty when data is not.
void Forward(Call& call) { ResizeForward(call, DescribeForward(call)); }

void Backward(Call& call) {
  if (call.Wants(0)) {
    const TShape data = ForwardInputShape(call, 0);
    ResizeBackward(call, DescribeBackward(call, data));
  }
  if (call.Wants(1)) call.Broadcast(1, nullptr, 0);
}

}  // namespace

constexpr Op kBilinearResizeOp = {"_contrib_BilinearResize2D",
                                  "",
                                  "A linear Resize of height and width, with scales of out / in.",
                                  traits::kInherit,
                                  Parse,
                                  ForwardSignature,
                                  ForwardShapes,
                                  SameFloatTypes,
                                  Forward,
                                  Forward};

constexpr Op kBilinearResizeBackwardOp = {
    "_backward__contrib_BilinearResize2D",
    "_backward_contrib_BilinearResize2D",
    "The gradient of _contrib_BilinearResize2D; that of like is zero. The forward's inputs give "
    "only their shapes, and may be left out if the outputs are given.",
    traits::kInherit.Backward(),
    Parse,
    BackwardSignature,
    BackwardShapes,
    SameFloatTypes,
    Backward,
    Backward};

}  // namespace dnnl_ops
