#include "graph/program/constant_pool.h"

#include <unordered_map>

#include "base/error.h"
#include "ndarray/array.h"
#include "runtime/lock.h"

namespace dnnl_ops::graph {
namespace {

using Pool = std::unordered_map<std::string, std::weak_ptr<const NDArray>>;

// Guarded by LockName::kGraph.
Pool& ThePool() {
  static Pool& pool = *new Pool();
  return pool;
}

}  // namespace

void AllowSwapping(const NDArray& constant) {
  // The rest of a view's storage is not ours, and may be written at any time.
  if (!constant.IsView()) detail::ArrayBridge::Find(constant)->storage().AllowSwapping();
}

void NoteCopied(const NDArray& constant, const NDArray& copy) {
  Storage& storage = detail::ArrayBridge::Find(constant)->storage();
  if (copy.shape().Size() >= constant.shape().Size()) storage.SwapOut();
}

void NoteLookedUp(const NDArray& table) { detail::ArrayBridge::Find(table)->storage().SwapOut(); }

bool AreSameView(const NDArray& first, const NDArray& second) {
  const detail::Array& a = *detail::ArrayBridge::Find(first);
  const detail::Array& b = *detail::ArrayBridge::Find(second);
  return a.data() == b.data() && a.dtype() == b.dtype() && a.layout() != nullptr &&
         b.layout() != nullptr && *a.layout() == *b.layout();
}

ConstantArray FindConstant(const std::string& recipe) {
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  const auto found = ThePool().find(recipe);
  return found == ThePool().end() ? nullptr : found->second.lock();
}

ConstantArray ShareConstant(const std::string& recipe, const NDArray& array) {
  AllowSwapping(array);
  ConstantArray made = std::make_shared<const NDArray>(array);
  if (recipe.empty()) return made;
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  std::weak_ptr<const NDArray>& entry = ThePool()[recipe];
  if (ConstantArray earlier = entry.lock()) return earlier;
  entry = made;
  return made;
}

ConstantArray ReorderConstant(const std::string& recipe, const NDArray& array,
                              const Layout& layout) {
  const std::string reordered = recipe.empty() ? "" : StrCat("in ", layout, recipe);
  const ConstantArray earlier = FindConstant(reordered);
  return earlier ? earlier : ShareConstant(reordered, array.Reorder(layout));
}

void ForgetUnusedConstants() {
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  for (auto entry = ThePool().begin(); entry != ThePool().end();) {
    entry = entry->second.expired() ? ThePool().erase(entry) : std::next(entry);
  }
}

}  // namespace dnnl_ops::graph
