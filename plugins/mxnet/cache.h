// MXNet remakes a subgraph's state on nearly every call, so all that is costly lives here.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

namespace dnnl_ops::plugin {

struct Cached {
  virtual ~Cached() = default;
  // An estimate, which may grow.
  std::atomic<size_t> bytes{0};
};

enum class Role { kText, kInference, kFolded, kTraining };

struct CacheKey {
  // The fingerprint of the subgraph's text, or of an operator's attributes.
  uint64_t subgraph = 0;
  Role role = Role::kText;
  // The fingerprint of the weights for kFolded, and of the mode and the wanted gradients for
  // kTraining.
  uint64_t variant = 0;
};

using MakeCached = std::function<std::shared_ptr<Cached>()>;

// For what a call cannot do without. It is kept even if that exceeds the capacity, but then pushes
// out all that has gone unused since it was last needed.
std::shared_ptr<Cached> FindOrMake(const CacheKey& key, const MakeCached& make);

// For folded weights, which take `bytes` and stem from the arrays that `place` identifies. Gives
// null while they are not worth making: if they keep changing, or there is no room.
std::shared_ptr<Cached> FindOrFold(const CacheKey& key, uint64_t place, size_t bytes,
                                   const MakeCached& make);

// Reads the capacity from the environment, and guards the cache against fork.
void PrepareCache();

}  // namespace dnnl_ops::plugin
