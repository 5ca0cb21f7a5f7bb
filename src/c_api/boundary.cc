#include "c_api/boundary.h"

#include <cxxabi.h>

#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <typeinfo>

#include "dnnl_ops/settings.h"

namespace dnnl_ops::c_api {
namespace {

// Recording an error must not allocate, and must work while the thread or the process ends.
thread_local char last_error[4096];

void Record(const char* function, const char* cause) {
  const size_t length = std::snprintf(last_error, sizeof last_error, "%s: %s", function, cause);
  if (length < sizeof last_error) return;
  // The cut falls between two characters of UTF-8.
  char* end = last_error + sizeof last_error - sizeof "...";
  while (end > last_error && (*end & 0xC0) == 0x80) --end;
  std::memcpy(end, "...", sizeof "...");
}

}  // namespace

dnnl_ops_status NoteFailure(const char* function) {
  try {
    throw;
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled, and stopping that would abort the process.
#endif
  } catch (const std::bad_alloc& error) {
    // The library's own kind says how much it asked for, and the standard one only its name.
    Record(function, typeid(error) == typeid(std::bad_alloc) ? "out of memory" : error.what());
    return DNNL_OPS_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    Record(function, error.what());
  } catch (...) {
    Record(function, "a function of the host's threw something that is no std::exception");
  }
  return DNNL_OPS_ERROR;
}

}  // namespace dnnl_ops::c_api

const char* dnnl_ops_version() { return dnnl_ops::GetVersion(); }
const char* dnnl_ops_last_error() { return dnnl_ops::c_api::last_error; }
