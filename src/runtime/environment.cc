#include "runtime/environment.h"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "base/text.h"

namespace dnnl_ops {
namespace {

std::string TrimmedValue(const char* name) {
  const char* raw = std::getenv(name);
  return std::string(Trim(raw == nullptr ? "" : raw));
}

std::nullopt_t Ignore(const char* name, const std::string& value, const std::string& expected) {
  std::fprintf(stderr, "dnnl_ops: ignoring %s=%s: expected %s\n", name, value.c_str(),
               expected.c_str());
  return std::nullopt;
}

}  // namespace

std::optional<int> ChoiceFromEnvironment(const char* name,
                                         std::initializer_list<const char*> choices) {
  const std::string value = TrimmedValue(name);
  if (value.empty()) return std::nullopt;
  std::string expected = "one of";
  int index = 0;
  for (const char* choice : choices) {
    if (EqualInAnyCase(value, choice)) return index;
    expected += index++ == 0 ? " " : ", ";
    expected += choice;
  }
  return Ignore(name, value, expected);
}

void SetFromEnvironment(const char* name, FunctionRef<void(const std::string&)> set) {
  const std::string value = TrimmedValue(name);
  try {
    if (!value.empty()) set(value);
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "dnnl_ops: ignoring %s=%s: %s\n", name, value.c_str(), error.what());
  }
}

std::optional<int64_t> NumberFromEnvironment(const char* name, int64_t most) {
  const std::string value = TrimmedValue(name);
  if (value.empty()) return std::nullopt;
  int64_t number = -1;
  if (ParseWhole(value, number) && number >= 0 && number <= most) return number;
  return Ignore(name, value, "a whole number from 0 to " + std::to_string(most));
}

std::optional<int64_t> OpenMpBytesFromEnvironment(const char* name) {
  std::string value = TrimmedValue(name);
  constexpr std::string_view kUnits = "bkmgt";
  size_t unit = 1;
  // LLVM's runtime also reads "512MB", in which the first letter counts.
  while (!value.empty() && kUnits.find(LowerCase(value.back())) != std::string_view::npos) {
    unit = kUnits.find(LowerCase(value.back()));
    value.pop_back();
  }
  int64_t number = 0;
  if (!ParseWhole(Trim(value), number) || number < 0 || number > INT64_MAX >> 10 * unit)
    return std::nullopt;
  return number << 10 * unit;
}

}  // namespace dnnl_ops
