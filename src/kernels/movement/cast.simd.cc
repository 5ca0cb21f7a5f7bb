#include "kernels/movement/kernels.h"
#include "kernels/simd/convert.h"

namespace dnnl_ops {
namespace simd {
namespace {

template <typename From, typename To>
void Convert(const From* src, To* dst, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    StoreFloatsAs(dst + i, LoadAsFloats(src + i, kLanes), kLanes);
  }
  if (i < count) StoreFloatsAs(dst + i, LoadAsFloats(src + i, count - i), count - i);
}

void ToFloat(int dtype, const void* src, float* dst, int64_t count) {
  WithElementType(dtype,
                  [&](auto type) { Convert(static_cast<const decltype(type)*>(src), dst, count); });
}

void FromFloat(int dtype, const float* src, void* dst, int64_t count) {
  WithElementType(dtype,
                  [&](auto type) { Convert(src, static_cast<decltype(type)*>(dst), count); });
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(CastKernels, &simd::ToFloat, &simd::FromFloat)

}  // namespace dnnl_ops
