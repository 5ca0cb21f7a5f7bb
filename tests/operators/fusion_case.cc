// The reference for the epilogue of the fused operators.
#include "operators/fusion_case.h"

#include <cmath>

#include "dnnl_ops/ops/fused.h"
#include "harness/layers.h"
#include "harness/suite.h"

namespace dnnl_ops::test {
namespace {

double Clip(double x, double low, double high) { return x < low ? low : x > high ? high : x; }
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
// With the limit at minus infinity.
double Gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

void ExpectRightOverSum(const Call& call, int dtype) {
  const SettingsGuard guard;
  SetMathMode(MathMode::kFast);
  const Expected& expected = call.outputs[0];
  const TShape& shape = expected.tensor.shape;
  const Layout layout =
      call.op == "FusedFullyConnected" ? Layout::Plain(shape) : Layout::ChannelsLast(shape);
  Arrays inputs;
  for (const Tensor& input : call.inputs) {
    inputs.push_back(ToArray(input, input.dtype == kCaseType ? dtype : input.dtype));
  }
  Values first;
  for (const int threads : {1, 3}) {
    SetNumThreads(threads);
    inputs.back() = ToArray(call.inputs.back(), layout, dtype);
    Invoke(MakeAttrs(call.op, call.attributes), {}, inputs, {kWriteInplace}, {inputs.back()});
    const Algorithm algorithm =
        LastAccuracy() == Accuracy::kWinograd ? Algorithm::kWinograd : Algorithm::kTextbook;
    const Values values = ValuesOf(inputs.back());
    EXPECT_EQ(
        threads == 1 ? Mismatch(values, expected, dtype, algorithm) : BitMismatch(values, first),
        "")
        << "over the sum, in " << Describe(call);
    first = values;
  }
}

}  // namespace

std::function<double(double)> DrawActivation(Random& random, Attributes* attributes) {
  const auto optional = [&](const char* key, double value, double usual) {
    if (random.OneIn(4)) return usual;
    (*attributes)[key] = Text(value);
    return value;
  };
  const std::string name = (*attributes)["activation"] =
      random.OneIn(2) ? random.Pick({"none", "relu", "relu", "clip", "clip"})
                      : random.Pick({"leaky", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu",
                                     "hard_swish", "hard_sigmoid"});
  if (name == "relu") return [](double x) { return Clip(x, 0, INFINITY); };
  if (name == "clip") {
    const double low = optional("activation_min", random.Pick({0.0, -1.5}), -INFINITY);
    const double high = optional("activation_max", random.Pick({6.0, 0.75}), INFINITY);
    return [=](double x) { return Clip(x, low, high); };
  }
  if (name == "leaky") {
    const double slope = optional("activation_slope", random.Pick({0.01, -0.5}), 0.25);
    return [=](double x) { return x > 0 ? x : slope * x; };
  }
  if (name == "sigmoid") return Sigmoid;
  if (name == "tanh") return [](double x) { return std::tanh(x); };
  if (name == "gelu") return [](double x) { return Gated(x, std::erfc(-x / std::sqrt(2)) / 2); };
  if (name == "gelu_tanh") {
    return [](double x) {
      return Gated(x, (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2);
    };
  }
  if (name == "silu") return [](double x) { return Gated(x, Sigmoid(x)); };
  if (name == "hard_swish") return [](double x) { return Gated(x, Clip(x / 6 + 0.5, 0, 1)); };
  if (name == "hard_sigmoid") {
    const double slope = optional("activation_slope", 1.0 / 6, 0.2);
    return [=](double x) { return Clip(slope * x + 0.5, 0, 1); };
  }
  return [](double x) { return x; };
}

Case FusedCase(Random& random, Call plain, bool poisoned) {
  Call call = std::move(plain);
  call.function = call.op == "Convolution"     ? DNNLFusedConvolutionForward
                  : call.op == "Deconvolution" ? DNNLFusedDeconvolutionForward
                                               : DNNLFusedFCForward;
  call.op = "Fused" + call.op;
  Expected& y = call.outputs[0];
  const bool with_sum = !random.OneIn(3);
  if (with_sum) {
    call.attributes["with_sum"] = Flag(true);
    Tensor& sum = call.inputs.emplace_back(random.Normal(y.tensor.shape));
    if (poisoned && sum.size() > 0 && random.OneIn(2)) random.Poison(&sum);
    for (dim_t i = 0; i < sum.size(); ++i) y.tensor[i] += sum[i];
  }
  const auto activation = DrawActivation(random, &call.attributes);
  for (double& value : y.tensor.values) value = activation(value);
  // The bias and the sum are terms too, even where there are no products.
  y = SumOfProducts(y.tensor, y.terms + 2);
  if (with_sum) ExpectRightOverSum(call, random.dtype());
  return {call};
}

}  // namespace dnnl_ops::test
