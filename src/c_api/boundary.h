// What every function of the C interface does: check its pointers, and turn errors into a status.
#pragma once

#include <cstddef>

#include "base/error.h"
#include "dnnl_ops/c_api.h"

namespace dnnl_ops::c_api {

// Records the exception that is being handled as this thread's last error.
dnnl_ops_status NoteFailure(const char* function);

template <typename Work>
dnnl_ops_status Guard(const char* function, const Work& work) try {
  work();
  return DNNL_OPS_OK;
} catch (...) {
  return NoteFailure(function);
}

// The pointer, which must not be null.
template <typename T>
T* Given(T* pointer, const char* name) {
  Require(pointer != nullptr, name, " is null");
  return pointer;
}

// A list may be null only if it is empty.
template <typename T>
T* GivenList(T* list, size_t count, const char* name) {
  return count == 0 ? list : Given(list, name);
}

template <typename T>
T* GivenEntry(T* const* list, size_t index, const char* name) {
  Require(Given(list, name)[index] != nullptr, name, "[", index, "] is null");
  return list[index];
}

}  // namespace dnnl_ops::c_api
