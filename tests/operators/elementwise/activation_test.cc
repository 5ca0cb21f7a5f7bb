// Activation and LeakyReLU.
#include <algorithm>
#include <cmath>

#include "dnnl_ops/ops/activation.h"
#include "harness/harness.h"

namespace dnnl_ops::test {
namespace {

struct Point {
  double value;
  double derivative;
};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

bool IsGelu(const std::string& type) { return type.rfind("gelu", 0) == 0; }

// The reference. Every derivative is taken from x, whatever the library reads.
Point Evaluate(const std::string& type, double x, double slope) {
  if (std::isnan(x)) return {x, x};
  if (type == "relu") return x > 0 ? Point{x, 1} : Point{0, 0};
  if (type == "sigmoid") return {Sigmoid(x), Sigmoid(x) * Sigmoid(-x)};
  if (type == "tanh") return {std::tanh(x), std::pow(std::cosh(x), -2)};
  if (type == "softrelu") return {Softplus(x), Sigmoid(x)};
  if (type == "softsign") return {x / (1 + std::abs(x)), std::pow(1 + std::abs(x), -2)};
  if (type == "log_sigmoid") return {-Softplus(-x), Sigmoid(-x)};
  if (type == "mish") {
    const double t = std::tanh(Softplus(x));
    return {x * t, t + x * Sigmoid(x) * std::pow(std::cosh(Softplus(x)), -2)};
  }
  if (type == "gelu_tanh") {
    const double u = std::sqrt(8 / M_PI) * x, gate = u * (1 + 0.044715 * x * x);
    return {x * Sigmoid(gate), Sigmoid(gate) * (1 + (3 * gate - 2 * u) * Sigmoid(-gate))};
  }
  if (type == "gelu" || type == "gelu_erf") {
    const double below = std::erfc(-x / std::sqrt(2.0)) / 2;
    return {x * below, below + x * std::exp(-x * x / 2) / std::sqrt(2 * M_PI)};
  }
  const double scale = type == "selu" ? 1.0507009873554805 : 1;
  if (type == "selu") slope = scale * 1.6732632423543772;
  if (x > 0) return {scale * x, scale};
  if (type == "leaky") return {slope * x, slope};
  return {slope * std::expm1(x), slope * std::exp(x)};
}

// The x that the library can tell from y, which for a narrow type is rounded coarsely.
double AsSeenFromOutput(const std::string& type, double x, double y, int dtype) {
  if (TypeSize(dtype) > 2) return x;
  y = RoundTo(dtype, y);
  if (type == "sigmoid") return std::log(y / (1 - y));
  if (type == "tanh") return std::atanh(y);
  if (type == "softrelu") return std::log(std::expm1(y));
  return type == "log_sigmoid" ? -std::log(std::expm1(-y)) : x;
}

TShape DrawShape(Random& random, int least_rank = 0) {
  const dim_t elements = random.Pick({40, 300, 300, 40'000});
  return random.Shape(static_cast<int>(random.Int(least_rank, 5)), elements);
}

// The op's third input, y, is not among the function's.
void LeakyReluBackward(const NodeAttrs& attrs, const OpContext& ctx, const Arrays& inputs,
                       const Requests& req, const Arrays& outputs) {
  DNNLLeakyReluBackward(attrs, ctx, {inputs[0], inputs[1]}, req, outputs);
}

Case MakeCase(Random& random, const std::string& type, const Tensor& x) {
  const bool leaky = type == "leaky" || type == "elu" || type == "selu" || IsGelu(type);
  Attributes attributes = {{"act_type", type}};
  double slope = 0.25;
  if (leaky && !random.OneIn(3)) {
    slope = random.Pick({0.01, 1.0, 1.5, -0.5});
    attributes["slope"] = Text(slope);
  }
  if (type == "leaky" && random.OneIn(2)) attributes.erase("act_type");

  const Tensor dy = random.Normal(x.shape);
  Tensor y = x;
  Tensor dx = x;
  for (dim_t i = 0; i < x.size(); ++i) {
    y[i] = Evaluate(type, x[i], slope).value;
    dx[i] = dy[i] *
            Evaluate(type, AsSeenFromOutput(type, x[i], y[i], random.dtype()), slope).derivative;
  }
  // Values keep their relative accuracy however small they are, except that gelu's x (1 + erf) / 2
  // cancels below zero. So does a derivative that is taken from y.
  Expected value = {y, 1};
  for (const double input : x.values) {
    if (IsGelu(type) && input < 0) value.magnitude = std::clamp(-input, value.magnitude, 1.0);
  }
  const Expected gradient = {dx, 1, 1};
  if (leaky) {
    return {{"LeakyReLU", attributes, Unary<DNNLLeakyReluForward>, {x}, {value}},
            Call{"_backward_LeakyReLU", attributes, LeakyReluBackward, {dy, x, y}, {gradient}}};
  }
  Call backward = {"_backward_Activation", attributes, DNNLActivationBackward, {dy, y}, {gradient}};
  if (type != "relu") backward.inputs.push_back(x);
  return {{"Activation", attributes, Unary<DNNLActivationForward>, {x}, {value}}, backward};
}

Case PreluCase(Random& random) {
  const Tensor x = random.Normal(DrawShape(random, 2));
  const Tensor gamma = random.Normal({random.OneIn(3) ? 1 : x.shape[1]});
  const Tensor dy = random.Normal(x.shape);
  const dim_t inner = x.shape.ProdShape(2, x.shape.ndim());
  Tensor y = x;
  Tensor dx = dy;
  Tensor dgamma(gamma.shape, 0.0);
  for (dim_t i = 0; i < x.size(); ++i) {
    if (x[i] > 0) continue;
    const dim_t channel = i / inner % gamma.size();
    y[i] *= gamma[channel];
    dx[i] *= gamma[channel];
    dgamma[channel] += dy[i] * x[i];
  }
  const Attributes attributes = {{"act_type", "prelu"}};
  return {{"LeakyReLU", attributes, nullptr, {x, gamma}, {{y, 1}}},
          Call{"_backward_LeakyReLU",
               attributes,
               nullptr,
               {dy, x, gamma, y},
               {{dx, 1}, SumOfProducts(dgamma, x.size() / gamma.size())}}};
}

const Attributes kRrelu = {{"act_type", "rrelu"}, {"lower_bound", "0.25"}, {"upper_bound", "0.5"}};

Case RreluCase(Random& random) {
  const Tensor x = random.Normal(DrawShape(random));
  const Tensor dy = random.Normal(x.shape);
  const Tensor mask = random.Normal(x.shape, 0.03, 0.375);
  Tensor inferred = x;
  Tensor trained = x;
  Tensor dx = dy;
  for (dim_t i = 0; i < x.size(); ++i) {
    if (x[i] > 0) continue;
    inferred[i] *= 0.375;
    trained[i] *= mask[i];
    dx[i] *= mask[i];
  }
  Call forward = {"LeakyReLU", kRrelu, nullptr, {x}, {{inferred, 1}, Exactly({x.shape, 0.375})}};
  forward.is_train = false;
  const Tensor dmask = random.Normal(x.shape);
  return {forward,
          Call{"_backward_LeakyReLU", kRrelu, nullptr, {dy, dmask, x, trained, mask}, {{dx, 1}}},
          false};
}

const char* const kTypes[] = {"relu",        "sigmoid",  "tanh",     "softrelu", "softsign",
                              "log_sigmoid", "mish",     "leaky",    "elu",      "selu",
                              "gelu",        "gelu_erf", "gelu_tanh"};
constexpr int kTypeCount = std::size(kTypes);

const char* DrawType(Random& random) { return kTypes[random.Int(0, kTypeCount - 1)]; }

SUITE_ON_EACH_ISA(Activation);

TEST_P(Activation, EveryType) {
  CheckCases(25 * kTypeCount, [](Random& random) {
    const char* type = DrawType(random);
    const TShape shape = DrawShape(random);
    return MakeCase(random, type, random.Normal(shape, random.Pick({1.0, 1.0, 3.0})));
  });
}

TEST_P(Activation, FarFromZero) {
  CheckCases(5 * kTypeCount, [](Random& random) {
    const char* type = DrawType(random);
    const double farthest = random.dtype() == kFloat16 ? 1e4 : 1e30;
    Case made = MakeCase(random, type, random.Normal({3, 67}, random.Pick({20.0, 1e3, farthest})));
    // Results below the normal range are the flush policy's business, not the formula's.
    made.forward.outputs[0].magnitude += random.dtype() == kFloat64 ? 1e-290 : 1e-30;
    made.differentiable = false;
    return made;
  });
}

// At zero, the derivative is the one from the left.
TEST_P(Activation, AtAndNearZero) {
  CheckCases(5 * kTypeCount, [](Random& random) {
    const char* type = DrawType(random);
    Case made = MakeCase(random, type, random.Normal({37}, random.Pick({0.0, 1e-20, 1e-4})));
    made.differentiable = false;
    return made;
  });
}

TEST_P(Activation, NonFiniteData) {
  CheckCases(10 * kTypeCount, [](Random& random) {
    const std::string type = DrawType(random);
    Tensor x = random.Normal({random.Int(1, 3), random.Size(40)});
    random.Poison(&x);
    // Here the formula gives 0 * infinity or infinity / infinity, while the function has a limit.
    for (double& value : x.values) {
      const bool vanishes = IsGelu(type) || type == "mish";
      if (std::isinf(value) && (type == "softsign" || (vanishes && value < 0))) value = NAN;
    }
    return Case{MakeCase(random, type, x).forward};
  });
}

TEST_P(Activation, Empty) {
  CheckCases(10, [](Random& random) {
    return MakeCase(random, DrawType(random), {{2, 0, 3}, 0.0});
  });
}

TEST_P(Activation, Prelu) { ExpectReached(CheckCases(60, PreluCase)); }
TEST_P(Activation, Rrelu) { CheckCases(20, RreluCase); }

TEST_P(Activation, RreluDrawsUniformSlopesInTraining) {
  const Tensor x = Random(1).Normal({100, 401});
  const auto train = [&](int threads) {
    SetNumThreads(threads);
    return Invoke(MakeAttrs("LeakyReLU", kRrelu), {true, true}, {ToArray(x)});
  };
  SetRandomSeed(5);
  const Arrays outputs = train(1);
  const Values mask = ValuesOf(outputs[1]);
  EXPECT_NE(ValuesOf(train(1)[1]), mask);
  SetRandomSeed(5);
  EXPECT_EQ(BitMismatch(ValuesOf(train(7)[1]), mask), "");

  Tensor y = x;
  int quarters[4] = {};
  for (dim_t i = 0; i < x.size(); ++i) {
    ASSERT_TRUE(mask[i] >= 0.25 && mask[i] <= 0.5) << mask[i];
    ++quarters[std::min(static_cast<int>((mask[i] - 0.25) * 16), 3)];
    if (x[i] <= 0) y[i] *= mask[i];
  }
  EXPECT_EQ(Mismatch(ValuesOf(outputs[0]), {y, 1}, kFloat32), "");
  // Each count has a standard deviation of 87.
  for (const int count : quarters) EXPECT_NEAR(count, x.size() / 4.0, 450);
}

}  // namespace
}  // namespace dnnl_ops::test
