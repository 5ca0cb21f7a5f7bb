// Resize and Upsample. Sizes, scales and regions stay Sizes, so they may differ from run to run.
#include <algorithm>
#include <cmath>
#include <map>

#include "io/onnx/lowering.h"
#include "operator/window/resize.h"

namespace dnnl_ops::io::onnx {
namespace {

using graph::BitsOf;
using graph::RealOf;
using namespace resize_enum;

// What becomes of each axis. All but `sizes` hold reals, and `scales` may be empty.
struct Targets {
  SizeList sizes, scales, starts, ends;
};

bool IsGiven(const Lowering& l, size_t input) {
  return l.Optional(input) != nullptr && !l.Input(input)->shape.HasZero();
}

Value* ShortList(const Lowering& l, size_t input) {
  Require(l.Input(input)->size() <= dim_t{2} * TShape::kMaxRank,
          "its scales, sizes or roi have shape ", l.Input(input)->shape);
  return l.Input(input);
}

// An entry for every axis: those of `listed` on the node's `axes`, and otherwise those of `all`.
SizeList OnEveryAxis(const Lowering& l, const SizeList& listed, SizeList all) {
  const Integers axes = l.Ints("axes");
  Require(listed.size() == (axes.empty() ? all.size() : axes.size()), "it has ", listed.size(),
          " scales, sizes or bounds for ", axes.empty() ? all.size() : axes.size(), " axes");
  for (size_t i = 0; i < listed.size(); ++i)
    all[axes.empty() ? i : CheckedOnnxAxis(axes[i], all.ndim())] = listed[i];
  return all;
}

SizeList Everywhere(const Lowering& l, double real) {
  return SizeList(l.Input(0)->shape.size(), BitsOf(real));
}

dim_t WholeSize(double size) {
  Require(size >= 0 && size < 0x1p53, "a size of ", size, " is out of range");
  return static_cast<dim_t>(size);
}

// These two take a size and a scale. ONNX infers the second in float32 too.
dim_t Floored(const dim_t* given) {
  return WholeSize(ScaledSize(static_cast<double>(given[0]), RealOf(given[1])));
}
dim_t Rounded(const dim_t* given) {
  return WholeSize(
      std::round(static_cast<float>(static_cast<double>(given[0]) * RealOf(given[1]))));
}

void SetScales(const Lowering& l, const SizeList& listed, dim_t (*size_of)(const dim_t*),
               Targets* targets) {
  targets->scales = OnEveryAxis(l, listed, Everywhere(l, 1));
  targets->sizes = l.Input(0)->shape;
  for (size_t axis = 0; axis < targets->sizes.size(); ++axis) {
    Size& size = targets->sizes[axis];
    if (!targets->scales[axis].Is(BitsOf(1)))
      size = Compute(size_of, {size, targets->scales[axis]});
  }
}

// The one scale by which the listed axes keep their proportions.
Size CommonScale(const Lowering& l, const SizeList& sizes, const char* extreme) {
  SizeList old_sizes;
  for (const int64_t axis : l.Ints("axes"))
    old_sizes.push_back(l.Input(0)->shape[CheckedOnnxAxis(axis, l.Input(0)->rank())]);
  if (old_sizes.empty()) old_sizes = l.Input(0)->shape;
  const auto array = [&](const SizeList& list) {
    return l.program.Cast(l.program.ArrayOfSizes({list.ndim()}, list), kFloat32);
  };
  Value* ratios = l.Add("broadcast_div", {array(sizes), array(old_sizes)});
  return l.program.RealsOf(l.Add(extreme, {ratios}))[0];
}

Targets TargetsOf(const Lowering& l, size_t scales_input, bool crops) {
  Targets targets{{}, {}, Everywhere(l, 0), Everywhere(l, 1)};
  if (crops) {
    const SizeList roi = l.program.RealsOf(ShortList(l, 1));
    const auto middle = roi.begin() + roi.ndim() / 2;
    targets.starts = OnEveryAxis(l, SizeList(roi.begin(), middle), targets.starts);
    targets.ends = OnEveryAxis(l, SizeList(middle, roi.end()), targets.ends);
  }
  if (!IsGiven(l, 3)) {
    SizeList scales;
    if (l.Has("scales")) {
      for (const float scale : l.Get("scales").floats) scales.emplace_back(BitsOf(scale));
    } else {
      scales = l.program.RealsOf(ShortList(l, scales_input));
    }
    SetScales(l, scales, Floored, &targets);
    return targets;
  }
  const SizeList sizes = l.program.SizesOf(ShortList(l, 3));
  targets.sizes = OnEveryAxis(l, sizes, l.Input(0)->shape);
  if (const std::string policy = l.Text("keep_aspect_ratio_policy", "stretch");
      policy != "stretch") {
    const Size scale = CommonScale(l, sizes, policy == "not_larger" ? "min" : "max");
    SetScales(l, SizeList(sizes.size(), scale), Rounded, &targets);
  }
  return targets;
}

// Our operator takes up to three axes, after two that stay. The transpositions are views.
Value* ResizeAxes(const Lowering& l, Value* x, const std::vector<int>& axes, const Targets& targets,
                  const ResizeParam& param) {
  TShape order;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) order.push_back(axis);
  }
  const int staying = order.ndim();
  for (const int axis : axes) order.push_back(axis);
  x = l.program.Transpose(x, order);
  SizeList shape(x->shape.begin(), x->shape.begin() + staying);
  if (staying != 2) {
    SizeList images{shape.Product(0, std::max(staying - 1, 0)), staying > 0 ? shape.back() : 1};
    images.insert(images.end(), x->shape.begin() + staying, x->shape.end());
    x = l.program.Reshape(x, images);
  }

