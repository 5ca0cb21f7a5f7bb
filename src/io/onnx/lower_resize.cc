#include <algorithm>
#include <cmath>

#include "io/onnx/resize_filter.h"

namespace dnnl_ops::io::onnx {
namespace {

bool IsGiven(const Lowering& l, size_t input) {
  return l.Optional(input) != nullptr && l.Input(input)->size() > 0;
}

// An entry for every axis: those of `listed` on the node's `axes`, and otherwise those of `all`.
std::vector<double> OnEveryAxis(const Lowering& l, const std::vector<double>& listed,
                                std::vector<double> all) {
  const Integers axes = l.Ints("axes");
  Require(listed.size() == (axes.empty() ? all.size() : axes.size()), "it has ", listed.size(),
          " scales or sizes for ", axes.empty() ? all.size() : axes.size(), " axes");
  for (size_t i = 0; i < listed.size(); ++i)
    all[axes.empty() ? i : CheckedOnnxAxis(axes[i], static_cast<int>(all.size()))] = listed[i];
  return all;
}

std::vector<double> ListIn(const Lowering& l, size_t input) {
  Require(l.Input(input)->size() <= dim_t{2} * TShape::kMaxRank,
          "its scales, sizes or roi have shape ", l.Input(input)->shape);
  return l.program.NumbersOf(l.Input(input));
}

std::string SpatialText(const std::vector<double>& numbers) {
  std::string text;
  for (size_t axis = 2; axis < numbers.size(); ++axis) text += ExactText(numbers[axis]) + ",";
  return "(" + text + ")";
}

// Sets `sizes`, and `scales` too where one scale serves all listed axes.
void AddSizes(const Lowering& l, AttributeTexts* attributes) {
  const TShape shape = l.Input(0)->shape.Pin();
  const std::vector<double> old_sizes(shape.begin(), shape.end());
  const std::vector<double> listed = ListIn(l, 3);
  std::vector<double> sizes = OnEveryAxis(l, listed, old_sizes);
  const std::string policy = l.Text("keep_aspect_ratio_policy", "stretch");
  if (policy != "stretch") {
    Require(policy == "not_larger" || policy == "not_smaller", "keep_aspect_ratio_policy '", policy,
            "' is not one of ONNX's");
    std::vector<double> ratios = OnEveryAxis(l, listed, std::vector<double>(sizes.size(), NAN));
    double scale = NAN;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      // ONNX infers this policy's sizes in float32.
      const double ratio = static_cast<float>(ratios[axis] / old_sizes[axis]);
      scale = policy == "not_larger" ? std::fmin(scale, ratio) : std::fmax(scale, ratio);
    }
    ratios = OnEveryAxis(l, std::vector<double>(listed.size(), scale),
                         std::vector<double>(sizes.size(), 1));
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      sizes[axis] = ratios[axis] == 1
                        ? old_sizes[axis]
                        : std::round(static_cast<float>(ratios[axis] * old_sizes[axis]));
    }
    (*attributes)["scales"] = SpatialText(ratios);
  }
  Require(sizes[0] == old_sizes[0] && sizes[1] == old_sizes[1],
          "resizing the first two axes is not supported");
  Integers whole;
  for (size_t axis = 2; axis < sizes.size(); ++axis) {
    Require(sizes[axis] >= 0 && sizes[axis] < 0x1p53, "a size of ", sizes[axis],
            " is out of range");
    whole.push_back(static_cast<int64_t>(sizes[axis]));
  }
  (*attributes)["sizes"] = TupleText(whole);
}

std::vector<double> ScalesOf(const Lowering& l, size_t input) {
  const std::vector<double> listed =
      l.Has("scales")
          ? std::vector<double>(l.Get("scales").floats.begin(), l.Get("scales").floats.end())
          : ListIn(l, input);
  std::vector<double> scales = OnEveryAxis(l, listed, std::vector<double>(l.Input(0)->rank(), 1));
  Require(scales[0] == 1 && scales[1] == 1, "resizing the first two axes is not supported");
  return scales;
}

// Before opset 11, nearest rounds up along the axes that shrink, and down along those that grow.
Value* OldNearest(const Lowering& l, AttributeTexts attributes) {
  const std::vector<double> scales = ScalesOf(l, 1);
  Value* x = l.Input(0);
  for (const bool shrinks : {true, false}) {
    std::vector<double> some = scales;
    std::replace_if(
        some.begin(), some.end(), [&](double scale) { return (scale < 1) != shrinks; }, 1.0);
    if (std::all_of(some.begin(), some.end(), [](double scale) { return scale == 1; })) continue;
    attributes["scales"] = SpatialText(some);
    attributes["rounding"] = shrinks ? "ceil" : "floor";
    x = l.AddFromText("Resize", {x}, attributes);
  }
  return x;
}

Value* CropAndResize(const Lowering& l, AttributeTexts attributes) {
  // With scales, ONNX's text and its reference code disagree on the output's size.
  Require(IsGiven(l, 3) && l.Text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
              attributes["mode"] == "linear",
          "tf_crop_and_resize is supported only to given sizes, and linear or cubic");
  const int rank = l.Input(0)->rank();
  const std::vector<double> roi = ListIn(l, 1);
  const auto middle = roi.begin() + roi.size() / 2;
  const std::vector<double> starts =
      OnEveryAxis(l, {roi.begin(), middle}, std::vector<double>(rank, 0));
  const std::vector<double> ends =
      OnEveryAxis(l, {middle, roi.end()}, std::vector<double>(rank, 1));
  Require(starts[0] == 0 && starts[1] == 0 && ends[0] == 1 && ends[1] == 1,
          "cropping the first two axes is not supported");
  attributes["coordinates"] = "align_corners";
  return ResizeByFilter(l, attributes, starts, ends);
}

// Upsample and the Resize of opset 10 have the scales second, and no choice of coordinates.
Values Resize(const Lowering& l) {
  Value* x = l.Input(0);
  const bool is_old = l.node.op == "Upsample" || l.opset < 11;
  Require(x->rank() >= 3, "its input ", x->shape, " must have at least three axes");
  const std::string coordinates =
      l.Text("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
  const std::string mode = l.Text("mode", "nearest");
  AttributeTexts attributes = {
      {"mode", mode == "bilinear" || mode == "cubic" ? "linear" : mode},
      {"coordinates", coordinates == "pytorch_half_pixel" ? "half_pixel_or_zero" : coordinates},
      {"rounding", l.Text("nearest_mode", "round_prefer_floor")}};
  if (is_old && mode == "nearest") return {OldNearest(l, attributes)};
  if (IsGiven(l, 3)) {
    AddSizes(l, &attributes);
  } else {
    attributes["scales"] = SpatialText(ScalesOf(l, is_old ? 1 : 2));
  }
  if (coordinates == "tf_crop_and_resize") return {CropAndResize(l, attributes)};
  if (mode == "cubic" || (mode == "linear" && l.Int("antialias", 0) != 0))
    return {ResizeByFilter(l, attributes, {}, {})};
  return {l.AddFromText("Resize", {x}, attributes)};
}

}  // namespace

LoweringRules ResizeRules() {
  return {{"Resize", 4,
           "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
           "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
           Resize},
          {"Upsample", 2, "mode scales", Resize}};
}

}  // namespace dnnl_ops::io::onnx
