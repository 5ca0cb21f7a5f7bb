// Unary math, fills, casts, broadcasts and Dropout.
#include <algorithm>

#include "dnnl_ops/ops/elementwise.h"
#include "harness/throws.h"
#include "operators/broadcasting.h"

namespace dnnl_ops::test {
namespace {

enum Trait {
  kPositive = 1,     // The domain.
  kReadsOutput = 2,  // The gradient.
  kCancels = 4,      // The value is as accurate as 1 is.
  kKinked = 8,
  kKeepsIntegers = 16,
  kBelowOne = 32,  // Two more domains.
  kAboveOne = 64,
};

struct Math {
  const char* name;
  double (*value)(double x);
  // Null for zero. With kReadsOutput it is given the value.
  double (*slope)(double x);
  int traits = 0;
  Attributes attributes = {};
};

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double GeluArgument(double x) { return std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x); }
constexpr int kStep = kKinked | kKeepsIntegers;

#define OF_X(expression) []([[maybe_unused]] double x) -> double { return expression; }
// clang-format off
const Math kMath[] = {
    {"relu", OF_X(x < 0 ? 0 : x), OF_X(x > 0), kReadsOutput | kKeepsIntegers},
    {"sigmoid", Logistic, OF_X(x * (1 - x)), kReadsOutput},
    {"tanh", OF_X(std::tanh(x)), OF_X(1 - x * x), kReadsOutput},
    {"softsign", OF_X(x / (1 + std::abs(x))), OF_X(std::pow(1 + std::abs(x), -2))},
    {"silu", OF_X(x * Logistic(x)), OF_X(Logistic(x) * (1 + x * Logistic(-x)))},
    {"gelu", OF_X(x * std::erfc(-x / M_SQRT2) / 2),
     OF_X(std::erfc(-x / M_SQRT2) / 2 + x * std::exp(-x * x / 2) / std::sqrt(2 * M_PI)), kCancels},
    {"gelu", OF_X(x * (1 + std::tanh(GeluArgument(x))) / 2),
     OF_X((1 + std::tanh(GeluArgument(x)) + x * std::sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x) / std::pow(std::cosh(GeluArgument(x)), 2)) / 2),
     kCancels, {{"approximate", "tanh"}}},
    {"hard_swish", OF_X(x * std::clamp(x + 3, 0.0, 6.0) / 6), OF_X(x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5), kKinked},
    {"hard_sigmoid", OF_X(std::clamp(0.2 * x + 0.5, 0.0, 1.0)), OF_X(0.2 * (std::abs(x) < 2.5)), kCancels | kKinked},
    {"hard_sigmoid", OF_X(std::clamp(0.25 - x, 0.0, 1.0)), OF_X(-(x > -0.75 && x < 0.25)), kCancels | kKinked, {{"alpha", "-1"}, {"beta", "0.25"}}},
    {"clip", OF_X(std::clamp(x, -1.0, 2.0)), OF_X(x >= -1 && x <= 2), kStep, {{"a_min", "-1"}, {"a_max", "2"}}},
    {"clip", OF_X(std::max(x, 1.0)), OF_X(x > 1), kStep, {{"a_min", "1"}, {"gradient_at_bounds", "False"}}},
    {"clip", OF_X(std::min(x, 1.0)), OF_X(x <= 1), kStep, {{"a_max", "1"}}},
    {"threshold", OF_X(x <= 1 ? 7 : x), OF_X(x > 1), kStep, {{"threshold", "1"}, {"value", "7"}}},
    {"abs", OF_X(std::abs(x)), OF_X((x > 0) - (x < 0)), kKeepsIntegers},
    {"negative", OF_X(-x), OF_X(-1), kKeepsIntegers},
    {"square", OF_X(x * x), OF_X(2 * x), kKeepsIntegers},
    {"sqrt", OF_X(std::sqrt(x)), OF_X(0.5 / x), kPositive | kReadsOutput},
    {"rsqrt", OF_X(1 / std::sqrt(x)), OF_X(-0.5 * std::pow(x, -1.5)), kPositive},
    {"reciprocal", OF_X(1 / x), OF_X(-1 / (x * x)), kPositive},
    {"exp", OF_X(std::exp(x)), OF_X(x), kReadsOutput},
    {"expm1", OF_X(std::expm1(x)), OF_X(std::exp(x))},
    {"log", OF_X(std::log(x)), OF_X(1 / x), kPositive},
    {"log1p", OF_X(std::log1p(x)), OF_X(1 / (1 + x)), kPositive},
    {"log2", OF_X(std::log2(x)), OF_X(1 / (x * M_LN2)), kPositive},
    {"log10", OF_X(std::log10(x)), OF_X(1 / (x * M_LN10)), kPositive},
    {"erf", OF_X(std::erf(x)), OF_X(M_2_SQRTPI * std::exp(-x * x))},
    {"sin", OF_X(std::sin(x)), OF_X(std::cos(x))},
    {"cos", OF_X(std::cos(x)), OF_X(-std::sin(x))},
    {"tan", OF_X(std::tan(x)), OF_X(1 + x * x), kBelowOne | kReadsOutput},
    {"arcsin", OF_X(std::asin(x)), OF_X(1 / std::sqrt(1 - x * x)), kBelowOne},
    {"arccos", OF_X(std::acos(x)), OF_X(-1 / std::sqrt(1 - x * x)), kBelowOne},
    {"arctan", OF_X(std::atan(x)), OF_X(1 / (1 + x * x))},
    {"sinh", OF_X(std::sinh(x)), OF_X(std::cosh(x))},
    {"cosh", OF_X(std::cosh(x)), OF_X(std::sinh(x))},
    {"arcsinh", OF_X(std::asinh(x)), OF_X(1 / std::sqrt(x * x + 1))},
    {"arccosh", OF_X(std::acosh(x)), OF_X(1 / std::sqrt(x * x - 1)), kAboveOne},
    {"arctanh", OF_X(std::atanh(x)), OF_X(1 / (1 - x * x)), kBelowOne},
    {"sign", OF_X((x > 0) - (x < 0)), nullptr, kStep},
    {"floor", OF_X(std::floor(x)), nullptr, kStep},
    {"ceil", OF_X(std::ceil(x)), nullptr, kStep},
    {"trunc", OF_X(std::trunc(x)), nullptr, kStep},
    {"round", OF_X(std::round(x)), nullptr, kStep},
    {"rint", OF_X(std::ceil(x - 0.5)), nullptr, kStep},
    {"round", OF_X(std::nearbyint(x)), nullptr, kStep, {{"ties_to_even", "True"}}},
};
// clang-format on
#undef OF_X

