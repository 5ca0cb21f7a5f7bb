#pragma once

#include <string>

#include "stress/problem.h"

namespace dnnl_ops::test {

// Pushes a problem to extremes, infers its shapes and types, and runs it if it is small. Returns
// what the library did wrong, or "". `announce` is told of the problem first, in case of a crash.
std::string TryExtremes(Problem problem, Dice& dice, void (*announce)(const std::string&));

}  // namespace dnnl_ops::test
