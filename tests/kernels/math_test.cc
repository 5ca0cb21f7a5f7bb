// Holds the errors that the headers of kernels/math state, by sweeps over the floats.
// --gtest_also_run_disabled_tests adds a sweep over every one of them, which takes up to an hour.
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "harness/suite.h"
#include "primitive/elementwise/binary.h"
#include "primitive/elementwise/eltwise.h"
#include "primitive/elementwise/random.h"
#include "primitive/softmax/softmax.h"

namespace dnnl_ops::test {
namespace {

SUITE_ON_EACH_ISA(VectorMath);

using Kind = EltwiseKind;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The spacing of floats at `value`, but no less than what may be flushed to zero.
double Ulp(double value) {
  return std::fabs(value) < 0x1p-125 ? 0x1p-125 : std::ldexp(1.0, std::ilogb(value) - 23);
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double LogOnePlusExp(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double Phi(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

double GeluGate(double x) { return std::sqrt(8 / M_PI) * (x + 0.044715 * x * x * x); }
double One(double /*x*/, double /*exact*/) { return 1; }
double GeluUnit(double x, double exact) { return x < -10 ? 0x1p-50 : x < 0 ? x / 2 : exact; }

struct Function {
  const char* name;
  Kind kind;
  bool gradient;
  double (*definition)(double x);
  double most_ulp;
  // The number whose last place is the unit.
  double (*unit)(double x, double exact) = [](double, double exact) { return exact; };
};

const Function kFunctions[] = {
    {"exp", Kind::kElu, true, [](double x) { return x > 0 ? 1 : std::exp(x); }, 3},
    {"expm1", Kind::kElu, false, [](double x) { return x > 0 ? x : std::expm1(x); }, 3},
    {"sigmoid", Kind::kSigmoid, false, Logistic, 4},
    {"tanh", Kind::kTanh, false, [](double x) { return std::tanh(x); }, 3},
    {"softplus", Kind::kSoftRelu, false, LogOnePlusExp, 4},
    {"mish", Kind::kMish, false,
     [](double x) { return x < -800 ? 0 : x * std::tanh(LogOnePlusExp(x)); }, 4,
     [](double x, double exact) { return x < -87 ? 0x1p-96 : exact; }},
    {"mish slope", Kind::kMish, true,
     [](double x) {
       const double t = std::tanh(LogOnePlusExp(x));
       return std::isinf(x) ? t : t + x * Logistic(x) * (1 - t * t);
     },
     4, One},
    {"gelu", Kind::kGelu, false, [](double x) { return x < -800 ? 0 : x * Phi(x); }, 4, GeluUnit},
    {"gelu slope", Kind::kGelu, true,
     [](double x) {
       return Phi(x) + (std::isinf(x) ? 0 : x * std::exp(-x * x / 2) / std::sqrt(2 * M_PI));
     },
     2, One},
    {"silu", Kind::kSilu, false, [](double x) { return x < -800 ? 0 : x * Logistic(x); }, 5,
     [](double x, double exact) { return x < -87 ? 0x1p-96 : exact; }},
    {"silu slope", Kind::kSilu, true,
     [](double x) { return Logistic(x) * (std::isinf(x) ? 1 : 1 + x * Logistic(-x)); }, 2, One},
    {"tanh gelu", Kind::kTanhGelu, false,
     [](double x) { return x < -800 ? 0 : x * Logistic(GeluGate(x)); }, 4, GeluUnit},
    {"tanh gelu slope", Kind::kTanhGelu, true,
     [](double x) {
       const double gate = GeluGate(x), scaled = 3 * gate - 2 * std::sqrt(8 / M_PI) * x;
       return Logistic(gate) * (std::isinf(x) ? 1 : 1 + scaled * Logistic(-gate));
     },
     2, One},
    {"hard swish", Kind::kHardSwish, false,
     [](double x) { return x < -3  ? 0
                           : x > 3 ? x
                                   : x * (x + 3) / 6; }, 3},
    {"any exp", Kind::kExp, false, std::exp, 3},
    {"any expm1", Kind::kExpm1, false, std::expm1, 3},
    {"any log", Kind::kLog, false, std::log, 4},
    {"log1p", Kind::kLog1p, false, std::log1p, 1},
    {"log2", Kind::kLog2, false, std::log2, 1},
    {"log10", Kind::kLog10, false, std::log10, 1},
    {"erf", Kind::kErf, false, std::erf, 2},
    {"sin", Kind::kSin, false, std::sin, 1},
    {"cos", Kind::kCos, false, std::cos, 1},
    {"tan", Kind::kTan, false, std::tan, 3},
    {"asin", Kind::kAsin, false, std::asin, 3},
    {"acos", Kind::kAcos, false, std::acos, 3},
    {"atan", Kind::kAtan, false, std::atan, 3},
    {"sinh", Kind::kSinh, false, std::sinh, 4},
    {"cosh", Kind::kCosh, false, std::cosh, 4},
    {"asinh", Kind::kAsinh, false, std::asinh, 3},
    {"acosh", Kind::kAcosh, false, std::acosh, 3},
    {"atanh", Kind::kAtanh, false, std::atanh, 3},
    {"sqrt", Kind::kSqrt, false, std::sqrt, 0.5},
    {"rsqrt", Kind::kRsqrt, false, [](double x) { return 1 / std::sqrt(x); }, 2},
    {"floor", Kind::kFloor, false, std::floor, 0},
    {"ceil", Kind::kCeil, false, std::ceil, 0},
    {"trunc", Kind::kTrunc, false, std::trunc, 0},
    {"ties away", Kind::kRoundTiesAway, false, std::round, 0},
    {"ties even", Kind::kRoundTiesEven, false, std::nearbyint, 0},
    {"ties down", Kind::kRoundTiesDown, false,
     [](double x) { return std::fabs(x) < 0x1p23 ? std::ceil(x - 0.5) : x; }, 0},
};

std::vector<float> Evaluate(Kind kind, bool gradient, const std::vector<float>& x) {
  std::vector<float> y(x.size(), 1);
  const Layout layout = Layout::Plain({static_cast<dim_t>(x.size())});
  const MapInput input{x.data(), kFloat32, &layout};
  const MapOutput output{y.data(), kFloat32, &layout};
  if (gradient) {
    RunEltwiseBackward({kind, 1}, {y.data(), kFloat32, &layout}, input, output);
  } else {
    RunEltwise({kind, 1}, input, output);
  }
  return y;
}

struct Worst {
  double error = 0;
  float x = 0;

  void Note(float input, float got, double exact, double unit) {
    if (std::isinf(got) && std::fabs(exact) > std::numeric_limits<float>::max()) exact *= kInfinity;
    if (got == exact || (std::isnan(got) && std::isnan(exact))) return;
    const double ulp = std::isfinite(got - exact) ? std::fabs(got - exact) / Ulp(unit) : kInfinity;
    if (ulp > error) *this = {ulp, input};
  }
};

void Sweep(uint64_t stride) {
  for (const Function& function : kFunctions) {
    Worst worst;
    std::vector<float> x = {0.0f, -0.0f, kInfinity,    -kInfinity, NAN,       -NAN,    1,
                            -1,   0.5f,  -0.49999997f, 88.72283f,  88.72284f, 0x1p20f, 8388607.5f};
    for (uint64_t bits = 0; bits >> 32 == 0; x.clear()) {
      for (; bits >> 32 == 0 && x.size() < 4096; bits += stride) {
        const auto word = static_cast<uint32_t>(bits);
        std::memcpy(&x.emplace_back(), &word, sizeof(word));
      }
      const std::vector<float> y = Evaluate(function.kind, function.gradient, x);
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = function.definition(x[i]);
        worst.Note(x[i], y[i], exact, function.unit(x[i], exact));
      }
    }
    EXPECT_LE(worst.error, function.most_ulp) << function.name << " at " << worst.x;
    testing::Test::RecordProperty(function.name, std::to_string(worst.error));
  }
}

TEST_P(VectorMath, StaysWithinItsStatedError) { Sweep(20011); }
TEST_P(VectorMath, DISABLED_StaysWithinItsStatedErrorOnEveryFloat) { Sweep(1); }

// At this temperature softmax([0, x]) ends in 2^x itself, once that is too small to change the sum.
TEST_P(VectorMath, Exp2StaysWithinItsStatedError) {
  std::vector<float> x;
  for (float value = -26; value > -130; value -= 0.00171f) x.insert(x.end(), {0, value});
  std::vector<float> y(x.size());
  RunSoftmax(kFloat32, {static_cast<int64_t>(x.size() / 2), 2, 1}, {false, M_LOG2E}, x.data(),
             y.data());
  Worst worst;
  for (size_t i = 1; i < x.size(); i += 2) {
    const double exact = std::exp2(double{x[i]});
    worst.Note(x[i], y[i], exact, exact);
  }
  EXPECT_LE(worst.error, 3) << worst.x;
}

// log_softmax of n equal values is -ln n.
TEST_P(VectorMath, LogStaysWithinItsStatedError) {
  const std::vector<float> x(3000);
  std::vector<float> y(x.size());
  Worst worst;
  for (int64_t n = 1; n <= 3000; ++n) {
    RunSoftmax(kFloat32, {1, n, 1}, {true}, x.data(), y.data());
    worst.Note(static_cast<float>(n), -y[0], std::log(n), std::log(n));
  }
  EXPECT_LE(worst.error, 4) << worst.x;
}

TEST_P(VectorMath, PowerStaysWithinItsStatedError) {
  std::vector<float> x = {0, kInfinity, -kInfinity, NAN};
  for (float value = 1e-20f; value < 1e20f; value *= 1.013f) x.insert(x.end(), {value, -value});
  std::vector<float> y(x.size());
  const Layout layout = Layout::Plain({static_cast<dim_t>(x.size())});
  for (const float exponent : {1.0f, 2.0f, 3.0f, 2.0000002f, 0.0f, 0.5f, -1.0f, 7.0f, kInfinity}) {
    RunBinary(BinaryKind::kPower, 0, kFloat32, {x.data(), kFloat32, &layout},
              Constant(exponent, kFloat32).input(), {y.data(), kFloat32, &layout});
    Worst worst;
    for (size_t i = 0; i < x.size(); ++i) {
      const double exact = std::pow(double{x[i]}, double{exponent});
      worst.Note(x[i], y[i], exact, exact);
    }
    EXPECT_LE(worst.error, 2) << worst.x << " ^ " << exponent;
  }
}

TEST_P(VectorMath, GivesTheSameBitsInBodyAndTail) {
  std::vector<float> x = {NAN, kInfinity, -kInfinity, -0.0f};
  while (x.size() < 128) x.push_back(static_cast<float>(x.size()) * 0.173f - 11);
  for (int kind = 0; kind < kEltwiseKinds; ++kind) {
    for (const bool gradient : {false, true}) {
      if (gradient && IsStep(static_cast<Kind>(kind))) continue;
      const std::vector<float> body = Evaluate(static_cast<Kind>(kind), gradient, x);
      for (size_t i = 0; i < x.size(); ++i) {
        const float alone = Evaluate(static_cast<Kind>(kind), gradient, {x[i]})[0];
        EXPECT_TRUE(std::isnan(alone)
                        ? std::isnan(body[i])
                        : alone == body[i] && std::signbit(alone) == std::signbit(body[i]))
            << "kind " << kind << ", gradient " << gradient << ", x " << x[i];
      }
    }
  }
}

TEST_P(VectorMath, UniformDrawsFillTheirRangeEvenly) {
  constexpr int kBins = 16, kPerBin = 4000;
  std::vector<float> draws(kBins * kPerBin), other(draws.size());
  RunUniform(kFloat32, 1, 2, 2 + kBins, draws.data(), kBins * kPerBin);
  RunUniform(kFloat32, 2, 2, 2 + kBins, other.data(), kBins * kPerBin);
  std::vector<int> bins(kBins + 1);
  int same_bin_as_other = 0, same_bin_as_last = 0;
  for (size_t i = 0; i < draws.size(); ++i) {
    ++bins.at(static_cast<int>(std::floor(draws[i])) - 2);
    same_bin_as_other += std::floor(draws[i]) == std::floor(other[i]);
    same_bin_as_last += i > 0 && std::floor(draws[i]) == std::floor(draws[i - 1]);
  }
  const double five_deviations = 5 * std::sqrt(kPerBin);
  for (int bin = 0; bin < kBins; ++bin) EXPECT_NEAR(bins[bin], kPerBin, five_deviations);
  EXPECT_NEAR(same_bin_as_other, kPerBin, five_deviations);
  EXPECT_NEAR(same_bin_as_last, kPerBin, five_deviations);
}

}  // namespace
}  // namespace dnnl_ops::test
