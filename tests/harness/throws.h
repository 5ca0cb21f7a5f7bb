#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace dnnl_ops::test {

// Succeeds if `action` throws a std::runtime_error whose message has all of `words`.
inline testing::AssertionResult ThrowsNaming(const std::vector<std::string>& words,
                                             const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    const std::string message = error.what();
    for (const std::string& word : words) {
      if (message.find(word) != std::string::npos) continue;
      return testing::AssertionFailure() << '"' << word << "\" is not in: " << message;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace dnnl_ops::test

// Checks that `statement` throws an error that mentions each of the remaining arguments.
#define EXPECT_ERROR(statement, ...) \
  EXPECT_TRUE(::dnnl_ops::test::ThrowsNaming({__VA_ARGS__}, [&] { statement; }))
