// From type flags to C++ types and their kinds. Safe to use in *.simd.cc files.
#pragma once

#include <cstdint>
#include <limits>

#include "dnnl_ops/types.h"

namespace dnnl_ops {

// Calls body(T{}) with the type that `dtype` names.
template <typename Body>
[[gnu::always_inline]] static inline void WithElementType(int dtype, const Body& body) {
  switch (dtype) {
    case kFloat32:
      return body(float{});
    case kFloat64:
      return body(double{});
    case kFloat16:
      return body(Float16{});
    case kBfloat16:
      return body(Bfloat16{});
    case kFloat8E5M2:
      return body(Float8E5M2{});
    case kFloat8E4M3:
      return body(Float8E4M3{});
    case kUint8:
      return body(uint8_t{});
    case kInt8:
      return body(int8_t{});
    case kInt32:
      return body(int32_t{});
    case kInt64:
      return body(int64_t{});
    default:
      return body(bool{});
  }
}

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <typename T>
constexpr bool kIsFloat8 = std::is_same_v<T, Float8E5M2> || std::is_same_v<T, Float8E4M3>;
template <typename T>
constexpr bool kIsNarrowFloat = kIsHalf<T> || kIsFloat8<T>;

[[gnu::always_inline]] constexpr bool IsHalf(int dtype) {
  return dtype == kFloat16 || dtype == kBfloat16;
}
[[gnu::always_inline]] constexpr bool IsFloat8(int dtype) {
  return dtype == kFloat8E5M2 || dtype == kFloat8E4M3;
}
[[gnu::always_inline]] constexpr bool IsNarrowFloat(int dtype) {
  return IsHalf(dtype) || IsFloat8(dtype);
}
[[gnu::always_inline]] constexpr bool IsFloat(int dtype) {
  return dtype == kFloat32 || dtype == kFloat64 || IsNarrowFloat(dtype);
}
// The type in which arithmetic on arrays of `dtype` is done.
[[gnu::always_inline]] constexpr int ComputeType(int dtype) {
  return IsNarrowFloat(dtype) ? kFloat32 : dtype;
}

// The encoding of Float16, Float8E5M2 or Float8E4M3.
template <typename T>
struct NarrowFormat {
  static constexpr bool kHasInfinity = !std::is_same_v<T, Float8E4M3>;
  static constexpr uint32_t kBias = kHasInfinity ? 15 : 7;
  static constexpr uint32_t kFractionBits = sizeof(T) == 2 ? 10 : kHasInfinity ? 2 : 3;
  static constexpr uint32_t kSign = 1U << (8 * sizeof(T) - 1);
  // The first magnitude that is not finite.
  static constexpr uint32_t kOverflow = kHasInfinity ? 31U << kFractionBits : kSign - 1;
  static constexpr uint32_t kNan = kOverflow | 1U << (kFractionBits - 1);
  // The smallest subnormal.
  static constexpr float kLeast = 1.0f / (1U << (kBias + kFractionBits - 1));
  // What takes a float's fraction, and its exponent, to this format.
  static constexpr uint32_t kDroppedBits = 23 - kFractionBits;
  static constexpr uint32_t kRebias = (127 - kBias) << 23;
};

// Drops the fraction and saturates. NaN gives 0.
template <typename Integer, typename From>
[[gnu::always_inline]] static inline Integer Saturate(From value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  constexpr Integer kHighest = std::numeric_limits<Integer>::max();
  if (value >= static_cast<From>(kHighest)) return kHighest;
  if (value > static_cast<From>(kLowest)) return static_cast<Integer>(value);
  return value < 0 ? kLowest : 0;
}

}  // namespace dnnl_ops
