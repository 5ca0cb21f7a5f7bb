// Reading text, the same in every locale.
#pragma once

#include <charconv>
#include <string_view>
#include <vector>

namespace dnnl_ops {

std::string_view Trim(std::string_view text);

// The parts between separators, empty ones included.
std::vector<std::string_view> Split(std::string_view text, char separator);

// For ASCII letters alone.
constexpr char LowerCase(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}
bool EqualInAnyCase(std::string_view a, std::string_view b);

// Whether all of the text is a number that T can hold.
template <typename T>
bool ParseWhole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace dnnl_ops
