#include "graph/constant_pool.h"

#include "ndarray/array.h"
#include "runtime/lock.h"

namespace dnnl_ops::graph {

void ReleaseIfMapped(const NDArray& constant) {
  const Storage& storage = detail::ArrayBridge::Find(constant)->storage();
  if (storage.is_in_file()) ReleaseFilePages(storage.data(), storage.data_end() - storage.data());
}

ConstantArray ConstantPool::Find(const std::string& recipe) {
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  const auto found = arrays_.find(recipe);
  return found == arrays_.end() ? nullptr : found->second.lock();
}

ConstantArray ConstantPool::Share(const std::string& recipe, const NDArray& array) {
  ConstantArray made = std::make_shared<const NDArray>(array);
  if (recipe.empty()) return made;
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  std::weak_ptr<const NDArray>& entry = arrays_[recipe];
  if (ConstantArray earlier = entry.lock()) return earlier;
  entry = made;
  return made;
}

void ConstantPool::ForgetUnused() {
  const std::lock_guard lock(LibraryMutex(LockName::kGraph));
  for (auto entry = arrays_.begin(); entry != arrays_.end();) {
    entry = entry->second.expired() ? arrays_.erase(entry) : std::next(entry);
  }
}

}  // namespace dnnl_ops::graph
