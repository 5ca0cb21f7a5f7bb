// A call of an operator with its right answer, and the trial that makes it in one random way.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "harness/compare.h"
#include "harness/random.h"

namespace dnnl_ops::test {

using Attributes = std::unordered_map<std::string, std::string>;
using Arrays = std::vector<NDArray>;
using Requests = std::vector<OpReqType>;
using Function = void (*)(const NodeAttrs&, const OpContext&, const Arrays&, const Requests&,
                          const Arrays&);

// Gives a DNNL* function of one input and one output the signature of the others.
template <auto kFunction>
void Unary(const NodeAttrs& attrs, const OpContext& ctx, const Arrays& inputs, const Requests& req,
           const Arrays& outputs) {
  kFunction(attrs, ctx, inputs.at(0), req.at(0), outputs.at(0));
}

struct Call {
  std::string op;
  Attributes attributes;
  // Null for forms that only Invoke takes.
  Function function = nullptr;
  std::vector<Tensor> inputs;
  std::vector<Expected> outputs;
  // False where the inputs do not tell the outputs' shapes, so that Invoke cannot allocate them.
  bool infers_outputs = true;
  // Drawn anew for each trial unless they are set.
  std::optional<bool> is_train = std::nullopt;
  std::optional<MathMode> math = std::nullopt;
  // What the call leaves in the inputs that it changes, by their index.
  std::map<size_t, Expected> modified = {};
};

struct Case {
  Call forward;
  // Its first input is the gradient of the forward's first output, and its output i is the gradient
  // of the forward's input i.
  std::optional<Call> backward = std::nullopt;
  // Whether finite differences of the forward call should agree with the backward one.
  bool differentiable = true;
};

// Attribute values.
inline const char* Flag(bool value) { return value ? "True" : "False"; }

// What the trials have reached.
struct Coverage {
  // Whether the name of a kernel that ran contains `part`.
  bool Ran(const std::string& part) const;

  std::set<std::string> kernels;
  bool went_parallel = false;
  // False after a failure and in a reduced run, which may miss what a full one reaches.
  bool complete = true;
};

// Draws the entry point, math mode, training flag, requests, placements and aliasing, and makes the
// call with four counts of threads. Returns a report of the first fault, or "".
// The DNNL* function is mostly given the attributes of `forward`, which may be `call` itself.
std::string RunTrial(const Call& call, const Call& forward, Random& random,
                     const std::string& rerun_command, Coverage* coverage);

std::string Describe(const Call& call);

}  // namespace dnnl_ops::test