Case MathCase(Random& random, const Math& math) {
  Tensor x = random.Normal(DrawWholeShape(random), random.Pick({1.0, 2.0}));
  const Tensor dy = random.Normal(x.shape);
  Tensor y = x, dx = x;
  for (dim_t i = 0; i < x.size(); ++i) {
    if (math.traits & kPositive) x[i] = RoundTo(random.dtype(), std::abs(x[i]) + 0.125);
    if (math.traits & kBelowOne) x[i] = RoundTo(random.dtype(), 0.9 * std::sin(x[i]));
    if (math.traits & kAboveOne) x[i] = RoundTo(random.dtype(), std::abs(x[i]) + 1.125);
    y[i] = math.value(x[i]);
    const double saved = math.traits & kReadsOutput ? RoundTo(random.dtype(), y[i]) : x[i];
    dx[i] = math.slope ? dy[i] * math.slope(saved) : 0;
  }
  return {{math.name,
           math.attributes,
           Unary<DNNLUnaryForward>,
           {x},
           {{y, 1, math.traits & kCancels ? 1.0 : 0}}},
          Call{Text("_backward_", math.name),
               math.attributes,
               DNNLUnaryBackward,
               {dy, math.traits & kReadsOutput ? y : x},
               {{dx, 1, 1}}},
          !(math.traits & kKinked) || x.size() < 500};
}

SUITE_ON_EACH_ISA(Elementwise);

TEST_P(Elementwise, Math) {
  for (const Math& math : kMath) {
    const uint64_t seed = &math - kMath;
    CheckCases(5,
               [&](Random& random) {
                 Random own(random.Bits() + seed, random.dtype());
                 return MathCase(own, math);
               },
               {kFloat32, kFloat64, kBfloat16, kFloat32, kFloat16});
  }
}

