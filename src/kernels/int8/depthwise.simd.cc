#include "kernels/int8/depthwise.h"

#include "kernels/int8/words.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

constexpr int64_t kBlock = kBlockVectors * kLanes;
// With the weights and one product, these fill 16 registers.
constexpr int kMostPixels = 14;

template <bool kWhole>
void MakePairsOf(const PairArgs args) {
  uint8_t padding[kBlock];
  StoreBits(padding, SplatByte(args.zero ^ args.flip));
  const WordVec flip = SplatWord(args.flip);
  const WordVec zero = SplatWord(args.zero);
  const auto pixel = [&](int64_t x) DNNL_OPS_ALWAYS {
    const bool inside = static_cast<uint64_t>(x) < static_cast<uint64_t>(args.width);
    return inside ? args.line + x * args.pixel_stride : padding;
  };
  Unit* pairs = args.pairs;
  for (int64_t i = 0, x = args.first; i < args.count; ++i, x += args.step, pairs += kBlock) {
    const uint8_t* left = pixel(x);
    const uint8_t* right = pixel(x + args.distance);
    DNNL_OPS_UNROLL
    for (int64_t at = 0; at < kBlock; at += kLanes) {
      if (!kWhole && at >= args.channels) break;
      const int64_t count = kWhole ? kLanes : Min(kLanes, args.channels - at);
      const BitsVec both = LoadConverted<uint8_t, uint32_t>(left + at, count) |
                           LoadConverted<uint8_t, uint32_t>(right + at, count) << 16;
      StoreBits(pairs + at, (reinterpret_cast<WordVec>(both) ^ flip) - zero);
    }
  }
}

void MakePairs(const PairArgs& args) {
  const bool has_room = args.end - args.line >= (args.width - 1) * args.pixel_stride + kBlock;
  has_room ? MakePairsOf<true>(args) : MakePairsOf<false>(args);
}

template <int kPixels>
void MultiplyPixels(const StripArgs& args, int64_t pixel) {
  const StripArgs own = args;  // Stores could change `args`, as far as the compiler knows.
  for (int64_t channel = 0; channel < own.channels; channel += kLanes) {
    const int64_t at = pixel * kBlock + channel;
    BitsVec sums[kPixels];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kPixels; ++i) sums[i] = LoadBits(own.bias + channel);
    for (const TapPair* tap = own.taps; tap < own.taps + own.tap_count; ++tap) {
      const BitsVec weights = LoadBits(tap->weights + channel);
      const Unit* pairs = tap->pairs + at;
      DNNL_OPS_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        sums[i] = AddPairProducts(sums[i], weights, LoadBits(pairs + i * kBlock));
      }
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kPixels; ++i) StoreBits(own.sums + at + i * kBlock, sums[i]);
  }
}

template <int kPixels = kMostPixels>
DNNL_OPS_INLINE void MultiplyFrom(const StripArgs& args, int64_t pixel) {
  for (; pixel + kPixels <= args.pixels; pixel += kPixels) MultiplyPixels<kPixels>(args, pixel);
  if constexpr (kPixels > 1) {
    if (pixel < args.pixels) MultiplyFrom<(kPixels + 1) / 2>(args, pixel);
  }
}

void MultiplyStrip(const StripArgs& args) { MultiplyFrom(args, 0); }

}  // namespace
}  // namespace simd

template <>
const int8::DepthwiseKernels& int8::DepthwiseKernels::For<simd::kIsa>() {
  static constexpr DepthwiseKernels kKernels = {&simd::MakePairs, &simd::MultiplyStrip};
  return kKernels;
}

}  // namespace dnnl_ops
