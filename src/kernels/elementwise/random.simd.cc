#include "kernels/elementwise/kernels.h"
#include "kernels/math/trigonometric.h"

namespace dnnl_ops {
namespace simd {
namespace {

// MurmurHash3's finaliser: each bit of the input flips about half of the output's.
DNNL_OPS_INLINE BitsVec Scramble(BitsVec bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6b;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return bits ^ bits >> 16;
}

// The bits of the draws from `first` on.
DNNL_OPS_INLINE BitsVec BitsAt(uint64_t key, int64_t first) {
  const BitsVec counter =
      reinterpret_cast<BitsVec>(LaneIndices()) + static_cast<uint32_t>(first + key);
  return Scramble(Scramble(counter) ^ static_cast<uint32_t>(key >> 32));
}

DNNL_OPS_INLINE Vec SignedToFloats(BitsVec bits) {
  return __builtin_convertvector(reinterpret_cast<IntVec>(bits), Vec);
}

void Uniform(uint64_t key, float* dst, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    StoreUpTo(dst + at, SignedToFloats(BitsAt(key, at) >> 8) * 0x1p-24f, count - at);
  }
}

// The Box-Muller transform. The two coordinates of a point go to the two halves of a group, so the
// order does not depend on the width of a vector. The angle covers half a turn, where Taylor's
// series are exact enough, and a spare bit chooses the half.
void Normal(uint64_t key, float* dst, int64_t count) {
  constexpr int64_t kHalf = RandomKernels::kNormalGroup / 2;
  constexpr int kVectors = kHalf / kLanes;
  using P = Pack<kVectors>;
  for (int64_t at = 0; at < count; at += 2 * kHalf) {
    P unit, angle, side;
    DNNL_OPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const BitsVec bits = BitsAt(key, at + i * kLanes);
      unit.part[i] = (SignedToFloats(bits >> 1) + 0.5f) * 0x1p-31f;
      side.part[i] = FromBits(bits << 31);
      angle.part[i] = SignedToFloats(BitsAt(key, at + kHalf + i * kLanes)) * (kPi * 0x1p-32f);
    }
    const P radius = WithSignOf(side, Sqrt(Abs(Log(unit) * 2.0f)));
    const P s = angle * angle;
    const P x = radius * Polynomial(s, 1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320,
                                    -1.0f / 3628800, 1.0f / 479001600);
    const P y =
        radius * angle *
        Polynomial(s, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880, -1.0f / 39916800);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      Store(dst + at + i * kLanes, x[i]);
      Store(dst + at + kHalf + i * kLanes, y[i]);
    }
  }
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(RandomKernels, &simd::Uniform, &simd::Normal)

}  // namespace dnnl_ops
