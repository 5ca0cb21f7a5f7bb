#pragma once

#include <string>
#include <vector>

#include "stress/problem.h"

namespace dnnl_ops::test {

// Every operator once, and again for each attribute: most of the registry is plain arithmetic.
const std::vector<std::string>& OperatorsByIntricacy();

// Pushes a problem to extremes, infers its shapes and types, and runs it if it is small. Returns
// what the library did wrong, or "". `announce` is told of the problem first, in case of a crash.
std::string TryExtremes(Problem problem, Dice& dice, void (*announce)(const std::string&));

}  // namespace dnnl_ops::test
