#include "dnnl_ops/ops/pooling.h"

#include <algorithm>
#include <cfloat>

#include "harness/throws.h"
#include "windows.h"

namespace dnnl_ops::test {
namespace {

// A pooling without its type.
struct Geometry {
  bool adaptive;
  Attributes attributes;
  TShape data;
  std::vector<WindowAxis> axes;
  // The taps of each window that fall on data or padding.
  std::vector<Values> padded_counts;
};

void AddSlidingAxis(Geometry& geometry, dim_t input, dim_t outputs, dim_t kernel, dim_t stride,
                    dim_t dilate, dim_t before, dim_t after) {
  WindowAxis& axis = geometry.axes.emplace_back(WindowAxis{input, {}, {}, kernel});
  Values& counts = geometry.padded_counts.emplace_back(outputs);
  for (dim_t i = 0; i < outputs; ++i) {
    axis.taps.emplace_back();
    for (dim_t tap = 0; tap < kernel; ++tap) {
      const dim_t place = i * stride - before + tap * dilate;
      if (place >= 0 && place < input) axis.taps.back().push_back({place, 1, tap});
      if (place < input + after) ++counts[i];
    }
  }
}

Geometry Sliding(Random& random, const TShape& data) {
  Geometry geometry = {false, {}, data, {}, {}};
  const std::string rule =
      random.Pick({"valid", "valid", "full", "ceil", "ceil", "same", "same_upper", "same_lower"});
  const bool same = rule.substr(0, 4) == "same";
  const bool uneven = random.OneIn(3);
  const bool wild = random.OneIn(4);
  TShape kernel, stride, dilate, pad, pad_end;
  for (int axis = 2; axis < data.ndim(); ++axis) {
    const dim_t size = data[axis];
    dim_t k = random.Int(1, data.ndim() < 5 && random.OneIn(4) ? 7 : 3);
    const dim_t s = random.Int(1, wild ? 4 : 2);
    const dim_t d = wild ? random.Int(1, 4) : 1;
    dim_t before = same ? 0 : random.Int(0, wild ? k + 1 : k / 2);
    dim_t after = uneven && !same ? random.Int(0, k) : before;
    while (!same && (k - 1) * d >= size + before + after) --k;
    const dim_t reach = (k - 1) * d + 1;
    dim_t outputs = 1;
    if (same) {
      while (outputs * s < size) ++outputs;
      while (rule != "same" && (outputs - 1) * s + reach > size + before + after) {
        ++(before < after || (before == after && rule == "same_lower") ? before : after);
      }
    } else {
      const dim_t padded = size + before + after;
      while ((rule == "valid" ? outputs * s : (outputs - 1) * s + 1) + reach <= padded) ++outputs;
      if (rule == "ceil" && (outputs - 1) * s - before >= size) --outputs;
    }
    AddSlidingAxis(geometry, size, outputs, k, s, d, before, after);
    kernel.push_back(k), stride.push_back(s), dilate.push_back(d);
    pad.push_back(before), pad_end.push_back(after);
  }
  geometry.attributes = {{"kernel", Text(kernel)},
                         {"stride", Text(stride)},
                         {rule.size() > 5 ? "auto_pad" : "pooling_convention", rule}};
  if (wild) geometry.attributes["dilate"] = Text(dilate);
  if (!same) geometry.attributes["pad"] = Text(pad);
  if (!same && uneven) geometry.attributes["pad_end"] = Text(pad_end);
  return geometry;
}

// Windows of 24 taps or more along the last axis, which is at least that long.
Geometry Long(Random& random, const TShape& data) {
  Geometry geometry = {false, {}, data, {}, {}};
  TShape kernel, stride, pad, pad_end;
  for (int axis = 2; axis < data.ndim(); ++axis) {
    const dim_t size = data[axis];
    const dim_t k = axis + 1 == data.ndim() ? random.Int(24, std::min<dim_t>(size, 140))
                                            : random.Int(1, std::min<dim_t>(size, 3));
    const dim_t s = random.Pick({1, 1, 1, 2, 3});
    const dim_t before = random.Int(0, k - 1);
    const dim_t after = random.Int(0, k - 1);
    AddSlidingAxis(geometry, size, (size + before + after - k) / s + 1, k, s, 1, before, after);
    kernel.push_back(k), stride.push_back(s), pad.push_back(before), pad_end.push_back(after);
  }
  geometry.attributes = {{"kernel", Text(kernel)},
                         {"stride", Text(stride)},
                         {"pad", Text(pad)},
                         {"pad_end", Text(pad_end)}};
  return geometry;
}

Geometry Global(Random& random, const TShape& data) {
  Geometry geometry = {false, {{"global_pool", "True"}}, data, {}, {}};
  if (random.OneIn(2)) geometry.attributes.insert({{"kernel", "(7,7)"}, {"pad", "(1,1)"}});
  for (int axis = 2; axis < data.ndim(); ++axis) {
    AddSlidingAxis(geometry, data[axis], 1, data[axis], 1, 1, 0, 0);
  }
  return geometry;
}

Geometry Adaptive(Random& random, const TShape& data) {
  Geometry geometry = {true, {}, data, {}, {}};
  TShape sizes;
  for (int i = 2; i < data.ndim(); ++i) {
    const dim_t outputs = random.Int(1, random.OneIn(2) ? 3 : data[i] + 2);
    WindowAxis& axis = geometry.axes.emplace_back(WindowAxis{data[i]});
    axis.taps.resize(outputs);
    for (dim_t output = 0; output < outputs; ++output) {
      // The inputs whose cell overlaps the output's.
      for (dim_t place = output * data[i] / outputs; place * outputs < (output + 1) * data[i];) {
        axis.taps[output].push_back({place++});
      }
    }
    sizes.push_back(outputs);
  }
  const bool square = std::count(sizes.begin(), sizes.end(), sizes[0]) == sizes.ndim();
  if (!square || sizes[0] > 1)
    geometry.attributes["output_size"] = square ? Text(sizes[0]) : Text(sizes);
  return geometry;
}

Case Assemble(const Geometry& geometry, const Tensor& x, const std::vector<Expected>& outputs) {
  return {{geometry.adaptive ? "AdaptivePooling" : "Pooling",
           geometry.attributes,
           geometry.adaptive ? DNNLAdaptivePoolingForward : DNNLPoolingForward,
           {x},
           outputs}};
}

void AddBackward(Case& test_case, int dtype, const Tensor& dy, const Expected& dx) {
  const Call& forward = test_case.forward;
  const bool adaptive = forward.op != "Pooling";
  Call backward = {"_backward_" + forward.op,
                   forward.attributes,
                   adaptive ? DNNLAdaptivePoolingBackward : DNNLPoolingBackward,
                   {dy, forward.inputs[0]},
                   {dx}};
  if (!adaptive) backward.inputs.push_back(RoundTo(dtype, forward.outputs[0].tensor));
  if (forward.outputs.size() > 1) backward.inputs.push_back(forward.outputs[1].tensor);
  test_case.backward = backward;
}

double Lowest(int dtype) {
  const std::map<int, double> lowest = {
      {kFloat64, -DBL_MAX}, {kFloat32, -FLT_MAX}, {kBfloat16, -0x1p128 + 0x1p120},
      {kFloat16, -65504},   {kFloat8E4M3, -448},  {kFloat8E5M2, -57344},
      {kInt8, -128},        {kUint8, 0}};
  return lowest.at(dtype);
}

dim_t ColumnMajor(dim_t place, const TShape& data) {
  dim_t result = 0;
  for (int axis = data.ndim() - 1; axis >= 2; place /= data[axis--]) {
    result = result * data[axis] + place % data[axis];
  }
  return result;
}

Case MaxCase(Random& random, Geometry geometry) {
  const Windows windows(geometry.axes);
  const TShape& data = geometry.data;
  std::string numbering = random.Pick({"none", "none", "none", "plane", "plane", "window", "window",
                                       "array", "array_column_major"});
  dim_t kernel_taps = 1;
  for (const WindowAxis& axis : geometry.axes) kernel_taps *= axis.kernel;
  if (numbering == "window" && (geometry.attributes.count("stride") == 0 || kernel_taps > 255)) {
    numbering = "plane";
  }
  geometry.attributes.insert({{"pool_type", "max"}, {"indices", numbering}});

  Tensor x = random.Normal(data);
  const bool smooth = random.dtype() == kFloat64 && random.OneIn(2);
  if (smooth) {  // No two values are within a finite difference of each other.
    for (dim_t i = 0; i < x.size(); ++i) x[i] = static_cast<double>(i * 61'803 % 1'000'003) - 5e5;
    for (double& value : x.values) value /= 1e4;
  } else if (random.OneIn(3)) {
    for (double& value : x.values) value = std::round(value);
  }
  if (!smooth && IsFloating(random.dtype())) {
    for (int left = random.Pick({0, 1, 100}); left > 0; --left) random.Poison(&x);
  }

  Tensor y(windows.OutputShape(data), Lowest(random.dtype()));
  Tensor indices(y.shape, numbering == "window" ? 255 : -1);
  indices.dtype = numbering == "window" ? kUint8 : kInt64;
  std::vector<dim_t> winners(y.size(), -1);
  windows.ForEach(data, [&](dim_t at, dim_t start, const std::vector<Tap>& taps, double) {
    for (const Tap& tap : taps) {
      const double value = x[start + tap.place];
      if (winners[at] >= 0 && !std::isnan(value) && !(value > y[at])) continue;
      y[at] = value;
      winners[at] = start + tap.place;
      indices[at] =
          static_cast<double>(numbering == "window"  ? tap.number
                              : numbering == "plane" ? tap.place
                              : numbering == "array" ? winners[at]
                                                     : start + ColumnMajor(tap.place, data));
    }
  });
  Case test_case = Assemble(geometry, x, {Exactly(y)});
  if (numbering != "none") test_case.forward.outputs.push_back(Exactly(indices));
  if (!HasGradient(random.dtype())) return test_case;
  const Tensor dy = random.Normal(y.shape);
  const auto wins = [&](dim_t at, dim_t input) { return winners[at] == input ? 1.0 : 0.0; };
  AddBackward(test_case, random.dtype(), dy, windows.Gradient(dy, data, wins));
  test_case.differentiable = smooth;
  return test_case;
}

Case SumCase(Random& random, Geometry geometry) {
  const bool sums = !geometry.adaptive && random.OneIn(5);
  const bool overrides = !geometry.adaptive && !sums && random.OneIn(5);
  const bool counts_pad = !geometry.adaptive && random.OneIn(2);
  geometry.attributes["pool_type"] = sums ? "sum" : "avg";
  if (!geometry.adaptive && (!counts_pad || random.OneIn(2))) {
    geometry.attributes["count_include_pad"] = Flag(counts_pad);
  }
  for (size_t i = 0; i < geometry.axes.size() && !sums && !overrides; ++i) {
    WindowAxis& axis = geometry.axes[i];
    for (size_t output = 0; output < axis.taps.size(); ++output) {
      const auto inside = static_cast<double>(axis.taps[output].size());
      axis.divisors.push_back(
          std::max(1.0, counts_pad ? geometry.padded_counts[i][output] : inside));
    }
  }
  Windows windows(geometry.axes);
  if (overrides) {
    const int divisor = random.Pick({1, 2, 6, -3});
    geometry.attributes["divisor_override"] = Text(divisor);
    windows.divisors.assign(windows.divisors.size(), divisor);
  }

  Tensor x = random.Normal(geometry.data);
  const bool poisoned = IsFloating(random.dtype()) && random.OneIn(5);
  if (poisoned) random.Poison(&x);
  Expected y = windows.Sums(x);
  if (!IsFloating(random.dtype())) {
    const double lowest = Lowest(random.dtype());
    for (double& value : y.tensor.values) {
      value = std::clamp(std::nearbyint(value), lowest, lowest + 255);
    }
  }
  Case test_case = Assemble(geometry, x, {y});
  if (!HasGradient(random.dtype()) || poisoned) return test_case;
  const Tensor dy = random.Normal(y.tensor.shape);
  AddBackward(test_case, random.dtype(), dy, windows.Gradient(dy, x.shape));
  return test_case;
}

Case LpCase(Random& random, Geometry geometry) {
  const bool absolute = random.OneIn(2);
  const double p = absolute ? random.Pick({1.0, 1.5, 2.0, 3.0, 4.0}) : random.Pick({1.0, 2.0, 3.0});
  geometry.attributes.insert(
      {{"pool_type", "lp"}, {"p_value", Text(p)}, {"absolute", Flag(absolute)}});
  const Windows windows(geometry.axes);
  Tensor x = random.Normal(geometry.data);
  // A cube root magnifies without bound the error of a sum that cancels.
  if (p == 3 && !absolute) {
    for (double& value : x.values) value = -std::abs(value);
  }
  Tensor powers = x;
  for (double& value : powers.values) value = std::pow(absolute ? std::abs(value) : value, p);
  Expected y = windows.Sums(powers);
  for (double& value : y.tensor.values)
    value = std::copysign(std::pow(std::abs(value), 1 / p), value);
  Case test_case = Assemble(geometry, x, {y});
  const Tensor dy = random.Normal(y.tensor.shape);
  const Tensor saved = RoundTo(random.dtype(), y.tensor);
  const auto slope = [&](dim_t at, dim_t input) {
    if (!absolute) return std::pow(x[input] / saved[at], p - 1);
    return std::copysign(std::pow(std::abs(x[input]) / saved[at], p - 1), x[input]);
  };
  AddBackward(test_case, random.dtype(), dy, windows.Gradient(dy, x.shape, slope));
  return test_case;
}

// The same case with the attribute `layout`.
void MoveChannelsLast(Case& test_case) {
  const int rank = test_case.forward.inputs[0].shape.ndim();
  TShape order = {0};
  for (int axis = 2; axis <= rank; ++axis) order.push_back(axis < rank ? axis : 1);
  const auto move = [&](Tensor& tensor) {
    Values moved;
    const TShape shape = Permute(tensor.shape, order);
    for (const dim_t at : Offsets(shape, Permute(PlainStrides(tensor.shape), order))) {
      moved.push_back(tensor[at]);
    }
    tensor.shape = shape;
    tensor.values = moved;
  };
  for (Call* call : {&test_case.forward, test_case.backward ? &*test_case.backward : nullptr}) {
    if (call == nullptr) continue;
    call->attributes["layout"] = rank == 3 ? "NWC" : rank == 4 ? "NHWC" : "NDHWC";
    for (Tensor& input : call->inputs) move(input);
    for (Expected& output : call->outputs) move(output.tensor);
  }
}

using Shaper = Geometry (*)(Random&, const TShape&);
using Maker = Case (*)(Random&, Geometry);

Coverage Check(int count, Shaper shaper, Maker maker, const Types& types,
               const std::vector<TShape>& shapes = {}) {
  const auto generate = [&](Random& random) {
    const TShape data = shapes.empty() ? DrawImages(random, random.Pick({1500, 1500, 8000}))
                                       : shapes[random.Bits() % shapes.size()];
    Case test_case = maker(random, shaper(random, data));
    if (shaper != Adaptive && random.OneIn(3)) MoveChannelsLast(test_case);
    return test_case;
  };
  return CheckCases(count, generate, types);
}

SUITE_ON_EACH_ISA(Pooling);

TEST_P(Pooling, Max) {
  ExpectReached(Check(150, Sliding, MaxCase, kFloatsAndBytes), {"window_plane"});
}
TEST_P(Pooling, AverageAndSum) { Check(130, Sliding, SumCase, kFloatsAndBytes); }
TEST_P(Pooling, Lp) { Check(35, Sliding, LpCase, kComputeTypes); }
TEST_P(Pooling, Global) {
  Check(27, Global, MaxCase, kFloatsAndBytes);
  Check(27, Global, SumCase, kFloatsAndBytes);
}
TEST_P(Pooling, Adaptive) {
  Check(36, Adaptive, MaxCase, kFloatsAndBytes);
  Check(36, Adaptive, SumCase, kFloatsAndBytes);
}

// Several tiles, several sections of a table, long sums, and channels that threads share.
TEST_P(Pooling, LargeInOneWay) {
  const std::vector<TShape> shapes = {{1, 1, 20'000},  {1, 9, 4500},     {1, 2, 4200, 3},
                                      {1, 33, 37, 36}, {1, 2, 190, 180}, {1, 1100, 5, 6}};
  for (const Shaper shaper : {Sliding, Global}) {
    for (const Maker maker : {MaxCase, SumCase}) Check(4, shaper, maker, kFloatsAndBytes, shapes);
  }
}

// The edge pixels of successive rows are then a vector apart, as the vectors of a wide pixel are.
TEST_P(Pooling, RowsOfOneVector) {
  const auto same_size = [](Random&, const TShape& data) {
    Geometry geometry = {
        false, {{"kernel", "(3,3)"}, {"stride", "(1,1)"}, {"pad", "(1,1)"}}, data, {}, {}};
    for (const int axis : {2, 3}) AddSlidingAxis(geometry, data[axis], data[axis], 3, 1, 1, 1, 1);
    return geometry;
  };
  Check(30, same_size, MaxCase, {kFloat32}, {{1, 1, 12, 8}});
}

// The windows that networks use go in bands of lines, which edges and tiles cut short.
TEST_P(Pooling, CommonWindows) {
  const auto common = [](Random& random, const TShape& data) {
    const auto [k, s] =
        random.Pick<std::pair<dim_t, dim_t>>({{2, 2}, {3, 1}, {3, 2}, {5, 1}, {3, 3}});
    const dim_t before = random.Int(0, k - 1);
    const dim_t after = random.Int(0, k - 1);
    Geometry geometry = {false, {}, data, {}, {}};
    TShape kernel, stride, pad, pad_end;
    for (int axis = 2; axis < data.ndim(); ++axis) {
      const dim_t size = data[axis];
      AddSlidingAxis(geometry, size, (size + before + after - k) / s + 1, k, s, 1, before, after);
      kernel.push_back(k), stride.push_back(s), pad.push_back(before), pad_end.push_back(after);
    }
    geometry.attributes = {{"kernel", Text(kernel)},
                           {"stride", Text(stride)},
                           {"pad", Text(pad)},
                           {"pad_end", Text(pad_end)}};
    return geometry;
  };
  const std::vector<TShape> shapes = {{3, 3, 11, 6}, {2, 16, 9, 7},    {1, 21, 14, 5},
                                      {1, 40, 5, 6}, {1, 17, 5, 5, 6}, {1, 16, 45, 40}};
  for (const Maker maker : {MaxCase, SumCase}) {
    ExpectReached(Check(30, common, maker, {kFloat32, kBfloat16}, shapes), {"window_band"});
  }
}

// Only the ends of such rows have their windows listed.
TEST_P(Pooling, ShortWindowsOnLongRows) {
  const std::vector<TShape> shapes = {{3, 2, 150}, {2, 7, 97}, {1, 18, 200}, {2, 3, 3, 80}};
  for (const Maker maker : {MaxCase, SumCase}) Check(20, Sliding, maker, {kFloat32, kInt8}, shapes);
}

TEST_P(Pooling, GlobalOverWidePixels) {
  for (const Maker maker : {MaxCase, SumCase}) {
    Check(8, Global, maker, {kFloat32}, {{2, 150, 3, 4}, {1, 2100, 2, 3}, {3, 272, 9, 9}});
  }
}

TEST_P(Pooling, LongWindows) {
  const std::vector<TShape> shapes = {{1, 1, 4200}, {2, 3, 300},    {1, 17, 110},
                                      {1, 70, 60},  {1, 2, 4, 150}, {1, 5, 2, 3, 70}};
  for (const Maker maker : {MaxCase, SumCase}) Check(14, Long, maker, kFloatsAndBytes, shapes);
}

// Sums of bytes change kernels at 256 taps, and narrow pixels are taken several at a time.
TEST_P(Pooling, BytesThatFillRegisters) {
  const std::vector<TShape> shapes = {
      {1, 70, 16, 16}, {1, 64, 17, 18}, {2, 96, 3, 40}, {1, 300, 5, 9}};
  for (const Shaper shaper : {Sliding, Global}) {
    for (const Maker maker : {MaxCase, SumCase}) Check(8, shaper, maker, {kInt8, kUint8}, shapes);
  }
  for (const dim_t taps : {256, 257}) {
    const Attributes average = {{"pool_type", "avg"}, {"global_pool", "True"}, {"layout", "NWC"}};
    for (const auto& [dtype, extreme] :
         {std::pair{kInt8, -128.0}, {kInt8, 127.0}, {kUint8, 255.0}}) {
      const NDArray x = ToArray({{1, taps, 64}, extreme}, dtype);
      EXPECT_EQ(ValuesOf(Invoke(MakeAttrs("Pooling", average), {}, {x})[0]), Values(64, extreme));
    }
  }
}

Tensor Row(const Values& values, int dtype = kCaseType) {
  Tensor row({1, 1, static_cast<dim_t>(values.size())}, values);
  row.dtype = dtype;
  return row;
}
Tensor Square(const Values& values, int dtype = kCaseType) {
  Tensor square = Row(values, dtype);
  const auto side = static_cast<dim_t>(std::sqrt(values.size()));
  square.shape = {1, 1, side, side};
  return square;
}

TEST_P(Pooling, OverhangIsNotPadding) {
  CheckAnswer("Pooling",
              {{"pool_type", "avg"},
               {"kernel", "(2,2)"},
               {"stride", "(2,2)"},
               {"pooling_convention", "ceil"}},
              Square({0, 1, 2, 3, 4, 5, 6, 7, 8}), {Exactly(Square({2, 3.5, 6.5, 8}))});
  CheckAnswer("Pooling",
              {{"pool_type", "avg"},
               {"kernel", "3"},
               {"stride", "2"},
               {"pad", "1"},
               {"pooling_convention", "ceil"}},
              Row(Values(6, 1)), {{Row({2.0 / 3, 1, 1, 0.5}), 3}});
}

// From MXNet 1.9.1 and PyTorch.
TEST_P(Pooling, OnlyFullKeepsAWindowPastTheInput) {
  Attributes attributes = {
      {"kernel", "2"}, {"stride", "2"}, {"pad", "1"}, {"pooling_convention", "ceil"}};
  const Tensor x = Row({1, 2, 3, 4, 5});
  CheckAnswer("Pooling", attributes, x, {Exactly(Row({1, 3, 5}))});
  attributes["pooling_convention"] = "full";
  CheckAnswer("Pooling", attributes, x, {Exactly(Row({1, 3, 5, -FLT_MAX}))});
  attributes["pool_type"] = "avg";
  CheckAnswer("Pooling", attributes, x, {Exactly(Row({0.5, 2.5, 4.5, 0}))});
}

TEST_P(Pooling, AdaptiveWindowsOverlap) {
  CheckAnswer("AdaptivePooling", {{"output_size", "6"}}, Row({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}),
              {Exactly(Row({0.5, 2, 3.5, 5.5, 7, 8.5}))});
  const Tensor dx = Square({1, 2, 1, 2, 4, 2, 1, 2, 1});
  CheckCall({"_backward_contrib_AdaptiveAvgPooling2D",
             {{"output_size", "2"}},
             DNNLAdaptivePoolingBackward,
             {Square(Values(4, 4))},
             {Exactly(dx)},
             false});
}

TEST_P(Pooling, MaxIgnoresPadding) {
  for (const double value : {-1.0, -HUGE_VAL}) {
    const Tensor x = Square(Values(4, value));
    Attributes attributes = {{"kernel", "(2,2)"}, {"stride", "(2,2)"}, {"pad", "(1,1)"}};
    CheckAnswer("Pooling", attributes, x, {Exactly(x)});
    attributes["indices"] = "plane";
    CheckAnswer("Pooling", attributes, x, {Exactly(x), Exactly(Square({0, 1, 2, 3}, kInt64))});
  }
}

TEST_P(Pooling, NanWinsAnywhere) {
  for (int place = 0; place < 4; ++place) {
    Tensor x = Square({1, 4, 5, 6});
    x[place] = NAN;
    CheckAnswer("Pooling", {{"kernel", "(2,2)"}}, x, {Exactly(Square({NAN}))});
  }
  CheckAnswer("Pooling", {{"kernel", "3"}, {"indices", "plane"}}, Row({NAN, NAN, 7, 7, 7}),
              {Exactly(Row({NAN, NAN, 7})), Exactly(Row({1, 1, 2}, kInt64))});
}

// A running sum would fail this.
TEST_P(Pooling, AnOutlierStaysInItsLongWindows) {
  constexpr int kTaps = 101;
  constexpr int kPlace = 150;
  for (const double outlier : {0x1p100, HUGE_VAL, double{NAN}}) {
    Tensor x = Row(Values(400, 1));
    x[kPlace] = outlier;
    Tensor y = Row(Values(400 - kTaps + 1, kTaps));
    std::fill_n(y.values.begin() + kPlace - kTaps + 1, kTaps, outlier);
    CheckAnswer("Pooling", {{"pool_type", "sum"}, {"kernel", Text(kTaps)}}, x, {Exactly(y)});
  }
}

TEST_P(Pooling, ByteAveragesRoundTiesToEven) {
  CheckAnswer("Pooling", {{"pool_type", "avg"}, {"kernel", "2"}}, Row({1, 2, 3, -4, -1, -2}),
              {Exactly(Row({2, 2, 0, -2, -2}))}, kInt8);
  // 254.5 and a hair, which float32 would take for a tie.
  Tensor x({1, 1, 200'001}, 255.0);
  std::fill_n(x.values.begin(), 100'000, 254);
  const NodeAttrs average = MakeAttrs("Pooling", {{"pool_type", "avg"}, {"global_pool", "True"}});
  EXPECT_EQ(ValuesOf(Invoke(average, {}, {ToArray(x, kUint8)})[0]), Values{255});
}

// Arrays this large are prefetched, and their results stored past the caches.
TEST(PoolingPastTheCaches, AgreesWithSingleImages) {
  Random random(1);
  const TShape one = {1, 80, 64, 64};
  const NDArray image = ToArray(random.Normal(one), Layout::ChannelsLast(one));
  const NodeAttrs attrs = MakeAttrs("Pooling", {{"kernel", "(3,3)"}, {"pad", "(1,1)"}});
  const Values expected = ValuesOf(Invoke(attrs, {}, {image})[0]);
  const TShape many = {24, 80, 64, 64};
  for (const Layout& layout : {Layout::ChannelsLast(many), Layout::Plain(many)}) {
    const NDArray x = NDArray(many).Reorder(layout);
    for (dim_t i = 0; i < many[0]; ++i)
      Invoke(MakeAttrs("_copy"), {}, {image}, {kWriteTo}, {x.Slice(i, i + 1)});
    EXPECT_EQ(BitMismatch(ValuesOf(Invoke(attrs, {}, {x})[0].Slice(23, 24)), expected), "");
  }
}

TEST(PoolingErrors, NameTheCause) {
  const NDArray x = ToArray({{1, 2, 4, 4}, 1.0});
  const auto pool = [&](Attributes attributes) {
    attributes.emplace("kernel", "(2,2)");
    Invoke(MakeAttrs("Pooling", attributes), {}, {x});
  };
  EXPECT_ERROR(pool({{"kernel", "()"}}), "Pooling", "kernel", "global_pool");
  EXPECT_ERROR(pool({{"kernel", "(5,2)"}}), "(5,2)", "does not fit", "(1,2,4,4)");
  EXPECT_ERROR(pool({{"kernel", "2"}}), "rank 3");
  EXPECT_ERROR(pool({{"stride", "(0,1)"}}), "stride", "(0,1)");
  EXPECT_ERROR(pool({{"pad_end", "(1,)"}}), "pad_end", "as long as");
  EXPECT_ERROR(pool({{"pad", "(1,9999999999)"}}), "pad", "2147483647");
  EXPECT_ERROR(pool({{"pad", "(1,1)"}, {"auto_pad", "same_upper"}}), "pad", "auto_pad");
  EXPECT_ERROR(pool({{"layout", "NWC"}}), "layout", "rank 3");
  EXPECT_ERROR(pool({{"pool_type", "lp"}}), "p_value");
  EXPECT_ERROR(pool({{"pool_type", "lp"}, {"p_value", "4"}}), "p_value", "absolute");
  EXPECT_ERROR(pool({{"pool_type", "avg"}, {"divisor_override", "0"}}), "divisor_override");
  EXPECT_ERROR(pool({{"pool_type", "avg"}, {"indices", "plane"}}), "max", "indices");
  EXPECT_ERROR(pool({{"kernel", "(16,16)"}, {"indices", "window"}}), "255");
  const NodeAttrs global = MakeAttrs("Pooling", {{"global_pool", "True"}});
  EXPECT_ERROR(Invoke(global, {}, {NDArray(TShape{1, 2, 0})}), "spatial sizes", "(1,2,0)");
  EXPECT_ERROR(Invoke(global, {}, {ToArray({{1, 2, 3}, 1.0}, kInt32)}), "int32", "uint8");
  EXPECT_ERROR(Invoke(MakeAttrs("AdaptivePooling", {{"output_size", "(1,2,3)"}}), {}, {x}),
               "output_size", "(1,2,4,4)");
  EXPECT_ERROR(Invoke(MakeAttrs("_backward_AdaptivePooling"), {}, {x}), "data_grad", "pass data");
}

TEST(PoolingErrors, AnIndexOutsideThePlaneLeavesTheGradientAlone) {
  const NodeAttrs attrs = MakeAttrs("Pooling", {{"kernel", "2"}, {"indices", "plane"}});
  const NDArray x = ToArray(Row({1, 2, 3}));
  const NDArray y = ToArray(Row({2, 3}));
  const NDArray dx = ToArray(Row({7, 7, 7}));
  for (const double stray : {3.0, -2.0, 0x1p32}) {
    const NDArray indices = ToArray(Row({1, stray}), kInt64);
    EXPECT_ERROR(DNNLPoolingBackward(attrs, {}, {y, x, y, indices}, {kWriteTo}, {dx}), "indices",
                 Text(stray), "3 elements");
  }
  EXPECT_EQ(ValuesOf(dx), Values(3, 7));
}

}  // namespace
}  // namespace dnnl_ops::test
