// The lists of arrays that an operator can take. They depend on its attributes, so they are found
// by trying sample values of those.
#pragma once

#include <dnnl_ops/registry.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dnnl_ops::tools {

using Names = std::vector<std::string>;
using Settings = std::map<std::string, std::string>;

struct Arguments {
  Names inputs;
  // Those after it may be left out, all together.
  size_t required_inputs = 0;
  Names outputs;
};

struct Form {
  // What sets it apart from the first form.
  Settings changes;
  Arguments forward;
  // Empty if there is no backward operator, or if it refuses these attributes.
  std::optional<Arguments> backward;
};

// The main name of `_backward_<name>`, or "" if there is no such operator.
std::string BackwardOf(const std::string& name);

// AttributeInfo::type, taken apart.
struct AttributeType {
  explicit AttributeType(const AttributeInfo& attribute);

  std::string values;
  // Empty if the attribute is required.
  std::string default_value;
};

// The form with as many defaults as the operator accepts, and then each that a change of one or two
// attributes gives, in that order. Lists may recur. Throws if no sample values are accepted.
std::vector<Form> FormsOf(const std::string& name);

}  // namespace dnnl_ops::tools
