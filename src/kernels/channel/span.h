// Adjacent elements that go through a formula together.
#pragma once

#include "kernels/math/float64.h"
#include "kernels/simd/convert.h"
#include "kernels/simd/stream.h"

namespace dnnl_ops::simd {
namespace {

// Either 16-bit type. Telling them apart by a branch costs little, and halves their code.
struct AnyHalf {
  uint16_t bits;
};

template <typename T>
using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls body(T{}) with the type that stands for `dtype` in a kernel that computes in Real.
template <typename Real, typename Body>
DNNL_OPS_INLINE void WithStoredType(int dtype, const Body& body) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype != kFloat32) return body(AnyHalf{});
  }
  body(Real{});
}

// Without instructions for them, the conversions are too long to repeat in every loop.
#if defined(DNNL_OPS_BUILD_AVX512) || defined(DNNL_OPS_BUILD_AVX2) || defined(__aarch64__)
#define DNNL_OPS_HALF_ACCESS DNNL_OPS_ALWAYS
#else
#define DNNL_OPS_HALF_ACCESS __attribute__((noinline))
#endif

// Whole vectors, or a part of one. It has `count` elements in all.
template <int kVectors, bool kAllLanes = true>
struct VectorSpan {
  using Value = Pack<kVectors>;
  static constexpr bool kWhole = kAllLanes;

  int dtype;
  int64_t count;

  DNNL_OPS_ALWAYS int64_t lanes() const {
    if (!kWhole && count >= kLanes) __builtin_unreachable();
    return kWhole ? kLanes : count;
  }

  template <typename T>
  DNNL_OPS_ALWAYS Value Read(const T* from) const {
    return Value::Of([&](int i)
                         DNNL_OPS_ALWAYS { return LoadAsFloats(from + i * kLanes, lanes()); });
  }
  DNNL_OPS_HALF_ACCESS Value Read(const AnyHalf* from) const {
    if (dtype == kBfloat16) return Read(reinterpret_cast<const Bfloat16*>(from));
    return Read(reinterpret_cast<const Float16*>(from));
  }

  template <typename T>
  DNNL_OPS_ALWAYS void Write(T* to, const Value& value, bool stream = false) const {
    if (std::is_same_v<T, float> && kWhole && stream) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i)
        Stream(reinterpret_cast<float*>(to) + i * kLanes, value[i]);
    } else {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kVectors; ++i) StoreFloatsAs(to + i * kLanes, value[i], lanes());
    }
  }

  DNNL_OPS_HALF_ACCESS void Write(AnyHalf* to, const Value& value, bool) const {
    if (dtype == kBfloat16) return Write(reinterpret_cast<Bfloat16*>(to), value);
    Write(reinterpret_cast<Float16*>(to), value);
  }

  template <typename T>
  DNNL_OPS_ALWAYS void Prefetch(const T* at) const {
    DNNL_OPS_UNROLL
    for (size_t i = 0; i < kVectors * kLanes; i += 64 / sizeof(T)) PrefetchInOrder(at + i);
  }
};

struct ScalarSpan {
  using Value = double;
  int64_t count = 1;

  static double Read(const double* from) { return *from; }
  static void Write(double* to, double value, bool = false) { *to = value; }
  static void Prefetch(const double*) {}
};

// Calls body(span, position) on spans that cover `size` elements of T.
template <typename T, typename Body>
DNNL_OPS_INLINE void ForEachSpan(int dtype, int64_t size, const Body& body) {
  int64_t at = 0;
  if constexpr (std::is_same_v<T, double>) {
    for (; at < size; ++at) body(ScalarSpan{}, at);
  } else {
    for (; at + 4 * kLanes <= size; at += 4 * kLanes) body(VectorSpan<4>{dtype, 4 * kLanes}, at);
#pragma GCC unroll 1
    for (; at + kLanes <= size; at += kLanes) body(VectorSpan<1>{dtype, kLanes}, at);
    if (at < size) body(VectorSpan<1, false>{dtype, size - at}, at);
  }
}

}  // namespace
}  // namespace dnnl_ops::simd
