#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/function_ref.h"

namespace dnnl_ops {

// All give nothing for a variable that is unset or empty. They ignore surrounding spaces. All but
// the last report a value that they cannot understand on stderr.

// The index of the variable's value among `choices`, in any letter case.
std::optional<int> ChoiceFromEnvironment(const char* name,
                                         std::initializer_list<const char*> choices);
// Calls `set` with the value, which it may refuse by throwing.
void SetFromEnvironment(const char* name, FunctionRef<void(const std::string&)> set);
// A whole number from 0 to `most`.
std::optional<int64_t> NumberFromEnvironment(const char* name, int64_t most);
// A size as OpenMP spells it: "512M", "16 k", or a bare number of KiB. OpenMP reports other values.
std::optional<int64_t> OpenMpBytesFromEnvironment(const char* name);

}  // namespace dnnl_ops
