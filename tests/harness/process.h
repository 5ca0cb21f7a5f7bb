// Checks that need a process of their own.
#pragma once

#include <functional>

#include "harness/call.h"

namespace dnnl_ops::test {

#if defined(DNNL_OPS_SANITIZER_address) || defined(DNNL_OPS_SANITIZER_thread)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

// A child that hangs is ended by an alarm.
void ExpectInForkedChild(const std::function<void()>& checks);

// Runs the checks in a new copy of the program, which has read no setting and generated no code.
void ExpectInNewProcess(const Attributes& variables, const char* stderr_pattern, void (*checks)());

// A number from /proc/self/status, such as that after "Threads:".
int64_t ProcessStatus(const std::string& key);

}  // namespace dnnl_ops::test
