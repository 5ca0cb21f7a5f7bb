// Pairs are made within each 128 bits, which is the fast kind of shuffle. So of every eight
// channels the first four are in one vector and the rest in another, until they are narrowed again.
#include "kernels/conv/int8/sliding.h"

#include <utility>

#include "kernels/matmul/int8/words.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

template <typename Vector>
struct Halves {
  Vector part[2];
};
using Pairs = Halves<BitsVec>;

template <size_t kHalf, size_t... kWord>
DNNL_OPS_INLINE BitsVec ZipHalf(WordVec a, WordVec b, std::index_sequence<kWord...> /*words*/) {
  return reinterpret_cast<BitsVec>(__builtin_shufflevector(
      a, b, (kWord / 8 * 8 + kHalf * 4 + kWord % 8 / 2 + kWord % 2 * kWords)...));
}
DNNL_OPS_INLINE Pairs Zip(WordVec a, WordVec b) {
  return {{ZipHalf<0>(a, b, std::make_index_sequence<kWords>()),
           ZipHalf<1>(a, b, std::make_index_sequence<kWords>())}};
}

// A value for each channel, in the order of Zip.
template <typename Vector, size_t... kLane>
DNNL_OPS_INLINE Halves<Vector> LoadHalves(const void* from,
                                          std::index_sequence<kLane...> /*lanes*/) {
  const auto a = LoadBits<Vector>(from);
  const auto b = LoadBits<Vector>(static_cast<const Unit*>(from) + kLanes);
  return {{__builtin_shufflevector(a, b, (kLane / 4 * 8 + kLane % 4)...),
           __builtin_shufflevector(a, b, (kLane / 4 * 8 + kLane % 4 + 4)...)}};
}

