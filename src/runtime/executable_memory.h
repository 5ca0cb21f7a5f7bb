#pragma once

#include <cstddef>

namespace dnnl_ops {

// Copies position-independent code into pages that last for good, and that are never writable and
// executable at once. Gives null if the system refuses to let them be executed.
void* PublishCode(const void* code, size_t bytes);

// Whether PublishCode has ever given null.
bool ExecutableMemoryRefused();
size_t PublishedCodeBytes();

}  // namespace dnnl_ops
