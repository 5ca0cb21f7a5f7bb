// How a primitive asks for its weights in a form of its own, without knowing who keeps them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace dnnl_ops {

// Together with the weights' contents, shape and type, this determines every byte of a pack.
// It includes the ISA, and leaves out whatever does not matter, such as the batch size.
struct PackFormat {
  std::array<int64_t, 12> words{};
  size_t bytes = 0;

  bool operator==(const PackFormat& other) const {
    return bytes == other.bytes && words == other.words;
  }
};

// Keeps packed copies of one array of weights from call to call.
class PackStore {
 public:
  // The pack in `format`, made by fill(memory) unless a fresh one is at hand. It is aligned to a
  // cache line, and stays valid while this object lives. A call asks for one format at most.
  virtual const void* Get(const PackFormat& format, const std::function<void(void*)>& fill) = 0;

 protected:
  ~PackStore() = default;
};

struct Weights {
  // Dense and row-major, unless the descriptor gives strides.
  const void* data = nullptr;
  // Null where a pack could go stale or would not be used again. Primitives then pack as they go.
  PackStore* packs = nullptr;
};

}  // namespace dnnl_ops