TEST_P(Elementwise, MathOnIntegers) {
  for (const Math& math : kMath) {
    for (const int dtype : {kInt8, kInt32, kInt64}) {
      const Values x = {-7, -1, 1, 2, 5};
      Tensor y({5}, x);
      for (double& value : y.values) value = math.value(value);
      const NDArray result = Apply(math.name, math.attributes, {x}, dtype)[0];
      EXPECT_EQ(result.dtype(), math.traits & kKeepsIntegers ? dtype : kFloat32) << math.name;
      EXPECT_EQ(Mismatch(ValuesOf(result), {y, 1, 1}, result.dtype()), "") << math.name;
    }
  }
}

// These are the answers of MXNet 1.9.1, and of PyTorch 2.13 for what MXNet lacks.
TEST_P(Elementwise, KnownAnswers) {
  for (const int dtype : {kFloat32, kFloat64, kBfloat16}) {
    const auto apply = [&](const char* op, const Attributes& attributes, const Values& x) {
      std::vector<Values> inputs = {x};
      if (op[0] == '_') inputs.insert(inputs.begin(), Values(x.size(), INFINITY));
      return Apply(op, attributes, inputs, dtype)[0];
    };
    const double inf = INFINITY;
    const Values ties = {-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, -0.0, NAN};
    EXPECT_VALUES(apply("round", {}, ties), {-3, -2, -1, 1, 2, 3, -0.0, NAN});
    EXPECT_VALUES(apply("rint", {}, ties), {-3, -2, -1, 0, 1, 2, -0.0, NAN});
    EXPECT_VALUES(apply("rint", {{"ties_to_even", "1"}}, ties), {-2, -2, -0.0, 0, 2, 2, -0.0, NAN});
    EXPECT_VALUES(apply("fix", {}, ties), {-2, -1, -0.0, 0, 1, 2, -0.0, NAN});
    EXPECT_VALUES(apply("sign", {}, ties), {-1, -1, -1, 1, 1, 1, 0, 0});

    const Values x = {-inf, -3, -0.0, 3, inf, NAN};
    EXPECT_VALUES(apply("relu", {}, x), {0, 0, -0.0, 3, inf, NAN});
    EXPECT_VALUES(apply("_backward_relu", {}, x), {0, 0, 0, inf, inf, inf});
    EXPECT_VALUES(apply("threshold", {{"threshold", "3"}}, x), {0, 0, 0, 0, inf, NAN});
    EXPECT_VALUES(apply("_backward_threshold", {{"threshold", "3"}}, x), {0, 0, 0, 0, inf, inf});
    Attributes bounds = {{"a_min", "-3"}, {"a_max", "3"}};
    EXPECT_VALUES(apply("clip", bounds, x), {-3, -3, -0.0, 3, 3, NAN});
    EXPECT_VALUES(apply("_backward_clip", bounds, x), {0, inf, inf, inf, 0, inf});
    bounds["gradient_at_bounds"] = "False";
    EXPECT_VALUES(apply("_backward_clip", bounds, x), {0, 0, inf, 0, 0, inf});
    EXPECT_VALUES(apply("clip", {}, x), x);
    EXPECT_VALUES(apply("clip", {{"a_min", "3"}, {"a_max", "-3"}}, x), {-3, -3, -3, -3, -3, NAN});
    EXPECT_VALUES(apply("_backward_abs", {}, x), {-inf, -inf, 0, inf, inf, 0});
    EXPECT_VALUES(apply("_backward_hard_swish", {}, {-3, 3}), {0, inf});
    EXPECT_VALUES(apply("_backward_hard_sigmoid", {{"alpha", Text(1.0 / 6)}}, x),
                  {0, 0, inf, 0, 0, 0});
    EXPECT_VALUES(apply("isnan", {}, x), {0, 0, 0, 0, 0, 1});
    EXPECT_VALUES(apply("isinf", {}, x), {1, 0, 0, 0, 1, 0});
    EXPECT_VALUES(apply("logical_not", {}, x), {0, 0, 1, 0, 0, 0});
    EXPECT_EQ(apply("isnan", {}, x).dtype(), kBool);
    EXPECT_EQ(apply("logical_not", {}, x).dtype(), dtype);
    EXPECT_VALUES(apply("log2", {}, {0.125, 1, 1024, 0, -1}), {-3, 0, 10, -inf, NAN});
  }
  EXPECT_VALUES(Apply("log10", {}, {{10, 1e3, 1e10}})[0], {1, 3, 10});
  EXPECT_VALUES(Apply("_npi_logical_not", {}, {{0, 0x1p40}}, kInt64)[0], {1, 0});
}

