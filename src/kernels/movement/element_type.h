// From type flags to C++ types, and the scalar rule for conversion to an integer.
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
