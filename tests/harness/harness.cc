#include "harness/harness.h"

#include <cmath>
#include <exception>
#include <numeric>

namespace dnnl_ops::test {
namespace {

// A central difference in float64 with this step is good to about 1e-9.
constexpr double kStep = 1e-6;
constexpr double kGradientTolerance = 1e-6;

double Dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Arrays InvokeInFloat64(const Call& call, const std::vector<Tensor>& inputs) {
  Arrays arrays;
  Arrays outputs;
  for (const Tensor& input : inputs) arrays.push_back(ToArray(input, kFloat64));
  for (const Expected& output : call.outputs) {
    outputs.emplace_back(output.tensor.shape,
                         output.tensor.dtype == kCaseType ? kFloat64 : output.tensor.dtype);
  }
  OpContext ctx;
  ctx.is_train = call.is_train.value_or(true);
  Invoke(MakeAttrs(call.op, call.attributes), ctx, arrays, Requests(outputs.size(), kWriteTo),
         outputs);
  return outputs;
}

// Compares each gradient with the slope of the library's own forward along a random direction.
// No reference takes part, so this also catches a mistake that the reference shares.
std::string CheckGradients(const Call& forward, const Call& backward, Random& random) {
  const Arrays results = InvokeInFloat64(forward, forward.inputs);
  std::vector<Tensor> saved = backward.inputs;
  for (size_t input = 1; input < saved.size(); ++input) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (saved[input].values == forward.outputs[i].tensor.values) {
        saved[input].values = ValuesOf(results[i]);
      }
    }
  }
  const Arrays gradients = InvokeInFloat64(backward, saved);
  const Values& dy = saved[0].values;

  for (size_t input = 0; input < gradients.size(); ++input) {
    if (forward.inputs[input].dtype != kCaseType) continue;
    const Tensor direction = random.Normal(forward.inputs[input].shape);
    const auto moved_by = [&](double step) {
      std::vector<Tensor> inputs = forward.inputs;
      for (dim_t i = 0; i < direction.size(); ++i) inputs[input][i] += step * direction[i];
      return ValuesOf(InvokeInFloat64(forward, inputs)[0]);
    };
    const Values above = moved_by(kStep);
    const Values below = moved_by(-kStep);
    double slope = 0;
    for (size_t i = 0; i < dy.size(); ++i) slope += dy[i] * (above[i] - below[i]) / (2 * kStep);

    const Values gradient = ValuesOf(gradients[input]);
    const double claimed = Dot(gradient, direction.values);
    const double scale = std::sqrt(Dot(gradient, gradient) + Dot(dy, dy));
    if (!(std::abs(slope - claimed) <= kGradientTolerance * scale)) {
      return Text("the gradient of input ", input, " gives a slope of ", claimed,
                  " and finite differences give ", slope, "\nin ", Describe(forward));
    }
  }
  return "";
}

std::string CheckCase(const Case& test_case, Random& random, const std::string& rerun_command,
                      Coverage* coverage) {
  const Call& forward = test_case.forward;
  std::string fault = RunTrial(forward, forward, random, rerun_command, coverage);
  if (!fault.empty() || !test_case.backward) return fault;
  fault = RunTrial(*test_case.backward, forward, random, rerun_command, coverage);
  if (!fault.empty() || !test_case.differentiable || random.dtype() != kFloat64) return fault;
  try {
    return CheckGradients(forward, *test_case.backward, random);
  } catch (const std::exception& error) {
    return Text("exception in finite differences: ", error.what(), "\nin ", Describe(forward));
  }
}

}  // namespace

Coverage CheckCases(int count, const Generator& generate, const Types& types) {
  Coverage coverage;
  const std::vector<int> numbers = CaseNumbers(count);
  coverage.complete = static_cast<int>(numbers.size()) >= count;
  for (const int number : numbers) {
    Random random(CaseSeed(number), types[number % types.size()]);
    const std::string rerun_command = RerunCommand(number);
    const std::string fault = CheckCase(generate(random), random, rerun_command, &coverage);
    if (!fault.empty()) {
      ADD_FAILURE() << fault << "\n  rerun: " << rerun_command;
      coverage.complete = false;
      break;
    }
  }
  return coverage;
}

void ExpectReached(const Coverage& coverage, const std::vector<std::string>& kernels) {
  if (!coverage.complete) return;
  EXPECT_TRUE(coverage.went_parallel);
  for (const std::string& kernel : kernels) EXPECT_TRUE(coverage.Ran(kernel)) << kernel;
}

Coverage CheckCall(const Call& call, int count) {
  return CheckCases(count, [&](Random&) { return Case{call}; }, {kFloat32});
}

}  // namespace dnnl_ops::test