double Converted(double value, int from, int to) {
  if (IsFloating(to) || to == kBool || !IsFloating(from)) return RoundTo(to, value);
  const double range = std::ldexp(1, 8 * static_cast<int>(TypeSize(to)));
  const double lowest = to == kUint8 ? 0 : -range / 2;
  return std::clamp(std::trunc(value), lowest, lowest + range - 1);
}

bool HasGradient(int dtype) { return IsFloating(dtype) && TypeSize(dtype) > 1; }

TEST_P(Elementwise, CastAndCopy) {
  const auto generate = [](Random& random) {
    const int to = kAllTypes[random.Int(0, static_cast<dim_t>(kAllTypes.size()) - 1)];
    const bool copies = random.OneIn(3);
    const TShape shape = DrawWholeShape(random);
    const Tensor x = random.Normal(copies ? DrawPart(random, shape) : shape,
                                   IsFloating(random.dtype()) ? 60 : 1);
    Tensor y = Typed(Expanded(x, shape), to);
    for (double& value : y.values) value = Converted(value, random.dtype(), to);
    Case made = {
        {"Cast", {{"dtype", TypeName(to)}}, Unary<DNNLCastForward>, {x}, {Exactly(y)}}, {}, false};
    if (copies) made.forward = {"_copyto", {}, DNNLBroadcastForward, {x}, {Exactly(y)}, false};
    if (HasGradient(to) && HasGradient(random.dtype())) {
      const Tensor dy = Typed(Random(random.Bits(), to).Normal(shape), to);
      Expected dx = SummedTo(x, dy);
      dx.computed_in = to == kFloat64 ? kFloat64 : kFloat32;
      made.backward = {"_backward_" + made.forward.op,
                       made.forward.attributes,
                       copies ? DNNLBroadcastBackward : DNNLCastBackward,
                       {dy, x},
                       {dx}};
    }
    return made;
  };
  CheckCases(200, generate, kAllTypes);
}

TEST_P(Elementwise, CastKnownAnswers) {
  const Values x = {1e6, -INFINITY, NAN, 460, 1};
  for (const int from : {kFloat32, kFloat64}) {
    const auto cast = [&](const char* to, bool saturate) {
      return Apply("Cast", {{"dtype", to}, {"saturate", Flag(saturate)}}, {x}, from)[0];
    };
    EXPECT_VALUES(cast("float8_e4m3", false), {NAN, NAN, NAN, 448, 1});
    EXPECT_VALUES(cast("float8_e4m3", true), {448, -448, NAN, 448, 1});
    EXPECT_VALUES(cast("float8_e5m2", false), {INFINITY, -INFINITY, NAN, 448, 1});
    EXPECT_VALUES(cast("float8_e5m2", true), {57344, -57344, NAN, 448, 1});
    EXPECT_VALUES(cast("int8", false), {127, -128, 0, 127, 1});
    EXPECT_VALUES(cast("bool", false), {1, 1, 1, 1, 1});
  }
  EXPECT_VALUES(Apply("cast", {{"dtype", "uint8"}}, {{300, -1}}, kInt32)[0], {44, 255});
  EXPECT_EQ(Apply("amp_cast", {{"dtype", "float16"}}, {{3}}, kInt32)[0].dtype(), kInt32);
  EXPECT_EQ(Apply("amp_cast", {{"dtype", "float16"}}, {{3}})[0].dtype(), kFloat16);
}

