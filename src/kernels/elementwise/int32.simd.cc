#include "kernels/elementwise/int32.h"

#include "kernels/elementwise/loop.h"

namespace dnnl_ops {
namespace simd {
namespace {

// Unsigned arithmetic wraps.
template <BinaryKind kKind>
DNNL_OPS_INLINE BitsVec Combine(BitsVec a, BitsVec b, [[maybe_unused]] uint32_t p) {
  if constexpr (kKind == BinaryKind::kAdd) return a + b * p;
  if constexpr (kKind == BinaryKind::kMul) return a * b;
  const IntVec less = reinterpret_cast<IntVec>(a) < reinterpret_cast<IntVec>(b);
  return kKind == BinaryKind::kMinimum ? (less ? a : b) : (less ? b : a);
}

// The loop for floats serves, since it only moves their bits.
template <BinaryKind kKind>
void Binary(const MapBlock& block) {
  const auto p = kKind == BinaryKind::kAdd ? static_cast<int32_t>(block.p) : 0;
  Map<float, float, Loop::kUnrolled, 0, 1>(block, [p](auto a, auto b) DNNL_OPS_ALWAYS {
    return decltype(a)::Of([&](int i) DNNL_OPS_ALWAYS {
      return FromBits(Combine<kKind>(ToBits(a[i]), ToBits(b[i]), static_cast<uint32_t>(p)));
    });
  });
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(Int32Kernels,
                        {&simd::Binary<BinaryKind::kAdd>, &simd::Binary<BinaryKind::kMul>, nullptr,
                         &simd::Binary<BinaryKind::kMaximum>, &simd::Binary<BinaryKind::kMinimum>})

}  // namespace dnnl_ops