// As SaturateToBytes, from the order of Zip.
DNNL_OPS_INLINE HalfByteVec SaturateHalves(IntVec low, IntVec high, WordVec zero) {
#if defined(__x86_64__)
  const auto packed = DNNL_OPS_BINARY(WordVec, packs_epi32, low, high);
  const auto words = DNNL_OPS_BINARY(WordVec, adds_epi16, packed, zero);
#endif
#if defined(DNNL_OPS_BUILD_AVX512)
  const auto positive = DNNL_OPS_BINARY(__m512i, max_epi16, words, WordVec{});
  return reinterpret_cast<HalfByteVec>(_mm512_maskz_cvtusepi16_epi8(~0U, positive));
#elif defined(DNNL_OPS_BUILD_AVX2)
  const auto both = reinterpret_cast<__m256i>(words);
  return reinterpret_cast<HalfByteVec>(
      _mm_packus_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
#elif defined(__x86_64__)
  const auto twice = DNNL_OPS_BINARY(ByteVec, packus_epi16, words, words);
  return __builtin_shufflevector(twice, twice, 0, 1, 2, 3, 4, 5, 6, 7);
#elif defined(DNNL_OPS_BUILD_NEON)
  return SaturateToBytes(low, high, zero);
#else
  HalfByteVec bytes;
  for (int i = 0; i < kWords; ++i) {
    const int32_t value = (i % 8 < 4 ? low : high)[i / 8 * 4 + i % 4];
    bytes[i] = static_cast<uint8_t>(Clamp(int64_t{value} + zero[0], 0, 255));
  }
  return bytes;
#endif
}

// The pairs of weights: for the upper pixels of each column, and for the bottom ones.
enum WeightPair { kLeft, kMiddle, kRight, kBottomLeft, kBottomRest };

void PackTaps(const int16_t* taps, Unit* packed) {
  const auto tap = [&](int index)
                       DNNL_OPS_ALWAYS { return LoadBits<WordVec>(taps + index * kWords); };
  const Pairs pairs[] = {Zip(tap(0), tap(3)), Zip(tap(1), tap(4)), Zip(tap(2), tap(5)),
                         Zip(WordVec{}, tap(6)), Zip(tap(7), tap(8))};
  __builtin_memcpy(packed, pairs, sizeof(pairs));
}

struct Column {
  Pairs upper;
  // With the previous column's.
  Pairs bottom;
};

template <int kStride, bool kFlips, bool kBiased>
DNNL_OPS_INLINE void SlideVector(const SlideArgs& args, int64_t channel, const Unit* weights) {
  constexpr auto kEachLane = std::make_index_sequence<kLanes>();
  const Epilogue& epilogue = *args.epilogue;
  const Pairs bias = LoadHalves<BitsVec>(args.bias + channel, kEachLane);
  const Halves<Vec> scales = LoadHalves<Vec>(epilogue.scales + channel, kEachLane);
  Halves<Vec> biases{};
  if constexpr (kBiased) biases = LoadHalves<Vec>(epilogue.biases + channel, kEachLane);
  const auto dst_flip = static_cast<uint8_t>(epilogue.bytes.flip);
  const WordVec dst_zero = SplatWord(epilogue.bytes.zero);
  const auto lowest_byte = static_cast<uint8_t>(epilogue.bytes.relu ? dst_zero[0] : 0);
  const HalfByteVec lowest = HalfByteVec{} + lowest_byte;

  const uint8_t* const lines[3] = {args.lines[0] + channel, args.lines[1] + channel,
                                   args.lines[2] + channel};
  const int64_t stride = args.src_stride;
  const auto line_bytes = static_cast<uint64_t>(args.x.src * stride);
  const WordVec padding = SplatWord(args.zero);
  int64_t at = -args.x.pad * stride;
  WordVec previous{};
  const auto next_column = [&]() DNNL_OPS_ALWAYS {
    WordVec pixels[3] = {padding, padding, padding};
    if (__builtin_expect(static_cast<uint64_t>(at) < line_bytes, 1)) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < 3; ++i) {
        pixels[i] = LoadBytesAsWords(lines[i] + at) ^ SplatWord(kFlips ? kByteSign : 0);
      }
    }
    at += stride;
    const Column column{Zip(pixels[0], pixels[1]), Zip(previous, pixels[2])};
    previous = pixels[2];
    return column;
  };
  const auto add = [&](const Pairs& sums, const Pairs& pairs, int which) DNNL_OPS_ALWAYS {
    const Unit* from = weights + which * kWords;
    return Pairs{{AddPairProducts(sums.part[0], pairs.part[0], LoadBits(from)),
                  AddPairProducts(sums.part[1], pairs.part[1], LoadBits(from + kLanes))}};
  };
  const auto begin = [&](const Column& column) DNNL_OPS_ALWAYS {
    return add(add(bias, column.upper, kLeft), column.bottom, kBottomLeft);
  };

  // The sums of the outputs that have seen one column, and two.
  Pairs begun = begin(next_column());
  Pairs continued{};
  if constexpr (kStride == 1) {
    const Column second = next_column();
    continued = add(begun, second.upper, kMiddle);
    begun = begin(second);
  }
  const auto next_output = [&]() DNNL_OPS_ALWAYS {
    if constexpr (kStride == 2) continued = add(begun, next_column().upper, kMiddle);
    const Column column = next_column();
    const Pairs sums = add(add(continued, column.upper, kRight), column.bottom, kBottomRest);
    if constexpr (kStride == 1) continued = add(begun, column.upper, kMiddle);
    begun = begin(column);
    return Halves<Vec>{{Scale<kBiased>(sums.part[0], scales.part[0], biases.part[0]),
                        Scale<kBiased>(sums.part[1], scales.part[1], biases.part[1])}};
  };
  const auto store = [&](const Halves<Vec>& values, uint8_t* dst) DNNL_OPS_ALWAYS {
    HalfByteVec bytes =
        SaturateHalves(RoundToInts(values.part[0]), RoundToInts(values.part[1]), dst_zero);
    bytes = (bytes < lowest ? lowest : bytes) ^ dst_flip;
    __builtin_memcpy(dst, &bytes, sizeof(bytes));
  };

  // An output is stored one step late, since its whole chain is longer than a core looks ahead.
  uint8_t* dst = args.dst + channel;
  const int64_t dst_stride = args.dst_stride;
  Halves<Vec> waiting = next_output();
  for (int64_t left = args.x.dst; left > 1; --left, dst += dst_stride) {
    const Halves<Vec> next = next_output();
    store(waiting, dst);
    waiting = next;
  }
  store(waiting, dst);
}

template <int kStride, bool kFlips, bool kBiased>
void SlideLine(const SlideArgs& args) {
  const Unit* weights = args.weights;
  for (int64_t at = 0; at < args.channels;
       at += kWords, weights += kSlidingWeightVectors * kLanes) {
    SlideVector<kStride, kFlips, kBiased>(args, Min(at, args.channels - kWords), weights);
  }
}

template <int kStride>
void SlideBy(const SlideArgs& args) {
  if (args.epilogue->biases != nullptr) {
    args.flip != 0 ? SlideLine<kStride, true, true>(args) : SlideLine<kStride, false, true>(args);
  } else {
    args.flip != 0 ? SlideLine<kStride, true, false>(args) : SlideLine<kStride, false, false>(args);
  }
}

void Slide(const SlideArgs& args) { args.x.stride == 1 ? SlideBy<1>(args) : SlideBy<2>(args); }

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::SlidingKernels, &simd::PackTaps, &simd::Slide)

}  // namespace dnnl_ops
