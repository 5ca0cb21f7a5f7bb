#include "dnnl_ops/types.h"

#include <algorithm>
#include <cstring>

#include "base/element_type.h"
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
                               {"bfloat16", 2},
                               {"float8_e5m2", 1},
                               {"float8_e4m3", 1}};

const TypeInfo& InfoOf(int dtype) {
  Require(dtype >= 0 && dtype <= kFloat8E4M3 && kTypes[dtype].name != nullptr, "unknown type flag ",
          dtype, "; the flags are 0 to 7 and 12 to 14");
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

// T's bits, by the rules of NarrowFormat<T>.
template <typename T>
uint32_t Narrow(float value) {
  using Format = NarrowFormat<T>;
  constexpr uint32_t kLeastExponent = 128 - Format::kBias;
  const uint32_t sign = BitsOf(value) > kMagnitudeMask ? Format::kSign : 0;
  const uint32_t magnitude = BitsOf(value) & kMagnitudeMask;
  if (magnitude > kInfinity) return sign | Format::kNan;
  const uint32_t exponent = magnitude >> 23;
  if (exponent >= kLeastExponent) {
    return sign | std::min(ShiftRounded(magnitude - Format::kRebias, Format::kDroppedBits),
                           Format::kOverflow);
  }
  const uint32_t shift = Format::kDroppedBits + kLeastExponent - exponent;
  return sign | (shift > 24 ? 0 : ShiftRounded((magnitude & 0x7fffff) | 0x800000, shift));
}

template <typename T>
float Widen(uint32_t bits) {
  using Format = NarrowFormat<T>;
  const uint32_t sign = (bits & Format::kSign) != 0 ? ~kMagnitudeMask : 0;
  const uint32_t magnitude = bits & (Format::kSign - 1);
  const uint32_t shifted = magnitude << Format::kDroppedBits;
  if (magnitude >= Format::kOverflow) return FloatOf(sign | kInfinity | shifted);
  if (shifted >= 1U << 23) return FloatOf(sign | (shifted + Format::kRebias));
  return FloatOf(sign | BitsOf(static_cast<float>(magnitude) * Format::kLeast));
}

}  // namespace

size_t TypeSize(int dtype) { return InfoOf(dtype).bytes; }
const char* TypeName(int dtype) { return InfoOf(dtype).name; }

Float16::Float16(float value) : bits(static_cast<uint16_t>(Narrow<Float16>(value))) {}
Float16::operator float() const { return Widen<Float16>(bits); }

Float8E5M2::Float8E5M2(float value) : bits(static_cast<uint8_t>(Narrow<Float8E5M2>(value))) {}
Float8E5M2::operator float() const { return Widen<Float8E5M2>(bits); }

Float8E4M3::Float8E4M3(float value) : bits(static_cast<uint8_t>(Narrow<Float8E4M3>(value))) {}
Float8E4M3::operator float() const { return Widen<Float8E4M3>(bits); }

Bfloat16::Bfloat16(float value) {
  const uint32_t wide = BitsOf(value);
  const bool is_nan = (wide & kMagnitudeMask) > kInfinity;
  bits = static_cast<uint16_t>(is_nan ? (wide >> 16) | 0x40 : ShiftRounded(wide, 16));
}

Bfloat16::operator float() const { return FloatOf(uint32_t{bits} << 16); }

}  // namespace dnnl_ops
