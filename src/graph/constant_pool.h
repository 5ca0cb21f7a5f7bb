// The computed constants of one graph, such as folded weights, which its plans share.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "dnnl_ops/ndarray.h"

namespace dnnl_ops::graph {

using ConstantArray = std::shared_ptr<const NDArray>;

// If a constant lies in a mapped file, gives back its memory. Once it has been packed or folded, it
// is seldom read again.
void ReleaseIfMapped(const NDArray& constant);

// It keeps nothing alive. An empty recipe is never found.
class ConstantPool {
 public:
  ConstantArray Find(const std::string& recipe);
  // Returns the array that is in the pool, which another thread may have put there first.
  ConstantArray Share(const std::string& recipe, const NDArray& array);
  void ForgetUnused();

 private:
  // Guarded by LockName::kGraph.
  std::unordered_map<std::string, std::weak_ptr<const NDArray>> arrays_;
};

}  // namespace dnnl_ops::graph
