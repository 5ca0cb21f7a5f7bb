// The verbose log, and the record behind LastKernels().
#pragma once

#include <string>

#include "dnnl_ops/settings.h"

namespace dnnl_ops {

// Sends a line to the sink. Callers test GetVerbose() first, so as not to build it in vain.
void Log(const std::string& line);

// A copy of `name` that lives for good. Equal names give the same pointer.
const char* InternName(const std::string& name);

// Starts this thread's record afresh; an operator call does so first.
void ForgetKernels();
// `name` must live for good: a literal, or the result of InternName.
void NoteKernel(const char* name, Accuracy accuracy = Accuracy::kRounding);

}  // namespace dnnl_ops
