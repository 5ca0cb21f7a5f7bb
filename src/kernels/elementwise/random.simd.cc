#include "kernels/elementwise/kernels.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops {
namespace simd {
namespace {

// MurmurHash3's finaliser: each bit of the input flips about half of the output's.
DNNL_OPS_INLINE BitsVec Scramble(BitsVec bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6b;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return bits ^ bits >> 16;
}

void Uniform(uint64_t key, float* dst, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const BitsVec counter =
        reinterpret_cast<BitsVec>(LaneIndices()) + static_cast<uint32_t>(at + key);
    const BitsVec bits = Scramble(Scramble(counter) ^ static_cast<uint32_t>(key >> 32));
    StoreUpTo(dst + at,
              __builtin_convertvector(reinterpret_cast<IntVec>(bits >> 8), Vec) * 0x1p-24f,
              count - at);
  }
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(RandomKernels, &simd::Uniform)

}  // namespace dnnl_ops
