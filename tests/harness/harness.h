// What an operator's test uses. It supplies cases with their right answers; the harness supplies
// every way of making the call. See docs/testing.md.
#pragma once

#include <functional>
#include <vector>

#include "harness/call.h"
#include "harness/suite.h"

namespace dnnl_ops::test {

using Generator = std::function<Case(Random& random)>;
using Types = std::vector<int>;

// Cases take the types in turn.
inline const Types kComputeTypes = {kFloat32, kBfloat16, kFloat32, kFloat64,
                                    kFloat32, kFloat16,  kFloat32};
inline const Types kAllTypes = {kFloat32, kFloat64,    kFloat16,   kBfloat16, kInt8,
                                kFloat32, kUint8,      kInt32,     kInt64,    kBool,
                                kFloat32, kFloat8E5M2, kFloat8E4M3};

// Runs a trial of each direction of `count` cases, and checks the gradients of the float64 ones by
// finite differences. Stops at the first case that fails.
Coverage CheckCases(int count, const Generator& generate, const Types& types = kComputeTypes);

// Runs many trials of one float32 call.
Coverage CheckCall(const Call& call, int count = 16);

// Guards a generator against missing what it is there for: kernels with these words in their
// names, and several threads at work.
void ExpectReached(const Coverage& coverage, const std::vector<std::string>& kernels = {});

}  // namespace dnnl_ops::test
