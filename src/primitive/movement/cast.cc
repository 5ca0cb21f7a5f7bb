// Conversions go through float32 wherever that rounds at most once.

#include <cmath>
#include <cstring>

#include "base/element_type.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/reorder.h"

namespace dnnl_ops {
namespace {

// An inexact result gets an odd last bit, so that rounding it again, to fewer bits, is as good as
// rounding the value itself. long double holds every int64 and double.
float RoundToOdd(long double value) {
  const auto rounded = static_cast<float>(value);
  if (rounded == value || std::isnan(rounded)) return rounded;
  auto bits = __builtin_bit_cast(uint32_t, rounded);
  if (std::fabs(rounded) > std::fabs(value)) --bits;
  return __builtin_bit_cast(float, bits | 1);
}

template <typename From>
void CastWide(const void* src, int dst_dtype, void* dst, int64_t count) {
  using Widest = std::conditional_t<std::is_integral_v<From>, int64_t, double>;
  WithElementType(dst_dtype, [&](auto type) {
    using To = decltype(type);
    for (int64_t i = 0; i < count; ++i) {
      const Widest value = static_cast<const From*>(src)[i];
      To& result = static_cast<To*>(dst)[i];
      if constexpr (kIsNarrowFloat<To>) {
        result = To(RoundToOdd(value));
      } else if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
        result = Saturate<To>(value);
      } else {
        result = static_cast<To>(value);
      }
    }
  });
}

}  // namespace

void CastPart(const CastKernels& kernels, int src_dtype, const void* src, int dst_dtype, void* dst,
              int64_t count) {
  if (src_dtype == dst_dtype) {
    std::memmove(dst, src, count * ElementBytes(src_dtype));
  } else if (src_dtype == kFloat32) {
    kernels.from_float(dst_dtype, static_cast<const float*>(src), dst, count);
  } else if (dst_dtype == kFloat32) {
    kernels.to_float(src_dtype, src, static_cast<float*>(dst), count);
  } else if (src_dtype == kFloat64) {
    CastWide<double>(src, dst_dtype, dst, count);
  } else if (src_dtype == kInt64) {
    CastWide<int64_t>(src, dst_dtype, dst, count);
  } else if (src_dtype == kInt32) {
    CastWide<int32_t>(src, dst_dtype, dst, count);
  } else {
    constexpr int64_t kChunk = 1024;
    float floats[kChunk];
    for (int64_t at = 0; at < count; at += kChunk) {
      const int64_t size = Min(kChunk, count - at);
      kernels.to_float(src_dtype, Advance(src, at * ElementBytes(src_dtype)), floats, size);
      kernels.from_float(dst_dtype, floats, Advance(dst, at * ElementBytes(dst_dtype)), size);
    }
  }
}

void RunCast(int src_dtype, const void* src, int dst_dtype, void* dst, int64_t count) {
  const CastKernels& kernels = GetKernels<CastKernels>();
  const int64_t src_bytes = ElementBytes(src_dtype);
  const int64_t dst_bytes = ElementBytes(dst_dtype);
  ParallelForElements(count, count / 4, [&](int64_t begin, int64_t end) {
    CastPart(kernels, src_dtype, Advance(src, begin * src_bytes), dst_dtype,
             Advance(dst, begin * dst_bytes), end - begin);
  });
}

}  // namespace dnnl_ops
