#include "harness/compare.h"

#include <algorithm>
#include <cmath>

namespace dnnl_ops::test {
namespace {

// Of the largest output: the bound that the library documents.
constexpr double kWinogradError = 2e-5;
// In units of epsilon: a vector math function at its bound of 4 ULP, and a few operations round it.
constexpr double kFormulaError = 8;
// Rounding errors add up like a random walk, to a deviation of about 0.15 epsilon * sqrt(terms)
// times the size of the partial sums when they are added one by one.
constexpr double kErrorPerRootOfTerms = 2;

double RelativeTolerance(int dtype, dim_t terms) {
  if (terms == 0) return 0;
  // Narrow types compute in float32 and round once.
  const bool narrow = IsFloating(dtype) && TypeSize(dtype) <= 2;
  const double roundings = kFormulaError + kErrorPerRootOfTerms * std::sqrt(terms);
  return narrow ? Epsilon(dtype) + roundings * Epsilon(kFloat32) : roundings * Epsilon(dtype);
}

double LargestFinite(const Expected& expected) {
  double largest = expected.magnitude;
  for (const double value : expected.tensor.values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

TShape IndexOf(dim_t position, const TShape& shape) {
  TShape index = shape;
  for (int axis = shape.ndim() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

}  // namespace

Expected SumOfProducts(Tensor tensor, dim_t terms) {
  return {std::move(tensor), terms, std::sqrt(terms)};
}

std::string Mismatch(const Values& actual, const Expected& expected, int dtype, Algorithm algorithm,
                     const Values& added_to) {
  const Tensor& tensor = expected.tensor;
  if (actual.size() != tensor.values.size()) {
    return Text(actual.size(), " elements instead of ", tensor.size());
  }
  if (!expected.specified) return "";

  const bool winograd = algorithm == Algorithm::kWinograd;
  const double textbook =
      std::max(RelativeTolerance(dtype, expected.terms),
               RelativeTolerance(expected.computed_in.value_or(dtype), expected.terms));
  const double relative = winograd ? kWinogradError : textbook;
  const double magnitude = winograd ? LargestFinite(expected) : expected.magnitude;
  const double underflow = static_cast<double>(expected.terms) * SmallestPositive(dtype);
  // Partial sums may go straight into the output, and are then rounded at its size.
  const double relative_to_prior = std::max(Epsilon(dtype), textbook);
  const bool wraps = !IsFloating(dtype);

  dim_t wrong = 0;
  double worst = 0;
  std::string report;
  for (dim_t i = 0; i < tensor.size(); ++i) {
    double wanted = added_to.empty() ? tensor[i] : tensor[i] + added_to[i];
    if (wraps) wanted = RoundTo(dtype, wanted);
    // A value past the type's range comes out as whatever it rounds to.
    if (!std::isfinite(actual[i])) wanted = RoundTo(dtype, wanted);
    if (actual[i] == wanted || (std::isnan(actual[i]) && std::isnan(wanted))) continue;

    double tolerance = relative * std::max(std::abs(tensor[i]), magnitude) + underflow;
    // A 16-bit result is then rounded.
    if (winograd && TypeSize(dtype) == 2) tolerance += Epsilon(dtype) * std::abs(tensor[i]);
    if (!added_to.empty()) {
      tolerance += relative_to_prior * std::abs(added_to[i]) + Epsilon(dtype) * std::abs(wanted);
    }
    const bool finite = std::isfinite(actual[i]) && std::isfinite(wanted);
    const double error = finite ? std::abs(actual[i] - wanted) : INFINITY;
    if (finite && error <= tolerance) continue;
    ++wrong;
    if (error <= worst) continue;
    worst = error;
    report = Text("at ", IndexOf(i, tensor.shape), ": ", actual[i], " instead of ", wanted,
                  ", tolerance ", finite ? tolerance : 0);
  }
  return wrong == 0 ? ""
                    : Text(wrong, " of ", tensor.size(), " elements are wrong; worst ", report);
}

std::string BitMismatch(const Values& actual, const Values& expected) {
  if (actual.size() != expected.size()) return "the sizes differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double b = expected[i];
    if (std::isnan(a) ? !std::isnan(b) : a != b || std::signbit(a) != std::signbit(b)) {
      return Text("element ", i, " is ", a, " instead of ", b);
    }
  }
  return "";
}

}  // namespace dnnl_ops::test