TEST_P(Elementwise, Broadcast) {
  const auto generate = [](Random& random) {
    const TShape shape = DrawWholeShape(random);
    const Tensor x = random.Normal(DrawPart(random, shape)), dy = random.Normal(shape);
    TShape coded = shape;
    for (int axis = 0; axis < x.shape.ndim(); ++axis) {
      dim_t& size = coded[axis + shape.ndim() - x.shape.ndim()];
      if (size == x.shape[axis]) size = random.Pick<dim_t>({size, 0, -1});
    }
    Call call = {"broadcast_to",
                 {{"shape", Text(coded)}},
                 DNNLBroadcastForward,
                 {x},
                 {Exactly(Expanded(x, shape))}};
    if (random.OneIn(2)) call = {"broadcast_like", {}, call.function, {x, dy}, call.outputs};
    if (!HasGradient(random.dtype())) return Case{call};
    return Case{call,
                Call{"_backward_" + call.op,
                     call.attributes,
                     DNNLBroadcastBackward,
                     {dy, x},
                     {SummedTo(x, dy)}},
                call.op == "broadcast_to"};
  };
  CheckCases(52, generate, kAllTypes);
}

TEST_P(Elementwise, Fill) {
  const auto generate = [](Random& random) {
    const TShape shape = DrawWholeShape(random);
    const bool like = random.OneIn(2);
    const dim_t which = random.Int(0, 2);
    const char* names[][2] = {
        {"_zeros", "zeros_like"}, {"_ones", "ones_like"}, {"_full", "full_like"}};
    const double value = which < 2 ? static_cast<double>(which) : -2.7;
    Call call = {names[which][like],
                 {},
                 DNNLFillForward,
                 {},
                 {Exactly({shape, Converted(value, kFloat64, random.dtype())})}};
    if (which == 2) call.attributes[like ? "fill_value" : "value"] = Text(value);
    if (like) {
      call.inputs = {random.Normal(shape)};
    } else if (random.OneIn(2)) {
      call.attributes.insert(
          {{"shape", Text(shape)}, {"dtype", TypeName(random.dtype())}, {"ctx", "cpu(0)"}});
    } else {
      call.infers_outputs = false;
    }
    return Case{call};
  };
  CheckCases(52, generate, kAllTypes);
}

TEST_P(Elementwise, DropoutInInferenceAndItsGradient) {
  CheckCases(42, [](Random& random) {
    const Tensor x = random.Normal(DrawWholeShape(random, 1)), dy = random.Normal(x.shape);
    const bool as_bool = random.OneIn(2);
    Attributes attributes = {{"p", "0.75"}, {"bool_mask", Flag(as_bool)}};
    Tensor ones = Typed({x.shape, 1.0}, as_bool ? kBool : kCaseType);
    if (random.OneIn(2)) {
      attributes["axes"] = "(0,)";
      ones.shape[0] = 1;
      ones.values.resize(ones.shape.Size());
    }
    Tensor mask = ones;
    for (double& value : mask.values) value = random.OneIn(2) ? 0 : as_bool ? 1 : 4;
    Tensor dx = Typed(Expanded(mask, x.shape), kCaseType);
    for (dim_t i = 0; i < dx.size(); ++i) dx[i] = dx[i] != 0 ? 4 * dy[i] : 0;
    return Case{
        {"Dropout", attributes, DNNLDropoutForward, {x}, {Exactly(x), Exactly(ones)}, true, false},
        Call{"_backward_Dropout",
             attributes,
             DNNLDropoutBackward,
             {dy, mask},
             {Exactly(dx)},
             true,
             true},
        false};
  });
}

