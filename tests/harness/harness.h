// What an operator's test uses. It supplies cases with their right answers; the harness supplies
// every way of making the call. See docs/testing.md.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "harness/call.h"
#include "harness/suite.h"

namespace dnnl_ops::test {

struct Case {
  Call forward;
  // Its first input is the gradient of the forward's first output, and its output i is the gradient
  // of the forward's input i.
  std::optional<Call> backward = std::nullopt;
  // Whether finite differences of the forward call should agree with the backward one.
  bool differentiable = true;
};

using Generator = std::function<Case(Random& random)>;
using Types = std::vector<int>;

// Cases take the types in turn.
inline const Types kComputeTypes = {kFloat32, kFloat32, kFloat32, kFloat64, kFloat32};
inline const Types kAllTypes = {kFloat32, kFloat64, kFloat16, kBfloat16, kInt8,   kFloat32,
                                kUint8,   kInt32,   kInt64,   kBool,     kFloat32};

// Runs a trial of each direction of `count` cases, and checks the gradients of the float64 ones by
// finite differences. Stops at the first case that fails.
Coverage CheckCases(int count, const Generator& generate, const Types& types = kComputeTypes);

// Runs many trials of one float32 call.
Coverage CheckCall(const Call& call, int count = 16);

// Attribute values.
inline const char* Flag(bool value) { return value ? "True" : "False"; }

}  // namespace dnnl_ops::test
