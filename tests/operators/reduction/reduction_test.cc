#include "dnnl_ops/ops/reduction.h"

#include <algorithm>
#include <cmath>

#include "harness/harness.h"
#include "harness/rows.h"
#include "harness/throws.h"

namespace dnnl_ops::test {
namespace {

// "norm1" stands for norm with ord 1.
double Reduce(const std::string& op, const Values& terms) {
  double largest = -INFINITY;
  double smallest = INFINITY;
  for (const double x : terms) {
    if (std::isnan(x)) return x;
    largest = std::max(largest, x);
    smallest = std::min(smallest, x);
  }
  if (op == "max" || (op == "logsumexp" && std::isinf(largest))) return largest;
  if (op == "min") return smallest;
  const auto sum = [&](const auto& term) {
    long double total = 0;
    for (const double x : terms) total += term(x);
    return static_cast<double>(total);
  };
  if (op == "sum") return sum([](double x) { return x; });
  if (op == "mean") return sum([](double x) { return x; }) / static_cast<double>(terms.size());
  if (op == "norm1") return sum([](double x) { return std::abs(x); });
  if (op == "norm") return std::sqrt(sum([](double x) { return x * x; }));
  if (op == "sum_of_squares") return sum([](double x) { return x * x; });
  if (op == "logsumexp") {
    return largest + std::log(sum([&](double x) { return std::exp(x - largest); }));
  }
  double product = 1;
  for (const double x : terms) product *= x;
  return product;
}

// The derivative of y by its term x.
double Slope(const std::string& op, Values terms, double x, double y) {
  if (op == "norm1") return x > 0 ? 1 : -1;
  if (op == "norm") return x / y;
  if (op == "sum_of_squares") return 2 * x;
  if (op == "logsumexp") return std::exp(x - y);
  if (op != "prod") return x == y ? 1 : 0;
  if (x != 0) return y / x;
  *std::find(terms.begin(), terms.end(), 0) = 1;
  return Reduce(op, terms);
}

struct Axes {
  TShape result;
  // For each element of the data, in plain order.
  std::vector<dim_t> result_of;
};

// Draws how the result is to be shaped.
Axes Apply(const TShape& shape, const std::vector<bool>& reduced, Random& random,
           Attributes* attributes) {
  const bool keepdims = random.OneIn(2);
  const bool allow_scalar = random.OneIn(3);
  if (keepdims) (*attributes)["keepdims"] = "True";
  if (allow_scalar) (*attributes)["allow_scalar"] = "True";
  TShape kept = shape;
  TShape result;
  for (int axis = 0; axis < shape.ndim(); ++axis) {
    if (reduced[axis]) kept[axis] = 1;
    if (keepdims || !reduced[axis]) result.push_back(kept[axis]);
  }
  if (result.ndim() == 0 && !keepdims && !allow_scalar) result = {1};
  TShape strides = PlainStrides(kept);
  for (int axis = 0; axis < shape.ndim(); ++axis) strides[axis] *= reduced[axis] ? 0 : 1;
  return {result, Offsets(shape, strides)};
}

Axes DrawAxes(const TShape& shape, Random& random, Attributes* attributes) {
  const bool exclude = random.OneIn(4);
  const bool alternate = shape.ndim() > 4 && random.OneIn(2);
  TShape named;
  std::vector<bool> reduced(shape.ndim(), exclude);
  for (const dim_t axis : random.Permutation(shape.ndim())) {
    if (alternate ? axis % 2 == 1 : random.OneIn(2)) continue;
    named.push_back(random.OneIn(2) ? axis : axis - shape.ndim());
    reduced[axis] = !exclude;
  }
  if (named.ndim() == 0) reduced.assign(shape.ndim(), true);
  if (named.ndim() > 0 || random.OneIn(2)) (*attributes)["axis"] = Text(named);
  if (exclude) (*attributes)["exclude"] = "True";
  return Apply(shape, reduced, random, attributes);
}

enum class Data { kUsual, kNonFinite, kEmpty };

Tensor DrawData(const std::string& op, Data data, Random& random) {
  TShape shape = random.Shape(static_cast<int>(random.Int(data == Data::kEmpty ? 1 : 0, 6)),
                              random.Pick({100, 3000, 50'000}));
  if (random.OneIn(10)) shape = {random.Int(1, 3), random.Int(16'400, 17'000), random.Int(1, 2)};
  if (data == Data::kEmpty) shape[static_cast<int>(random.Int(0, shape.ndim() - 1))] = 0;
  const bool far = op == "logsumexp" && random.OneIn(3);
  Tensor x = random.Normal(shape, 1, far ? random.Pick({200, -200}) : 0);
  // Totals must stay where both the reference and the type are exact, or at least finite.
  const bool integers = !IsFloating(random.dtype());
  for (double& value : x.values) {
    if (op == "max" || op == "min") break;
    if (integers) value = std::fmod(value, 100);
    if (op != "prod") continue;
    const double factor = integers ? 2 : RoundTo(random.dtype(), std::exp(value / 4));
    const bool counts = random.Int(1, x.size()) <= 20;
    value = (value < 0 ? -1 : 1) * (counts ? factor : 1);
  }
  if (op == "prod" && x.size() > 0) {
    for (dim_t zeros = random.Int(-2, 3); zeros > 0; --zeros) x[random.Int(0, x.size() - 1)] = 0;
  }
  if (data == Data::kNonFinite) random.Poison(&x);
  return x;
}

Case MakeCase(const std::string& op, Data data, Random& random) {
  Attributes attributes;
  if (op == "norm1") attributes["ord"] = "1";
  const std::string name = op == "norm1" ? "norm" : op;
  const Tensor x = DrawData(op, data, random);
  const Axes axes = DrawAxes(x.shape, random, &attributes);
  Tensor y(axes.result, 0.0);
  std::vector<Values> terms(y.size());
  for (dim_t at = 0; at < x.size(); ++at) terms[axes.result_of[at]].push_back(x[at]);
  for (dim_t i = 0; i < y.size(); ++i) y[i] = Reduce(op, terms[i]);

  const bool selects = op == "max" || op == "min";
  const dim_t count = std::max<dim_t>(x.size() / std::max<dim_t>(y.size(), 1), 1);
  const double magnitude = op == "sum" ? std::sqrt(count) : op == "mean" || op == "logsumexp";
  Call forward = {name, attributes, Unary<DNNLReduceForward>, {x}, {{y, count, magnitude}}};
  if (selects) forward.outputs[0] = Exactly(y);
  if (!IsFloating(random.dtype())) {
    for (double& value : y.values) value = std::trunc(value);
    forward.outputs[0] = Exactly(y);
    return {forward};
  }
  if (data == Data::kNonFinite) return {forward};

  const Tensor dy = random.Normal(y.shape);
  for (double& value : y.values) value = RoundTo(random.dtype(), value);
  const bool linear = op == "sum" || op == "mean";
  const Values none;
  Tensor dx = x;
  for (dim_t at = 0; at < x.size(); ++at) {
    const dim_t i = axes.result_of[at];
    if (linear) {
      dx[at] = dy[i] / (op == "mean" ? static_cast<double>(count) : 1);
    } else {
      dx[at] = dy[i] * Slope(op, x[at] == 0 ? terms[i] : none, x[at], y[i]);
    }
  }
  Call backward = {"_backward_" + name, attributes, DNNLReduceBackward, {dy, x, y}, {{dx, count}}};
  if (linear) backward.inputs.resize(random.Int(1, 2));
  backward.infers_outputs = backward.inputs.size() > 1;
  // Among many terms, a finite difference may change which is the extreme.
  return {forward, backward, data == Data::kUsual && (!selects || count < 100)};
}

const std::vector<std::string> kOperators = {"sum",   "mean", "prod",           "max",      "min",
                                             "norm1", "norm", "sum_of_squares", "logsumexp"};

Coverage Check(int count, Data data, const std::vector<std::string>& operators,
               const Types& types = kComputeTypes) {
  const auto last = static_cast<dim_t>(operators.size()) - 1;
  return CheckCases(
      count, [&](Random& random) { return MakeCase(operators[random.Int(0, last)], data, random); },
      types);
}

Case ArgCase(Random& random) {
  auto [shape, axis, spelling] = DrawRows(random);
  const bool flat = random.OneIn(5);
  const bool largest = random.OneIn(2);
  const bool last = random.OneIn(2);
  Attributes attributes = {{"select_last_index", Flag(last)}};
  if (!flat) attributes["axis"] = spelling;
  std::vector<bool> reduced(shape.ndim(), flat);
  reduced[axis] = true;
  Tensor y(Apply(shape, reduced, random, &attributes).result, 0.0);
  const Rows rows = flat ? Rows(shape, 0, shape.ndim()) : Rows(shape, axis);
  if (rows.length > 100 || random.dtype() == kBool || random.OneIn(2)) {
    attributes["out_dtype"] = TypeName(y.dtype = random.Pick({kInt64, kInt64, kInt32}));
  }

  Tensor x = random.Normal(shape);
  if (IsFloating(random.dtype())) {
    const bool ties = random.OneIn(2);
    for (double& value : x.values) value = ties ? std::round(value) : value;
    if (random.OneIn(3)) random.Poison(&x);
  }
  for (dim_t row = 0; row < rows.count; ++row) {
    dim_t best = last ? rows.length - 1 : 0;
    for (dim_t step = 0; step < rows.length; ++step) {
      const dim_t i = last ? rows.length - 1 - step : step;
      const double held = x[rows.At(row, best)];
      const double value = x[rows.At(row, i)];
      if (!std::isnan(held) && !(largest ? value <= held : value >= held)) best = i;
    }
    y[row] = static_cast<double>(best);
  }
  return {{largest ? "argmax" : "argmin",
           attributes,
           largest ? Unary<DNNLArgMaxForward> : Unary<DNNLArgMinForward>,
           {x},
           {Exactly(y)}}};
}

SUITE_ON_EACH_ISA(Reduction);

TEST_P(Reduction, AnyAxes) { ExpectReached(Check(250, Data::kUsual, kOperators)); }
TEST_P(Reduction, NonFiniteData) { Check(80, Data::kNonFinite, kOperators); }
TEST_P(Reduction, EmptyAxesGiveTheIdentity) { Check(80, Data::kEmpty, kOperators); }
TEST_P(Reduction, Integers) {
  Check(40, Data::kUsual, {"sum", "mean", "prod", "max", "min", "norm1", "norm", "sum_of_squares"},
        {kInt32, kInt64});
  Check(18, Data::kUsual, {"max", "min"}, {kInt8, kUint8, kBool});
}
TEST_P(Reduction, Positions) {
  ExpectReached(CheckCases(
      110, ArgCase,
      {kFloat32, kFloat64, kFloat16, kBfloat16, kFloat32, kInt8, kUint8, kInt32, kInt64, kBool}));
}

Values Result(const char* op, const Attributes& attributes, const Tensor& x, int dtype = kFloat32) {
  return ValuesOf(Invoke(MakeAttrs(op, attributes), {}, {ToArray(x, dtype)})[0]);
}

TEST_P(Reduction, KnownAnswers) {
  EXPECT_EQ(Result("sum", {}, {{4096}, 1.0}, kBfloat16), Values{4096});
  EXPECT_EQ(Result("mean", {}, {{2}, {-1, -2}}, kInt32), Values{-1});
  EXPECT_EQ(Result("sum", {}, {{2}, {INT32_MAX, 1}}, kInt32), Values{INT32_MIN});
  EXPECT_EQ(Result("sum", {{"out_dtype", "int64"}}, {{2}, {INT32_MAX, 1}}, kInt32), Values{0x1p31});
  EXPECT_EQ(Result("sum", {{"out_dtype", "int64"}}, {{300}, 1.0}, kBool), Values{300});
  EXPECT_EQ(Result("norm", {{"out_dtype", "float32"}}, {{4}, 60000.0}, kFloat16), Values{120000});
  EXPECT_EQ(Result("logsumexp", {}, {{2}, -INFINITY}), Values{-INFINITY});
  EXPECT_EQ(Result("logsumexp", {}, {{3}, 1000.0}, kInt32), Values{1001});
  EXPECT_EQ(Result("max", {}, {{0}, 0.0}, kInt8), Values{-128});
  EXPECT_EQ(Result("min", {}, {{0}, 0.0}, kInt32), Values{INT32_MAX});
  EXPECT_EQ(Result("max", {}, {{0}, 0.0}, kBool), Values{0});
  EXPECT_EQ(Result("min", {}, {{0}, 0.0}, kBool), Values{1});
  EXPECT_EQ(Result("mean", {}, {{0}, 0.0}, kInt64), Values{0});
  EXPECT_EQ(Result("argmax", {}, {{4}, {1, NAN, 3, NAN}}), Values{1});
}

TEST_P(Reduction, GradientsAtTiesAndZeros) {
  const auto gradient = [](const std::string& op, const Attributes& attributes, const Values& x) {
    const NDArray data = ToArray({{3}, x});
    const NDArray y = Invoke(MakeAttrs(op, attributes), {}, {data})[0];
    const NDArray dy = ToArray({{1}, 1.0}, y.dtype());
    return ValuesOf(Invoke(MakeAttrs("_backward_" + op, attributes), {}, {dy, data, y})[0]);
  };
  EXPECT_EQ(gradient("max", {}, {1, 3, 3}), (Values{0, 1, 1}));
  EXPECT_EQ(gradient("prod", {}, {2, 0, 3}), (Values{0, 6, 0}));
  EXPECT_EQ(gradient("prod", {}, {2, 0, 0}), (Values{0, 0, 0}));
  EXPECT_EQ(gradient("norm", {}, {0, 0, 0}), (Values{0, 0, 0}));
  EXPECT_EQ(gradient("norm", {{"ord", "1"}}, {-2, 0, 3}), (Values{-1, 0, 1}));
  EXPECT_EQ(gradient("norm", {{"out_dtype", "float64"}}, {0, 0, -2}), (Values{0, 0, -1}));
}

TEST(ReductionRules, ErrorsNameTheCause) {
  const Tensor x({2, 300}, 0.0);
  EXPECT_ERROR(Result("sum", {{"axis", "2"}}, x), "sum", "axis 2", "(2,300)");
  EXPECT_ERROR(Result("sum", {{"axis", "(1,-1)"}}, x), "(1,-1)", "twice");
  EXPECT_ERROR(Result("norm", {{"ord", "3"}}, x), "norm", "ord", "3");
  EXPECT_ERROR(Result("max", {}, x, kFloat8E4M3), "data", "float8");
  EXPECT_ERROR(Result("argmax", {{"axis", "1"}}, {{2, 0}, 0.0}), "argmax", "(2,0)", "no element");
  EXPECT_ERROR(Result("argmin", {{"axis", "1"}}, x, kBfloat16), "bfloat16", "300", "out_dtype");
  EXPECT_ERROR(Result("_backward_sum", {}, {{1}, 0.0}), "data_grad", "without data");
  EXPECT_ERROR(Result("_backward_mean", {}, {{1}, 0.0}, kInt32), "int32", "float32");
  EXPECT_ERROR(DNNLReduceForward(MakeAttrs("argmax"), {}, ToArray(x), kWriteTo, ToArray(x)),
               "attributes");
}

}  // namespace
}  // namespace dnnl_ops::test