TEST_P(Elementwise, DropoutDrawsItsMaskFromTheSeed) {
  for (const int dtype : {kFloat32, kFloat64, kBfloat16}) {
    const Tensor x = Random(1, dtype).Normal({4, 25, 401});
    const auto drop = [&](int threads, const Layout& layout, const Attributes& attributes) {
      SetNumThreads(threads);
      return Invoke(MakeAttrs("Dropout", attributes), {false, attributes.count("mode") == 0},
                    {ToArray(x, layout, dtype)});
    };
    const Layout plain = Layout::Plain(x.shape);
    SetRandomSeed(5);
    const Arrays outputs = drop(1, plain, {{"p", "0.75"}});
    const Values mask = ValuesOf(outputs[1]);
    Values y = x.values;
    for (size_t i = 0; i < y.size(); ++i) y[i] *= mask[i];
    EXPECT_VALUES(outputs[0], y);
    const auto kept = std::count(mask.begin(), mask.end(), 4);
    EXPECT_EQ(kept + std::count(mask.begin(), mask.end(), 0), x.size());
    EXPECT_NEAR(kept, x.size() / 4.0, 450);  // The standard deviation is 87.
    EXPECT_NE(ValuesOf(drop(1, plain, {{"p", "0.75"}})[1]), mask);
    SetRandomSeed(5);
    const Attributes other = {{"p", "0.75"}, {"mode", "always"}, {"bool_mask", "1"}};
    EXPECT_VALUES(drop(7, Layout::ChannelsLast(x.shape), other)[0], y);
    EXPECT_EQ(ValuesOf(drop(2, plain, {{"p", "1"}})[0]), Values(y.size(), 0));
    EXPECT_VALUES(drop(2, plain, {{"p", "0"}})[0], x.values);
  }
}

TEST(ElementwiseRules, Shapes) {
  const NDArray x(TShape{1, 2, 1});
  const auto shape_of = [](const char* op, const Attributes& attributes, const Arrays& inputs) {
    return Invoke(MakeAttrs(op, attributes), {}, inputs)[0].shape();
  };
  EXPECT_EQ(shape_of("_npi_broadcast_to", {{"shape", "(0,-1,3)"}}, {x}), (TShape{0, 2, 3}));
  const Attributes axes = {{"lhs_axes", "(0,-1)"}, {"rhs_axes", "(1,0)"}};
  EXPECT_EQ(shape_of("broadcast_like", axes, {x, NDArray(TShape{4, 5, 0})}), (TShape{5, 2, 4}));
  EXPECT_EQ(shape_of("_zeros", {{"shape", "(2,0)"}}, {}), (TShape{2, 0}));
}

TEST(ElementwiseRules, Errors) {
  const NDArray x(TShape{2, 3});
  const auto invoke = [&](const char* op, const Attributes& attributes) {
    Invoke(MakeAttrs(op, attributes), {}, {x});
  };
  EXPECT_ERROR(MakeAttrs("clip", {{"a_min", "nan"}}), "clip", "a_min", "NaN");
  EXPECT_ERROR(MakeAttrs("exp", {{"alpha", "1"}}), "exp", "alpha");
  EXPECT_ERROR(Apply("_backward_abs", {}, {{1}, {1}}, kInt32), "_backward_abs", "int32");
  EXPECT_ERROR(DNNLUnaryForward(MakeAttrs("Flatten"), {}, x, kWriteTo, x), "Flatten", "unary");
  EXPECT_ERROR(DNNLUnaryBackward(MakeAttrs("isnan"), {}, {}, {}, {}), "isnan", "no gradient");
  EXPECT_ERROR(MakeAttrs("Cast"), "Cast", "dtype");
  EXPECT_ERROR(MakeAttrs("_full", {{"shape", "(2,)"}}), "_full", "value");
  EXPECT_ERROR(MakeAttrs("_ones", {{"shape", "(2,-3)"}}), "_ones", "(2,-3)");
  EXPECT_ERROR(Invoke(MakeAttrs("_zeros"), {}, {}), "_zeros", "shape");
  EXPECT_ERROR(invoke("broadcast_to", {{"shape", "(2,4)"}}), "broadcast_to", "(2,3)", "(2,4)");
  EXPECT_ERROR(invoke("broadcast_to", {{"shape", "(-1,2,3)"}}), "entry 0", "(-1,2,3)");
  EXPECT_ERROR(MakeAttrs("broadcast_like", {{"lhs_axes", "(0,)"}}), "lhs_axes", "rhs_axes");
  EXPECT_ERROR(Invoke(MakeAttrs("_copyto"), {}, {x}, {kWriteTo}, {NDArray(TShape{3})}), "(2,3)");
  EXPECT_ERROR(MakeAttrs("Dropout", {{"p", "1.5"}}), "Dropout", "1.5");
  EXPECT_ERROR(invoke("Dropout", {{"axes", "(2,)"}}), "Dropout", "axis 2");
}

}  // namespace
}  // namespace dnnl_ops::test
