// Helpers for arrays whose element type is known only at run time.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "dnnl_ops/types.h"
#include "runtime/parallel.h"
#include "runtime/target.h"

namespace dnnl_ops {

inline int64_t ElementBytes(int dtype) {
  return dtype == kFloat32 ? 4 : static_cast<int64_t>(TypeSize(dtype));
}

// Calls body(float{}) or body(double{}).
template <typename Body>
void WithFloatType(int dtype, const Body& body) {
  dtype == kFloat32 ? body(float{}) : body(double{});
}

// Null stays null.
inline const void* Advance(const void* array, int64_t bytes) {
  return array != nullptr ? static_cast<const char*>(array) + bytes : nullptr;
}
inline void* Advance(void* array, int64_t bytes) {
  return array != nullptr ? static_cast<char*>(array) + bytes : nullptr;
}

// What it costs to read or write so many bytes in the outer caches.
constexpr int64_t TrafficCycles(int64_t bytes) { return bytes / 32; }

// What a kernel costs that takes `cycles_per_vector` for 8 floats with AVX2, or for one double.
constexpr int64_t KernelCycles(int dtype, int64_t count, int64_t cycles_per_vector) {
  return dtype == kFloat32 ? count * cycles_per_vector / 8 : count * cycles_per_vector;
}

// ParallelFor over elements, cut where workers share no cache line.
template <typename Body>
void ParallelForElements(int64_t count, int64_t cycles, const Body& body) {
  constexpr int64_t kGrain = 64;
  ParallelFor(CeilDiv(count, kGrain), cycles,
              [&](int64_t begin, int64_t end) { body(begin * kGrain, Min(end * kGrain, count)); });
}

}  // namespace dnnl_ops
