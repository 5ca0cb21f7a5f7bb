// How a primitive asks for its weights in a form of its own, without knowing who keeps them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "dnnl_ops/settings.h"
#include "runtime/scratch.h"

namespace dnnl_ops {

// Together with the weights' contents, shape and type, this determines every byte of a pack.
// It includes the ISA, and leaves out whatever does not matter, such as the batch size.
struct PackFormat {
  std::vector<int64_t> words;
  size_t bytes = 0;

  bool operator==(const PackFormat& other) const {
    return bytes == other.bytes && words == other.words;
  }
};

// Keeps packed copies of one array of weights from call to call.
class PackStore {
 public:
  // The pack in `format`, made by fill(memory) unless a fresh one is at hand. It is aligned to a
  // cache line, and stays valid until this object is asked again or ends.
  virtual const void* Get(const PackFormat& format, const std::function<void(void*)>& fill) = 0;

  // For weights that went into a pack which another store keeps.
  virtual void NotePacked() {}

 protected:
  ~PackStore() = default;
};

struct Weights {
  // Dense and row-major, unless the descriptor gives strides.
  const void* data = nullptr;
  // Null where a pack could go stale or would not be used again. Primitives then pack as they go.
  PackStore* packs = nullptr;
};

enum class PackKind {
  kMatmul,
  kDirect,
  kWindows,
  kGather,
  kWinograd,
  kDepthwise,
  kScatter,
  kRnn,
  kInt8
};

inline PackFormat MakePackFormat(PackKind kind, Isa isa, int64_t floats,
                                 std::vector<int64_t> details) {
  details.insert(details.end(), {static_cast<int64_t>(kind), static_cast<int64_t>(isa)});
  return {std::move(details), static_cast<size_t>(floats) * sizeof(float)};
}

// The kept pack of float32 weights, or null if none may be kept.
template <typename Pack>
const float* KeptPack(const Weights& weights, const PackFormat& format, const Pack& pack) {
  if (weights.packs == nullptr) return nullptr;
  return static_cast<const float*>(
      weights.packs->Get(format, [&pack](void* to) { pack(static_cast<float*>(to)); }));
}

// The kept pack, or else a new one in `scratch`.
template <typename Pack>
const float* WholePack(const Weights& weights, const PackFormat& format, Scratch& scratch,
                       const Pack& pack) {
  if (const float* kept = KeptPack(weights, format, pack)) return kept;
  auto* fresh = static_cast<float*>(scratch.TakeBytes(format.bytes));
  pack(fresh);
  return fresh;
}

}  // namespace dnnl_ops
