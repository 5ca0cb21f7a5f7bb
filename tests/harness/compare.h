// The one place that says how close a result must be.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "harness/tensor.h"

namespace dnnl_ops::test {

// An output according to a reference, with the two facts that its tolerance follows from.
struct Expected {
  Tensor tensor;
  // How many numbers are combined into one element. 0 means that it is only copied.
  dim_t terms = 0;
  // The usual size of intermediate results. An element that cancels to less keeps their error.
  double magnitude = 0;
  // False where the library promises no values.
  bool specified = true;
  // Set where the arithmetic may be done in another type than the output's.
  std::optional<int> computed_in = std::nullopt;
};

inline Expected Exactly(Tensor tensor) { return {std::move(tensor)}; }
// Each element is a sum of `terms` products of standard normal numbers.
Expected SumOfProducts(Tensor tensor, dim_t terms);

enum class Algorithm { kTextbook, kWinograd };

// Describes the worst element that is out of tolerance, or returns "" if there is none. NaN and
// the infinities match only themselves. `added_to`, unless empty, is what the output held before
// a kAddTo.
std::string Mismatch(const Values& actual, const Expected& expected, int dtype,
                     Algorithm algorithm = Algorithm::kTextbook, const Values& added_to = {});

// Describes the first element whose bits differ, or returns "". All NaNs count as one.
std::string BitMismatch(const Values& actual, const Values& expected);

}  // namespace dnnl_ops::test
