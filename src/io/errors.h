// The errors that all readers share.
#pragma once

#include <set>
#include <stdexcept>
#include <string>

#include "base/error.h"
#include "runtime/out_of_memory.h"

namespace dnnl_ops::io {

// Returns work(). Its errors get `context` in front.
template <typename Work>
auto InContext(const std::string& context, const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& error) {
    Fail(context, ": ", error.what());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(StrCat(context, ": ", error.what()));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(StrCat(context, ": out of memory"));
  }
}

inline void RefuseOperators(const std::set<std::string>& lacking) {
  std::string names;
  for (const std::string& op : lacking) names += (names.empty() ? "" : ", ") + op;
  Require(lacking.empty(), "these operators are not supported: ", names);
}

}  // namespace dnnl_ops::io
