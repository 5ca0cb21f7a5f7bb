#include "dnnl_ops/types.h"

#include <cstring>

#include "base/error.h"

namespace dnnl_ops {
namespace {

struct TypeInfo {
  const char* name;
  size_t bytes;
};

// By flag. MXNet's types 8 to 11 are not ours.
constexpr TypeInfo kTypes[] = {{"float32", 4},
                               {"float64", 8},
                               {"float16", 2},
                               {"uint8", 1},
                               {"int32", 4},
                               {"int8", 1},
                               {"int64", 8},
                               {"bool", 1},
                               {},
                               {},
                               {},
                               {},
                               {"bfloat16", 2}};

const TypeInfo& InfoOf(int dtype) {
  Require(dtype >= 0 && dtype <= kBfloat16 && kTypes[dtype].name != nullptr, "unknown type flag ",
          dtype, "; the flags are 0 to 7 and 12");
  return kTypes[dtype];
}

uint32_t BitsOf(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  return bits;
}

float FloatOf(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

// value / 2^shift, to nearest with ties to even. In integers, so that no rounding mode matters.
uint32_t ShiftRounded(uint32_t value, uint32_t shift) {
  return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

constexpr uint32_t kMagnitudeMask = 0x7fffffff;
constexpr uint32_t kInfinity = 0x7f800000;
// The exponent biases of float and binary16 differ by 112.
constexpr uint32_t kBiasDifference = 112U << 23;

uint32_t HalfMagnitude(uint32_t magnitude) {
  if (magnitude > kInfinity) return 0x7e00 | ((magnitude >> 13) & 0x3ff);
  const uint32_t exponent = magnitude >> 23;
  if (exponent >= 127 + 16) return 0x7c00;
  if (exponent >= 127 - 14) return ShiftRounded(magnitude - kBiasDifference, 13);
  if (exponent < 127 - 25) return 0;
  return ShiftRounded((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
}

}  // namespace

size_t TypeSize(int dtype) { return InfoOf(dtype).bytes; }
const char* TypeName(int dtype) { return InfoOf(dtype).name; }

Float16::Float16(float value) {
  const uint32_t wide = BitsOf(value);
  bits = static_cast<uint16_t>(((wide >> 16) & 0x8000) | HalfMagnitude(wide & kMagnitudeMask));
}

Float16::operator float() const {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return FloatOf(sign | kInfinity | (magnitude << 13));
  if (magnitude >= 0x0400) return FloatOf(sign | ((magnitude << 13) + kBiasDifference));
  return FloatOf(sign | BitsOf(static_cast<float>(magnitude) * 0x1p-24f));
}

Bfloat16::Bfloat16(float value) {
  const uint32_t wide = BitsOf(value);
  const bool is_nan = (wide & kMagnitudeMask) > kInfinity;
  bits = static_cast<uint16_t>(is_nan ? (wide >> 16) | 0x40 : ShiftRounded(wide, 16));
}

Bfloat16::operator float() const { return FloatOf(uint32_t{bits} << 16); }

}  // namespace dnnl_ops
