// The points are 0, 1, -1 and infinity, and for F(4x4) also 2 and -2.
#include "kernels/conv/int8/winograd.h"

#include "kernels/matmul/int8/words.h"

namespace dnnl_ops {
namespace simd {
namespace {

using namespace int8;

constexpr int64_t kBlock = 4 * kLanes;

// Along one axis the result is doubled.
struct Two {
  static constexpr int kTile = 2;
  static constexpr int kSide = 4;

  DNNL_OPS_INLINE void Source(const WordVec* d, WordVec* to) {
    to[0] = d[0] - d[2];
    to[1] = d[1] + d[2];
    to[2] = d[2] - d[1];
    to[3] = d[1] - d[3];
  }
  DNNL_OPS_INLINE void Filter(const WordVec* g, WordVec* to) {
    to[0] = g[0] * 2;
    to[1] = g[0] + g[2] + g[1];
    to[2] = g[0] + g[2] - g[1];
    to[3] = g[2] * 2;
  }
  DNNL_OPS_INLINE void Output(const BitsVec* m, BitsVec* to) {
    to[0] = m[0] + m[1] + m[2];
    to[1] = m[1] - m[2] - m[3];
  }
  DNNL_OPS_INLINE IntVec Unscale(BitsVec scaled) { return reinterpret_cast<IntVec>(scaled) >> 2; }
};

// Along one axis the result is 24 times too large. The filter's last point would not fit in a
// word with all of that, so Output supplies a factor of 2.
struct Four {
  static constexpr int kTile = 4;
  static constexpr int kSide = 6;

  DNNL_OPS_INLINE void Source(const WordVec* d, WordVec* to) {
    const WordVec even_of_one = d[4] - d[2] * 4;
    const WordVec odd_of_one = d[3] - d[1] * 4;
    const WordVec even_of_two = d[4] - d[2];
    const WordVec odd_of_two = (d[3] - d[1]) * 2;
    to[0] = (d[0] - d[2]) * 4 + even_of_two;
    to[1] = even_of_one + odd_of_one;
    to[2] = even_of_one - odd_of_one;
    to[3] = even_of_two + odd_of_two;
    to[4] = even_of_two - odd_of_two;
    to[5] = d[5] - d[3] - odd_of_two * 2;
  }
  DNNL_OPS_INLINE void Filter(const WordVec* g, WordVec* to) {
    to[0] = g[0] * 6;
    to[1] = -(g[0] + g[2] + g[1]) * 4;
    to[2] = -(g[0] + g[2] - g[1]) * 4;
    to[3] = g[0] + g[2] * 4 + g[1] * 2;
    to[4] = g[0] + g[2] * 4 - g[1] * 2;
    to[5] = g[2] * 12;
  }
  DNNL_OPS_INLINE void Output(const BitsVec* m, BitsVec* to) {
    to[0] = m[0] + (m[1] + m[2]) + (m[3] + m[4]);
    to[1] = (m[1] - m[2]) + (m[3] - m[4]) * 2;
    to[2] = (m[1] + m[2]) + (m[3] + m[4]) * 4;
    to[3] = (m[1] - m[2]) + (m[3] - m[4]) * 8 + m[5] * 2;
  }
  DNNL_OPS_INLINE IntVec Unscale(BitsVec scaled) {
    constexpr uint32_t kInverseOfNine = 0x38e38e39;
    static_assert(kInverseOfNine * 9 == 1);
    return reinterpret_cast<IntVec>(scaled * kInverseOfNine) >> 6;
  }
};

// Applies kAxis down and then across a square of load(row, column), and calls store(row, column,
// value).
template <typename Vector, int kIn, int kOut, auto kAxis, typename Loader, typename Storer>
DNNL_OPS_INLINE void TransformSquare(const Loader& load, const Storer& store) {
  Vector half[kOut][kIn];
  DNNL_OPS_UNROLL
  for (int j = 0; j < kIn; ++j) {
    Vector in[kIn];
    Vector out[kOut];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kIn; ++i) in[i] = load(i, j);
    kAxis(in, out);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kOut; ++i) half[i][j] = out[i];
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < kOut; ++i) {
    Vector out[kOut];
    kAxis(half[i], out);
    DNNL_OPS_UNROLL
    for (int j = 0; j < kOut; ++j) store(i, j, out[j]);
  }
}

template <typename F>
void TransformSource(const uint8_t* const* pixels, int64_t channels, int flip, Unit* to,
                     int64_t point_stride) {
  const WordVec flips = SplatWord(flip);
  for (int64_t at = 0; at < channels; at += kWords, to += kLanes) {
    TransformSquare<WordVec, F::kSide, F::kSide, F::Source>(
        [&](int i, int j) DNNL_OPS_ALWAYS {
          return (LoadBytesAsWords(pixels[i * F::kSide + j] + at) ^ flips) - kByteSign;
        },
        [&](int i, int j, WordVec value)
            DNNL_OPS_ALWAYS { StoreBits(to + (i * F::kSide + j) * point_stride, value); });
  }
}

template <typename F>
void TransformFilter(const uint8_t* taps, int64_t channels, int flip, Unit* to,
                     int64_t point_stride) {
  for (int64_t at = 0; at < channels; at += kWords, to += kLanes) {
    const uint8_t* from = taps + at;
    int64_t stride = channels;
    uint8_t tail[9][kWords];
    if (channels - at < kWords) {
      __builtin_memset(tail, flip ^ kByteSign, sizeof(tail));
      for (int i = 0; i < 9; ++i) __builtin_memcpy(tail[i], from + i * stride, channels - at);
      from = reinterpret_cast<const uint8_t*>(tail);
      stride = kWords;
    }
    TransformSquare<WordVec, 3, F::kSide, F::Filter>(
        [&](int i, int j) DNNL_OPS_ALWAYS {
          return (LoadBytesAsWords(from + (i * 3 + j) * stride) ^ SplatWord(flip)) - kByteSign;
        },
        [&](int i, int j, WordVec value)
            DNNL_OPS_ALWAYS { StoreBits(to + (i * F::kSide + j) * point_stride, value); });
  }
}

template <typename F>
void TransformOutput(const Sum* products, int64_t point_stride, int64_t tiles, int64_t columns,
                     const Sum* bias, Sum* sums, int64_t line_stride) {
  for (int64_t tile = 0; tile < tiles; ++tile, products += kBlock, sums += F::kTile * kBlock) {
    for (int64_t at = 0; at < columns; at += kLanes) {
      TransformSquare<BitsVec, F::kSide, F::kTile, F::Output>(
          [&](int i, int j) DNNL_OPS_ALWAYS {
            return LoadBits(products + (i * F::kSide + j) * point_stride + at);
          },
          [&](int i, int j, BitsVec value) DNNL_OPS_ALWAYS {
            Sum* sum = sums + i * line_stride + j * kBlock + at;
            const BitsVec start = LoadBits(bias != nullptr ? bias + at : sum);
            StoreBits(sum, start + reinterpret_cast<BitsVec>(F::Unscale(value)));
          });
    }
  }
}

template <typename F>
constexpr TileTransforms kTransforms = {&TransformSource<F>, &TransformFilter<F>,
                                        &TransformOutput<F>};

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(int8::WinogradKernels, simd::kTransforms<simd::Two>,
                        simd::kTransforms<simd::Four>)

}  // namespace dnnl_ops
