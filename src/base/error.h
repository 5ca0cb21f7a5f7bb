// Misuse is reported by throwing dmlc::Error.
#pragma once

#include <locale>
#include <sstream>
#include <string>

namespace dnnl_ops {

[[noreturn]] void ThrowError(const std::string& message);

// Joins anything printable, the same in every locale.
template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.exceptions(std::ios::badbit);  // Or a lack of memory would only cut the text short.
  (text << ... << parts);
  return text.str();
}

// Unlike dmlc's CHECK, this keeps time stamps and source paths out of what users read.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  ThrowError(StrCat(parts...));
}

// The message costs nothing while the condition holds, provided that its parts are at hand.
template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (__builtin_expect(!condition, 0)) Fail(parts...);
}

}  // namespace dnnl_ops
