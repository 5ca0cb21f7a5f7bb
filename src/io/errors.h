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

// What a model needs and the library lacks.
struct Lacks {
  std::set<std::string> operators;
  // Whole statements.
  std::set<std::string> others;
};

// Throws one error that names all of it, if there is any.
inline void Refuse(const Lacks& lacks) {
  std::string text;
  for (const std::string& op : lacks.operators)
    text += (text.empty() ? "these operators are not supported: " : ", ") + op;
  for (const std::string& other : lacks.others) text += (text.empty() ? "" : "; ") + other;
  Require(text.empty(), text);
}

}  // namespace dnnl_ops::io
