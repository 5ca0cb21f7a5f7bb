// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "dnnl_ops/export.h"

namespace dnnl_ops {

/// Up to 12, the values are MXNet's type flags. Functions take them as `int`, as MXNet's do.
enum TypeFlag : int {
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kUint8 = 3,
  kInt32 = 4,
  kInt8 = 5,
  kInt64 = 6,
  kBool = 7,
  kBfloat16 = 12,
  kFloat8E5M2 = 13,
  kFloat8E4M3 = 14,
};

/// Bytes per element. Throws for an unknown flag.
DNNL_OPS_API size_t TypeSize(int dtype);
/// "float32", "uint8", ... Throws for an unknown flag.
DNNL_OPS_API const char* TypeName(int dtype);

/// IEEE 754 binary16. Conversion from float rounds to nearest, ties to even.
struct DNNL_OPS_API Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
  uint16_t bits;
};

/// The upper half of a float. Conversion from float rounds to nearest, ties to even.
struct DNNL_OPS_API Bfloat16 {
  Bfloat16() = default;
  explicit Bfloat16(float value);
  explicit operator float() const;
  uint16_t bits;
};

/// The upper half of a Float16. Conversion from float rounds to nearest, ties to even.
struct DNNL_OPS_API Float8E5M2 {
  Float8E5M2() = default;
  explicit Float8E5M2(float value);
  explicit operator float() const;
  uint8_t bits;
};

/// Four bits of exponent, three of fraction, and no infinity (PyTorch's and ONNX's e4m3fn).
/// Conversion from float rounds to nearest, ties to even, and gives NaN for what rounds past 448.
struct DNNL_OPS_API Float8E4M3 {
  Float8E4M3() = default;
  explicit Float8E4M3(float value);
  explicit operator float() const;
  uint8_t bits;
};

/// The flag of a C++ element type.
template <typename T>
constexpr TypeFlag TypeFlagOf() {
  using Element = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Element, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<Element, double>) {
    return kFloat64;
  } else if constexpr (std::is_same_v<Element, Float16>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<Element, Bfloat16>) {
    return kBfloat16;
  } else if constexpr (std::is_same_v<Element, Float8E5M2>) {
    return kFloat8E5M2;
  } else if constexpr (std::is_same_v<Element, Float8E4M3>) {
    return kFloat8E4M3;
  } else if constexpr (std::is_same_v<Element, uint8_t>) {
    return kUint8;
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return kInt8;
  } else if constexpr (std::is_same_v<Element, int32_t>) {
    return kInt32;
  } else if constexpr (std::is_same_v<Element, int64_t>) {
    return kInt64;
  } else {
    static_assert(std::is_same_v<Element, bool>, "not an element type of dnnl_ops");
    return kBool;
  }
}

}  // namespace dnnl_ops
