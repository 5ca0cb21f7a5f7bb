// Sums of arrays, in one pass. Narrow floats are added in float32 and rounded once.
#include "kernels/movement/kernels.h"
#include "kernels/simd/convert.h"
#include "kernels/simd/stream.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <typename T>
struct AddAsFloats {
  using Element = T;
  using Vector = Vec;
  static constexpr int64_t kWidth = kLanes;
  DNNL_OPS_INLINE Vec Read(const T* from, int64_t count) { return LoadAsFloats(from, count); }
  DNNL_OPS_INLINE void Write(T* to, Vec sum, int64_t count) { StoreFloatsAs(to, sum, count); }
  DNNL_OPS_INLINE Vec Add(Vec a, Vec b) { return a + b; }
};

// Unsigned lanes wrap.
template <typename T>
using LaneOf =
    std::conditional_t<std::is_same_v<T, double>, double,
                       std::conditional_t<sizeof(T) == 1, uint8_t,
                                          std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <typename T>
struct AddAsStored {
  using Element = T;
  typedef LaneOf<T> Vector
      __attribute__((vector_size(sizeof(Vec))));  // NOLINT(modernize-use-using)
  static constexpr int64_t kWidth = sizeof(Vec) / sizeof(T);
  DNNL_OPS_INLINE Vector Read(const T* from, int64_t count) {
    Vector value{};
    __builtin_memcpy(&value, from, count * sizeof(T));
    return value;
  }
  DNNL_OPS_INLINE void Write(T* to, Vector sum, int64_t count) {
    __builtin_memcpy(to, &sum, count * sizeof(T));
  }
  DNNL_OPS_INLINE Vector Add(Vector a, Vector b) {
    if constexpr (std::is_same_v<T, bool>)
      return a | b;
    else
      return a + b;
  }
};

// Adds kVectors vectors of `width` elements each, from element `at` on.
template <typename Adder, int kVectors>
DNNL_OPS_INLINE void SumVectors(const void* const* sources, int64_t source_count, void* dst,
                                int64_t at, int64_t width, bool stream) {
  using T = typename Adder::Element;
  typename Adder::Vector sums[kVectors];
  const T* from = static_cast<const T*>(sources[0]) + at;
  DNNL_OPS_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = Adder::Read(from + v * width, width);
  for (int64_t source = 1; source < source_count; ++source) {
    from = static_cast<const T*>(sources[source]) + at;
    DNNL_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = Adder::Add(sums[v], Adder::Read(from + v * width, width));
    }
  }
  T* to = static_cast<T*>(dst) + at;
  if constexpr (std::is_same_v<T, float> && kVectors == 4) {
    StoreFour(to, sums, stream);
  } else {
    DNNL_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) Adder::Write(to + v * width, sums[v], width);
  }
}

template <typename T>
using AdderOf = std::conditional_t<std::is_same_v<T, float> || kIsNarrowFloat<T>, AddAsFloats<T>,
                                   AddAsStored<T>>;

void Sum(int dtype, const void* const* sources, int64_t source_count, void* dst, int64_t begin,
         int64_t end, bool stream) {
  WithElementType(dtype, [=](auto type) DNNL_OPS_ALWAYS {
    using Adder = AdderOf<decltype(type)>;
    constexpr int64_t kWidth = Adder::kWidth;
    const bool streaming = stream && CanStream(static_cast<decltype(type)*>(dst) + begin);
    int64_t at = begin;
    for (; at + 4 * kWidth <= end; at += 4 * kWidth) {
      SumVectors<Adder, 4>(sources, source_count, dst, at, kWidth, streaming);
    }
    if (streaming) EndStreaming();
    for (; at < end; at += kWidth) {
      SumVectors<Adder, 1>(sources, source_count, dst, at, Min(kWidth, end - at), false);
    }
  });
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(SumKernels, &simd::Sum)

}  // namespace dnnl_ops
