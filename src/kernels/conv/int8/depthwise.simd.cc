#include "kernels/conv/int8/depthwise.h"

#include <utility>

#include "kernels/matmul/int8/words.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

constexpr int64_t kBlock = kBlockVectors * kLanes;
// With the weights and one product, these fill 16 registers. NEON parts each pixel's words first.
constexpr int kMostPixels = kIsa == Isa::kNeon ? 7 : 14;

template <size_t kFirst, size_t... kLane>
DNNL_OPS_INLINE WordVec Zip(WordVec a, WordVec b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kWords)...);
}

// Two vectors of pairs from kWords bytes on each side.
template <bool kFlips>
DNNL_OPS_INLINE void StorePairs(const uint8_t* left, const uint8_t* right, Unit* to) {
#if defined(DNNL_OPS_BUILD_AVX2)
  // Shuffles across the halves of a register are slow, so the loads fill both.
  const auto load = [](const uint8_t* from) DNNL_OPS_ALWAYS {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return reinterpret_cast<ByteVec>(_mm256_broadcastsi128_si256(bytes)) ^
           SplatByte(kFlips ? kByteSign : 0);
  };
  const ByteVec a = load(left);
  const ByteVec b = load(right);
  const WordVec widen = WordVec{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} | 0x8000;
  StoreBits(to, DNNL_OPS_BINARY(WordVec, shuffle_epi8,
                                DNNL_OPS_BINARY(ByteVec, unpacklo_epi8, a, b), widen));
  StoreBits(to + kLanes, DNNL_OPS_BINARY(WordVec, shuffle_epi8,
                                         DNNL_OPS_BINARY(ByteVec, unpackhi_epi8, a, b), widen));
#else
  const WordVec a = LoadBytesAsWords(left) ^ SplatWord(kFlips ? kByteSign : 0);
  const WordVec b = LoadBytesAsWords(right) ^ SplatWord(kFlips ? kByteSign : 0);
  StoreBits(to, Zip<0>(a, b, std::make_index_sequence<kWords>()));
  StoreBits(to + kLanes, Zip<kLanes>(a, b, std::make_index_sequence<kWords>()));
#endif
}

DNNL_OPS_INLINE BitsVec PickLanes(BitsVec value, IntVec index) {
#if defined(DNNL_OPS_BUILD_AVX512)
  return reinterpret_cast<BitsVec>(_mm512_maskz_permutexvar_epi32(
      0xffff, reinterpret_cast<__m512i>(index), reinterpret_cast<__m512i>(value)));
#elif defined(DNNL_OPS_BUILD_AVX2)
  return DNNL_OPS_BINARY(BitsVec, permutevar8x32_epi32, value, index);
#elif defined(DNNL_OPS_BUILD_SVE256)
  return ToBits(PickInVector(FromBits(value), index));
#else
  return ToBits(PickInQuads(FromBits(value), index));
#endif
}

template <bool kFlips, bool kGrouped>
void MakePairsOf(const PairArgs& given) {
  const PairArgs args = given;  // Stores could change `given`, as far as the compiler knows.
  const auto group = static_cast<int32_t>(args.group_channels);
  const IntVec first_pairs[2] = {(LaneIndices() & -group) >> 1,
                                 ((LaneIndices() + int32_t{kLanes}) & -group) >> 1};
  const auto store = [&](const uint8_t* left, const uint8_t* right, Unit* to) DNNL_OPS_ALWAYS {
    DNNL_OPS_UNROLL
    for (int64_t at = 0; at < kBlock; at += kWords) {
      if (at > 0 && at >= args.channels) break;
      if constexpr (kGrouped) {
        const auto pairs =
            reinterpret_cast<BitsVec>(LoadBytesAsWords(left + at) ^ SplatWord(args.flip));
        for (int32_t part = 0; part < group / 2; ++part) {
          StoreBits(to + part * args.part_stride + at, PickLanes(pairs, first_pairs[0] + part));
          StoreBits(to + part * args.part_stride + at + kLanes,
                    PickLanes(pairs, first_pairs[1] + part));
        }
      } else {
        StorePairs<kFlips>(left + at, right + at, to + at);
      }
    }
  };
  // From this pixel on, a whole block cannot be read.
  int64_t safe = args.width;
  while (safe > 0 && args.end - args.line < (safe - 1) * args.pixel_stride + kBlock) --safe;
  uint8_t padding[kBlock];
  StoreBits(padding, SplatByte(args.zero ^ args.flip));
  uint8_t copies[2][kBlock];
  const auto pixel = [&](int64_t x, uint8_t* copy) DNNL_OPS_ALWAYS -> const uint8_t* {
    if (x < 0 || x >= args.width) return padding;
    if (x < safe) return args.line + x * args.pixel_stride;
    CopyFew<kBlock>(copy, args.line + x * args.pixel_stride, args.channels);
    return copy;
  };

  const int64_t distance = args.distance * args.pixel_stride;
  const int64_t step = args.step * args.pixel_stride;
  const int64_t end = args.first + args.count * args.step;
  const int64_t inner_end = Min(end, safe - args.distance);
  Unit* to = args.pairs;
  for (int64_t x = args.first; x < end;) {
    if (x >= 0 && x < inner_end) {
      const uint8_t* left = args.line + x * args.pixel_stride;
      for (; x < inner_end; x += args.step, left += step, to += kBlock)
        store(left, left + distance, to);
    } else {
      store(pixel(x, copies[0]), pixel(x + args.distance, copies[1]), to);
      x += args.step;
      to += kBlock;
    }
  }
}

void MakePairs(const PairArgs& args) {
  if (args.group_channels > 1) return MakePairsOf<true, true>(args);
  args.flip != 0 ? MakePairsOf<true, false>(args) : MakePairsOf<false, false>(args);
}

template <int kPixels>
void MultiplyPixels(const StripArgs& given, int64_t pixel) {
  const StripArgs args = given;
  for (int64_t channel = 0; channel < args.channels; channel += kLanes) {
    const int64_t at = pixel * kBlock + channel;
    BitsVec sums[kPixels];
    const auto add_tap = [&](int64_t tap, const auto& sum_of) DNNL_OPS_ALWAYS {
      const BitsVec weights = LoadBits(args.weights + tap * kBlock + channel);
      const Unit* pairs = args.taps[tap] + at;
      asm("" : "+r"(pairs));  // Else each pixel's offset gets a register of its own.
      DNNL_OPS_UNROLL
      for (int i = 0; i < kPixels; ++i) {
        sums[i] = AddPairProducts(sum_of(i), weights, LoadBits(pairs + i * kBlock));
      }
    };
    const BitsVec bias = LoadBits(args.bias + channel);
    add_tap(0, [&](int) DNNL_OPS_ALWAYS { return bias; });
    for (int64_t tap = 1; tap < args.tap_count; ++tap) {
      add_tap(tap, [&](int i) DNNL_OPS_ALWAYS { return sums[i]; });
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kPixels; ++i) StoreBits(args.sums + at + i * kBlock, sums[i]);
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

DNNL_OPS_EXPORT_KERNELS(int8::DepthwiseKernels, &simd::MakePairs, &simd::MultiplyStrip)

}  // namespace dnnl_ops
