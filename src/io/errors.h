// The errors that all readers share.
#pragma once

#include <set>
#include <stdexcept>
#include <string>

#include "base/error.h"

namespace dnnl_ops::io {

// Returns work(). Its errors get `context` in front.
template <typename Work>
auto InContext(const std::string& context, const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& error) {
    Fail(context, ": ", error.what());
  }
}

inline void RefuseOperators(const std::set<std::string>& lacking) {
  std::string names;
  for (const std::string& op : lacking) names += (names.empty() ? "" : ", ") + op;
  Require(lacking.empty(), "these operators are not supported: ", names);
}

}  // namespace dnnl_ops::io
