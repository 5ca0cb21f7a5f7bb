#include "dnnl_ops/ops/resampling.h"

#include <algorithm>
#include <numeric>

#include "harness/throws.h"
#include "windows.h"

namespace dnnl_ops::test {
namespace {

// A fraction, so that the reference knows a tie exactly.
struct Ratio {
  dim_t above;
  dim_t below;
};

Ratio Coordinate(const std::string& rule, dim_t i, dim_t in, dim_t out, Ratio scale) {
  const auto [p, q] = scale;
  if (rule == "half_pixel_for_nearest") return {(2 * i + 1) * q, 2 * p};
  if (rule == "asymmetric") return {i * q, p};
  if (out == 1 && (rule == "align_corners" || rule == "half_pixel_or_zero")) return {0, 1};
  if (rule == "align_corners") return {i * (in - 1), out - 1};
  const dim_t centring = rule == "half_pixel_symmetric" ? in * p - out * q : 0;
  return {(2 * i + 1) * q - p + centring, 2 * p};
}

// `rounding` is "linear" for that mode.
WindowAxis ResizeAxis(const std::string& rule, const std::string& rounding, dim_t in, dim_t out,
                      Ratio scale) {
  WindowAxis axis = {in};
  for (dim_t i = 0; i < out; ++i) {
    const Ratio at = Coordinate(rule, i, in, out, scale);
    const dim_t clamped = std::clamp<dim_t>(at.above, 0, (in - 1) * at.below);
    const dim_t low = clamped / at.below;
    const dim_t rest = clamped % at.below;
    const double fraction = static_cast<double>(rest) / static_cast<double>(at.below);
    if (rounding == "linear" && rest > 0) {
      axis.taps.push_back({{low, 1 - fraction}, {low + 1, fraction}});
      continue;
    }
    const bool up = rounding == "ceil"                 ? rest > 0
                    : rounding == "round_prefer_ceil"  ? 2 * rest >= at.below
                    : rounding == "round_prefer_floor" ? 2 * rest > at.below
                                                       : false;
    axis.taps.push_back({{low + (up ? 1 : 0)}});
  }
  return axis;
}

Case ResizeCase(Random& random, bool linear, const TShape& data) {
  // The symmetric offset is inexact in any floating type, which would blur the ties of nearest.
  const std::string rule =
      random.Pick({"half_pixel", "half_pixel_or_zero", "align_corners", "asymmetric",
                   "half_pixel_for_nearest", linear ? "half_pixel_symmetric" : "half_pixel"});
  const std::string rounding =
      linear ? "linear" : random.Pick({"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
  const bool has_scales = random.OneIn(2);
  const bool has_sizes = !has_scales || random.OneIn(3);
  std::vector<WindowAxis> axes;
  TShape sizes;
  std::string scales;
  for (int axis = 2; axis < data.ndim(); ++axis) {
    const dim_t in = data[axis];
    const dim_t quarters = std::max(random.Int(1, data.ndim() == 5 ? 8 : 12), (in + 3) / in);
    const dim_t out = has_scales ? in * quarters / 4 : random.Int(1, 2 * in + 1);
    axes.push_back(
        ResizeAxis(rule, rounding, in, out, has_scales ? Ratio{quarters, 4} : Ratio{out, in}));
    sizes.push_back(out);
    scales += Text(static_cast<double>(quarters) / 4, ",");
  }
  Attributes attributes = {{"coordinates", rule}, {linear ? "mode" : "rounding", rounding}};
  if (has_sizes) attributes["sizes"] = Text(sizes);
  if (has_scales) attributes["scales"] = "(" + scales + ")";

  const Windows windows(axes);
  Tensor x = random.Normal(data);
  const bool poisoned = !linear && IsFloating(random.dtype()) && random.OneIn(3);
  if (poisoned) random.Poison(&x);
  Expected y = windows.Sums(x);
  // A coordinate is rounded at its own size, which shows in float64.
  const auto longest = static_cast<double>(*std::max_element(data.begin() + 2, data.end()));
  const double conditioning = linear && random.dtype() == kFloat64 ? longest : 1;
  y.magnitude *= conditioning;
  if (!linear) y.terms = 0;
  Case test_case = {{"Resize", attributes, DNNLResamplingForward, {x}, {y}}};
  if (poisoned || !HasGradient(random.dtype())) return test_case;
  const Tensor dy = random.Normal(y.tensor.shape);
  Expected dx = windows.Gradient(dy, data);
  dx.magnitude *= conditioning;
  test_case.backward = {"_backward_Resize", attributes, DNNLResamplingBackward, {dy, x}, {dx}};
  return test_case;
}

// Cubic and antialiased filters, on all of the input or on a region, which may be reversed.
Case FilterCase(Random& random) {
  const TShape data = DrawImages(random, 1200, static_cast<int>(random.Int(1, 3)));
  const bool cubic = random.OneIn(2), crops = random.OneIn(3);
  const bool antialias = random.OneIn(2) || (!cubic && !crops), excludes = random.OneIn(2);
  const double a = random.Pick({-0.5, -0.75});
  const auto weight = [&](double x) {
    if (!cubic) return std::max(1 - x, 0.0);
    return x <= 1 ? ((a + 2) * x - a - 3) * x * x + 1 : x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
  };
  std::vector<WindowAxis> axes;
  TShape sizes;
  std::string starts, ends;
  for (int axis = 2; axis < data.ndim(); ++axis) {
    const dim_t in = data[axis], out = random.Int(1, 2 * in);
    const double ratio = static_cast<double>(in) / static_cast<double>(out);
    const double stretch = antialias ? std::max(ratio, 1.0) : 1;
    const double start = static_cast<double>(random.Int(0, 4)) / 4,
                 end = static_cast<double>(random.Int(0, 4)) / 4;
    axes.push_back({in});
    for (dim_t i = 0; i < out; ++i) {
      const double along = out == 1 ? 0.5 : static_cast<double>(i) / static_cast<double>(out - 1);
      const double center = crops ? (start + along * (end - start)) * static_cast<double>(in - 1)
                                  : (static_cast<double>(i) + 0.5) * ratio - 0.5;
      Values weights(in);
      const auto reach = static_cast<dim_t>(2 * stretch) + 2;
      for (dim_t j = excludes ? 0 : -reach; j < in + (excludes ? 0 : reach); ++j) {
        weights[std::clamp<dim_t>(j, 0, in - 1)] +=
            weight(std::abs(static_cast<double>(j) - center) / stretch);
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      auto& taps = axes.back().taps.emplace_back();
      for (dim_t j = 0; j < in; ++j) {
        if (weights[j] != 0) taps.push_back({j, weights[j] / total});
      }
    }
    sizes.push_back(out);
    starts += Text(start, ",");
    ends += Text(end, ",");
  }
  Attributes attributes = {{"mode", cubic ? "cubic" : "linear"},
                           {"sizes", Text(sizes)},
                           {"antialias", Flag(antialias)},
                           {"exclude_outside", Flag(excludes)},
                           {"cubic_coefficient", Text(a)}};
  if (crops) attributes.insert({{"coordinates", "region"}, {"region", "(" + starts + ends + ")"}});
  const Windows windows(axes);
  const Tensor x = random.Normal(data);
  Expected y = windows.Sums(x);
  const Tensor dy = random.Normal(y.tensor.shape);
  Expected dx = windows.Gradient(dy, data);
  // A coordinate is rounded at its own size, which shows in float64.
  const auto longest = static_cast<double>(*std::max_element(data.begin() + 2, data.end()));
  for (Expected* each : {&y, &dx}) each->magnitude *= random.dtype() == kFloat64 ? longest : 1;
  Case test_case = {{"Resize", attributes, DNNLResamplingForward, {x}, {y}}};
  if (!crops)
    test_case.backward = {"_backward_Resize", attributes, DNNLResamplingBackward, {dy, x}, {dx}};
  return test_case;
}

Case UpSamplingCase(Random& random) {
  const TShape first = DrawImages(random, 600, 2);
  const dim_t scale = random.Int(1, 4);
  const dim_t count = random.Pick({1, 2, 3});
  const bool adds = HasGradient(random.dtype()) && random.OneIn(2);
  const Attributes attributes = {{"scale", Text(scale)},
                                 {"sample_type", "nearest"},
                                 {"num_args", Text(count)},
                                 {"multi_input_mode", adds ? "sum" : "concat"}};
  std::vector<Tensor> parts = {random.Normal(first)};
  TShape whole = {first[0], first[1], first[2] * scale, first[3] * scale};
  while (static_cast<dim_t>(parts.size()) < count) {
    const dim_t factor = random.Pick<dim_t>({1, scale});
    const dim_t channels = adds ? first[1] : random.Int(0, 9);
    parts.push_back(random.Normal({first[0], channels, whole[2] / factor, whole[3] / factor}));
    if (!adds) whole[1] += channels;
  }

  Expected y = {Tensor(whole, 0.0), adds ? count : 0, 1};
  const Tensor dy = random.Normal(whole);
  Call backward = {"_backward_UpSampling", attributes, DNNLResamplingBackward, {dy}, {}};
  dim_t channel = 0;
  for (const Tensor& x : parts) {
    const dim_t factor = whole[2] / x.shape[2];
    const TShape repeated = {whole[0], x.shape[1], x.shape[2], factor, x.shape[3], factor};
    const TShape from = PlainStrides(x.shape);
    const TShape to = PlainStrides(whole);
    const auto sources = Offsets(repeated, {from[0], from[1], from[2], 0, 1, 0});
    const auto targets =
        Offsets(repeated, {to[0], to[1], to[2] * factor, to[2], factor, 1}, channel * to[1]);
    Tensor dx(x.shape, 0.0);
    for (size_t i = 0; i < sources.size(); ++i) {
      y.tensor[targets[i]] += x[sources[i]];
      dx[sources[i]] += dy[targets[i]];
    }
    backward.inputs.push_back(x);
    backward.outputs.push_back(SumOfProducts(dx, factor * factor));
    if (!adds) channel += x.shape[1];
  }
  const Call forward = {"UpSampling", attributes, DNNLResamplingForward, parts, {y}};
  if (!HasGradient(random.dtype())) return {forward};
  backward.infers_outputs = random.OneIn(2);
  if (!backward.infers_outputs) backward.inputs.resize(1);
  return {forward, backward};
}

Case BilinearCase(Random& random) {
  const Tensor x = random.Normal(DrawImages(random, 1500, 2));
  const bool corners = random.OneIn(2);
  const TShape like = {1, random.Int(0, 2), random.Int(1, 9), random.Int(1, 9)};
  std::vector<WindowAxis> axes;
  for (const int axis : {2, 3}) {
    axes.push_back(ResizeAxis(corners ? "align_corners" : "half_pixel_or_zero", "linear",
                              x.shape[axis], like[axis], {like[axis], x.shape[axis]}));
  }
  const Windows windows(axes);
  const Tensor dy = random.Normal(windows.OutputShape(x.shape));
  Attributes attributes = {{"height", Text(like[2])}, {"width", Text(like[3])}};
  const bool takes_like = random.OneIn(2);
  if (takes_like) attributes = {{"mode", "like"}};
  if (!corners) attributes["align_corners"] = "False";
  Call forward = {
      "_contrib_BilinearResize2D", attributes, DNNLResamplingForward, {x}, {windows.Sums(x)}};
  Call backward = {"_backward_contrib_BilinearResize2D",
                   attributes,
                   DNNLResamplingBackward,
                   {dy, x},
                   {windows.Gradient(dy, x.shape)}};
  if (takes_like) {
    forward.inputs.push_back(random.Normal(like));
    backward.inputs.push_back(forward.inputs[1]);
    backward.outputs.push_back(Exactly({like, 0.0}));
  }
  backward.infers_outputs = random.OneIn(2);
  if (!backward.infers_outputs) backward.inputs.resize(1);
  return {forward, backward};
}

SUITE_ON_EACH_ISA(Resampling);

TEST_P(Resampling, Nearest) {
  const auto generate = [](Random& r) { return ResizeCase(r, false, DrawImages(r, 2000)); };
  CheckCases(63, generate, kFloatsAndBytes);
  CheckCases(12, generate, {kInt32, kInt64, kBool});
}
TEST_P(Resampling, Filters) { CheckCases(42, FilterCase); }
TEST_P(Resampling, Linear) {
  ExpectReached(CheckCases(63, [](Random& r) { return ResizeCase(r, true, DrawImages(r, 3000)); }));
}
TEST_P(Resampling, SeveralSectionsOfATable) {
  CheckCases(4, [](Random& r) { return ResizeCase(r, r.OneIn(2), {1, 2, 9000}); });
}
// Whole factors repeat their windows, and wide plain rows are resized along their length.
TEST_P(Resampling, WideRows) {
  const auto generate = [](Random& r) {
    return ResizeCase(r, r.OneIn(2),
                      r.Pick<TShape>({{1, 20, 2, 64}, {1, 2, 3, 4, 40}, {1, 1, 150, 130}}));
  };
  CheckCases(14, generate);
}
// The gradient of plain rows that shrink on every axis is itself a resizing of rows.
TEST_P(Resampling, ShrinkingRows) {
  const auto generate = [](Random& r) {
    for (;;) {
      const TShape data = r.Pick<TShape>({{2, 2, 70}, {1, 3, 6, 53}, {1, 1, 3, 4, 50}});
      Case test_case = ResizeCase(r, r.OneIn(2), data);
      const TShape& sizes = test_case.forward.outputs[0].tensor.shape;
      if (std::equal(sizes.begin() + 2, sizes.end(), data.begin() + 2, std::less<>()))
        return test_case;
    }
  };
  CheckCases(24, generate, {kFloat32, kFloat16});
}
TEST_P(Resampling, UpSampling) { CheckCases(27, UpSamplingCase, kFloatsAndBytes); }
TEST_P(Resampling, Bilinear) { CheckCases(16, BilinearCase, {kFloat32, kFloat16}); }

Tensor Row(const Values& values) { return {{1, 1, 1, static_cast<dim_t>(values.size())}, values}; }

TEST_P(Resampling, AnswersOfMxnet) {
  const auto check = [](bool corners, const Values& y) {
    CheckAnswer("_contrib_BilinearResize2D",
                {{"width", Text(y.size())}, {"align_corners", Flag(corners)}}, Row({1, 2, 4, 8}),
                {{Row(y), 2}});
  };
  check(true, {1, 1.6, 2.4, 3.6, 5.6, 8});
  check(false, {7.0 / 6, 3, 22.0 / 3});
  check(false, {1});
}

// For these sizes, output 11 stands exactly on the edge between two inputs.
TEST_P(Resampling, Float32CoordinatesGivePytorchsNeighbours) {
  const auto pick = [](dim_t in, dim_t out, Attributes attributes, bool float32) {
    Values ramp(in);
    std::iota(ramp.begin(), ramp.end(), 0);
    attributes.insert({{"sizes", Text(TShape{1, out})}, {"float32_coordinates", Flag(float32)}});
    return ValuesOf(Invoke(MakeAttrs("Resize", attributes), {}, {ToArray(Row(ramp))})[0])[11];
  };
  const Attributes nearest = {{"coordinates", "asymmetric"}, {"rounding", "floor"}};
  EXPECT_EQ(pick(26, 22, nearest, true), 12);
  EXPECT_EQ(pick(26, 22, nearest, false), 13);
  EXPECT_EQ(pick(14, 23, {{"rounding", "round_prefer_ceil"}}, true), 6);
  EXPECT_EQ(pick(14, 23, {{"rounding", "round_prefer_ceil"}}, false), 7);
}

TEST_P(Resampling, ANeighbourOfNoWeightIsNotRead) {
  CheckAnswer("Resize", {{"mode", "linear"}, {"sizes", "(1,5)"}, {"coordinates", "align_corners"}},
              Row({1, INFINITY, 3}), {Exactly(Row({1, INFINITY, INFINITY, INFINITY, 3}))});
}

TEST_P(Resampling, ARegionMayRunBackwardAndLeaveTheInput) {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    CheckAnswer("Resize",
                {{"mode", mode},
                 {"sizes", "(1,5)"},
                 {"coordinates", "region"},
                 {"region", "(0,1.5,1,-0.5)"},
                 {"extrapolation_value", "7"}},
                Row({1, 2, 4}), {Exactly(Row({7, 4, 2, 1, 7}))});
  }
}

TEST(ResamplingShapes, ModesOfMxnet) {
  const std::map<std::string, TShape> expected = {
      {"size", {1, 1, 9, 17}},      {"odd_scale", {1, 1, 9, 16}},  {"to_even_down", {1, 1, 6, 6}},
      {"to_even_up", {1, 1, 6, 8}}, {"to_odd_down", {1, 1, 5, 7}}, {"to_odd_up", {1, 1, 7, 7}}};
  for (const auto& [mode, shape] : expected) {
    const NodeAttrs attrs =
        MakeAttrs("_contrib_BilinearResize2D",
                  {{"mode", mode}, {"scale_height", "1.5"}, {"scale_width", "2.5"}});
    EXPECT_EQ(Invoke(attrs, {}, {ToArray({{1, 1, 6, 7}, 0.0})})[0].shape(), shape) << mode;
  }
}

TEST(ResamplingErrors, NameTheCause) {
  const NDArray x = ToArray({{1, 2, 4, 4}, 1.0});
  const auto run = [&](const char* op, const Attributes& attributes, const Arrays& inputs) {
    Invoke(MakeAttrs(op, attributes), {}, inputs);
  };
  EXPECT_ERROR(run("Resize", {}, {x}), "Resize", "sizes or scales");
  EXPECT_ERROR(run("Resize", {{"sizes", "(3,)"}}, {x}), "sizes", "(1,2,4,4)");
  EXPECT_ERROR(run("Resize", {{"sizes", "(3,0)"}}, {x}), "output size", "comes to 0");
  EXPECT_ERROR(run("Resize", {{"sizes", "(3,3)"}, {"coordinates", "region"}}, {x}), "two entries");
  EXPECT_ERROR(run("Resize", {{"scales", "(1,-2)"}}, {x}), "scales", "-2");
  EXPECT_ERROR(run("Resize", {{"scales", "(1,1e15)"}}, {x}), "output size", "4e+15");
  EXPECT_ERROR(run("Resize", {{"sizes", "(3,3)"}, {"mode", "linear"}},
                   {ToArray({{1, 2, 4, 4}, 1.0}, kUint8)}),
               "uint8", "float32");
  EXPECT_ERROR(run("UpSampling", {{"scale", "2"}, {"sample_type", "bilinear"}}, {x}), "nearest",
               "Deconvolution");
  EXPECT_ERROR(run("UpSampling", {{"scale", "2"}, {"sample_type", "nearest"}, {"num_args", "2"}},
                   {x, ToArray({{1, 2, 3, 4}, 1.0})}),
               "(1,2,3,4)", "divide");
  EXPECT_ERROR(run("_contrib_BilinearResize2D", {{"mode", "odd_scale"}}, {x}), "scale_height");
}

}  // namespace
}  // namespace dnnl_ops::test