  const auto append = [&](const SizeList& all, SizeList list = {}) {
    for (const int axis : axes) list.push_back(all[axis]);
    return list;
  };
  graph::ComputedAttributes computed{{"sizes", append(targets.sizes)}};
  if (!targets.scales.empty()) computed.push_back({"scales", append(targets.scales), true});
  if (param.coordinates == kRegion)
    computed.push_back({"region", append(targets.ends, append(targets.starts)), true});
  x = l.Add("Resize", {x}, param, computed);

  if (staying != 2) x = l.program.Reshape(x, append(targets.sizes, shape));
  TShape inverse = order;
  for (int i = 0; i < order.ndim(); ++i) inverse[static_cast<int>(order[i])] = i;
  return l.program.Transpose(x, inverse);
}

// The rule has refused other words.
int ChoiceOf(const Lowering& l, const char* name, const char* usual,
             const std::map<std::string, int>& choices) {
  return choices.at(l.Text(name, usual));
}

ResizeParam ParamOfResize(const Lowering& l, bool is_old) {
  ResizeParam param;
  param.mode = ChoiceOf(
      l, "mode", "nearest",
      {{"nearest", kNearest}, {"linear", kLinear}, {"bilinear", kLinear}, {"cubic", kCubic}});
  param.coordinates =
      ChoiceOf(l, "coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel",
               {{"half_pixel", kHalfPixel},
                {"pytorch_half_pixel", kHalfPixelOrZero},
                {"half_pixel_symmetric", kHalfPixelSymmetric},
                {"align_corners", kAlignCorners},
                {"asymmetric", kAsymmetric},
                {"tf_half_pixel_for_nn", kHalfPixelForNearest},
                {"tf_crop_and_resize", kRegion}});
  param.rounding = ChoiceOf(l, "nearest_mode", is_old ? "floor" : "round_prefer_floor",
                            {{"round_prefer_floor", kRoundPreferFloor},
                             {"round_prefer_ceil", kRoundPreferCeil},
                             {"floor", kFloor},
                             {"ceil", kCeil}});
  param.antialias = l.Flag("antialias");
  param.cubic_coefficient = l.Float("cubic_coeff_a", -0.75);
  param.exclude_outside = l.Flag("exclude_outside");
  param.extrapolation_value = l.Float("extrapolation_value", 0);
  return param;
}

// Upsample and the Resize of opset 10 have the scales second, and no choice of coordinates.
Values Resize(const Lowering& l) {
  Value* x = l.Input(0);
  const bool is_old = l.node.op == "Upsample" || l.opset < 11;
  ResizeParam param = ParamOfResize(l, is_old);
  const Targets targets = TargetsOf(l, is_old ? 1 : 2, param.coordinates == kRegion);
  if (targets.sizes.HasZero())
    return {l.Add("_zeros", {}, FillParam{{}, x->dtype}, {{"shape", targets.sizes}})};

  const auto stays = [&](int axis) {
    return (targets.scales.empty() ? targets.sizes[axis] == x->shape[axis]
                                   : targets.scales[axis] == BitsOf(1)) &&
           targets.starts[axis] == BitsOf(0) && targets.ends[axis] == BitsOf(1);
  };
  // Of images, all spatial axes are taken, so that no run differs by having one that stays. But
  // half_pixel_for_nearest would move such an axis.
  const bool is_images = x->rank() >= 3 && x->rank() <= 2 + kWindowAxes && stays(0) && stays(1) &&
                         param.coordinates != kHalfPixelForNearest;
  std::vector<int> axes;
  // Before opset 11, nearest rounds up along the axes that shrink.
  std::vector<int> rounding_up;
  for (int axis = is_images ? 2 : 0; axis < x->rank(); ++axis) {
    if (!is_images && stays(axis)) continue;
    const bool rounds_up = is_old && param.mode == kNearest && !targets.scales.empty() &&
                           targets.scales[axis] < BitsOf(1);
    (rounds_up ? rounding_up : axes).push_back(axis);
  }

  // Integers are rounded to nearest and saturate, as in ONNX's reference.
  const bool rounds = param.mode != kNearest && !IsFloat(x->dtype) && x->dtype != kBool;
  if (rounds) x = l.program.Cast(x, TypeSize(x->dtype) == 1 ? kFloat32 : kFloat64);
  for (const std::vector<int>* list : {&axes, &rounding_up}) {
    for (size_t first = 0; first < list->size(); first += kWindowAxes) {
      const size_t end = std::min(first + kWindowAxes, list->size());
      x = ResizeAxes(l, x, {list->data() + first, list->data() + end}, targets, param);
    }
    param.rounding = kCeil;
  }
  return {rounds ? l.program.Cast(l.Rounded(x), l.Input(0)->dtype) : x};
}

}  // namespace

LoweringRules ResizeRules() {
  return {{"Resize", 4,
           "antialias axes "
           "coordinate_transformation_mode=half_pixel|pytorch_half_pixel|half_pixel_symmetric|"
           "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "
           "cubic_coeff_a exclude_outside extrapolation_value "
           "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
           "mode=nearest|linear|bilinear|cubic "
           "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
           Resize},
          {"Upsample", 2, "mode=nearest|linear|bilinear scales", Resize}};
}

}  // namespace dnnl_ops::io::onnx
