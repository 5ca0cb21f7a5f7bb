// The one description of an operator, which Invoke, inference and the DNNL* functions all read.
#pragma once

#include <any>
#include <cstdint>
#include <vector>

#include "dnnl_ops/op_types.h"
#include "operator/traits.h"

namespace dnnl_ops {

class Call;
class Fields;
class Node;
struct HostOperator;

// The arrays on one side of an operator.
struct Ports {
  static constexpr int kAnyCount = -1;

  // Separated by spaces. A last name with a '#' stands for a numbered series. A port that is not
  // PortRole::kData has a mark after its name: ":w" for a weight, ":p" for a parameter, ":r" for a
  // running statistic, ":s" for a sum and ":h" for a hidden output.
  const char* names;
  int count;
  // A second count that is accepted, with the last arrays left out.
  int short_count = count;

  std::string Name(int index) const;
  PortRole Role(int index) const;
};

struct Signature {
  Ports inputs;
  Ports outputs;
  // Bit i is set if input i is a state that the operator may change, through Call::Modify or
  // Call::Update.
  uint32_t modified_inputs = 0;
  // Whether it changes them without OpContext::is_train too.
  bool modifies_in_inference = false;
};

struct Op {
  const char* name;
  // Separated by spaces.
  const char* aliases;
  const char* description;
  Traits traits;
  // Declares the attributes, fills them and returns the struct for NodeAttrs::parsed.
  std::any (*parse)(Fields& fields);
  // Also checks the attributes' ranges, since a caller may have filled the struct itself.
  Signature (*signature)(const NodeAttrs& attrs);
  void (*shape_rule)(Node& node);
  void (*type_rule)(Node& node);
  // Runs once the rules have passed, if some output is wanted and no input is empty.
  void (*run)(Call& call);
  // Stands in for `run` if an input is empty. Null makes the outputs zero: sums over nothing.
  void (*run_on_empty)(Call& call) = nullptr;
  // Null unless the host has registered it, and then the functions above call the host's.
  const HostOperator* host = nullptr;

  // This operator for a DNNL* function that takes other arrays than Invoke does.
  constexpr Op With(Signature (*other_signature)(const NodeAttrs&)) const {
    Op op = *this;
    op.signature = other_signature;
    return op;
  }
};

using OpList = std::vector<const Op*>;

[[noreturn]] void FailForeignAttributes(const NodeAttrs& attrs);

template <typename Param>
const Param& ParamOf(const NodeAttrs& attrs) {
  const auto* param = std::any_cast<Param>(&attrs.parsed);
  if (param == nullptr) FailForeignAttributes(attrs);
  return *param;
}

// The signature of operators with one input, one output and no attribute to check.
Signature UnarySignature(const NodeAttrs& attrs);
// Checks `num_args` and returns it.
int CheckedArgumentCount(int num_args);

// The inputs over which the kernel can write its first output without a copy.
std::vector<size_t> OverwritableInputs(const NodeAttrs& attrs);

// The operator's name, and the caller's name for this use of it.
std::string Title(const Op& op, const NodeAttrs& attrs);
// Throws the error again with that in front.
[[noreturn]] void FailInOperator(const Op& op, const NodeAttrs& attrs, const std::exception& error);

}  // namespace dnnl_ops
