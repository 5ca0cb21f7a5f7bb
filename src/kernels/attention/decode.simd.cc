// Attention for a few queries, which is bound by reading the keys and values. Every sum is taken in
// the order that a panel has: along a head's size for a score, and along the keys for a value. So
// scores have keys in the lanes, which are transposed as they are loaded.
#include "kernels/attention/few_rows.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::attention {
namespace {

using namespace simd;

DNNL_OPS_INLINE Quad Larger(Quad a, Quad b) { return a > b ? a : b; }

// Gives kColumns adjacent columns of kLanes rows, a vector each, and moves `from` past the rows.
#if defined(DNNL_OPS_BUILD_AVX512)
constexpr int kColumns = 8;

// With half the loads of LoadFourColumns, which on Zen 5 take longer than its shuffles.
DNNL_OPS_INLINE void LoadColumns(const float*& from, int64_t stride, Vec* columns) {
  Vec halves[2][4];
  DNNL_OPS_UNROLL
  for (auto& four : halves) {
    const float* lower = from + 4 * stride;
    asm("" : "+r"(from), "+r"(lower));  // An address for each row would outgrow the registers.
    DNNL_OPS_UNROLL
    for (int row = 0; row < 4; ++row) {
      four[row] = _mm512_maskz_insertf32x8(
          0xffff, _mm512_castps256_ps512(_mm256_loadu_ps(from + row * stride)),
          _mm256_loadu_ps(lower + row * stride), 1);
    }
    TransposeQuads(four);
    from = lower + 4 * stride;
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    columns[i] = _mm512_maskz_shuffle_f32x4(0xffff, halves[0][i], halves[1][i], 0x88);
    columns[i + 4] = _mm512_maskz_shuffle_f32x4(0xffff, halves[0][i], halves[1][i], 0xdd);
  }
}
#else
constexpr int kColumns = 4;

DNNL_OPS_INLINE void LoadColumns(const float*& from, int64_t stride, Vec* columns) {
  LoadFourColumns(from, stride, columns);
  from += kLanes * stride;
}
#endif
static_assert(kColumns == DecodeKernels::DepthMultiple(kLanes));

// Does the keys from `key` on, kVectors vectors of them at a time and then in ever narrower steps.
// With kPaired, each float of a key is two bfloat16, which are parted once they are transposed.
template <bool kPaired, int kRows, int kVectors>
DNNL_OPS_INLINE void ScoreKeys(Buffer queries, const float* first, int64_t stride, int64_t key,
                               int64_t count, int64_t size, Buffer scores) {
  constexpr int kKeys = kVectors * kLanes;
  constexpr int kParts = kPaired ? 2 : 1;
  // A cache line lasts for so many turns, and each fetches its share of the next keys' lines.
  constexpr int kTurns = kLineBytes / sizeof(float) / kColumns;
  for (; key + kKeys <= count; key += kKeys) {
    const float* keys = first + key * stride;
    Vec sums[kRows][kVectors] = {};
    for (int64_t at = 0; at < size; at += kColumns) {
      const float* ahead =
          keys + (Max(kKeys, kKeysAhead) + at / kColumns % kTurns * (kKeys / kTurns)) * stride + at;
      DNNL_OPS_UNROLL
      for (int i = 0; i < kKeys / kTurns; ++i) {
        if (i % 4 == 0 && i > 0) ahead += 4 * stride;
        if (i % 4 == 0) asm("" : "+r"(ahead));
        __builtin_prefetch(ahead + i % 4 * stride);
      }
      const float* from = keys + at;
      DNNL_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Vec columns[kColumns];
        LoadColumns(from, stride, columns);
        DNNL_OPS_UNROLL
        for (int i = 0; i < kColumns * kParts; ++i) {
          const BitsVec bits = ToBits(columns[i / kParts]);
          const Vec column = FromBits(!kPaired     ? bits
                                      : i % 2 == 0 ? bits << 16
                                                   : bits & 0xffff0000);
          DNNL_OPS_UNROLL
          for (int row = 0; row < kRows; ++row)
            sums[row][v] = Fma(column, Splat(queries.Row(row)[at * kParts + i]), sums[row][v]);
        }
      }
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      Store(scores.Row(i % kRows) + key + i / kRows * kLanes, sums[i % kRows][i / kRows]);
  }
  if constexpr (kVectors > 1)
    ScoreKeys<kPaired, kRows, kVectors / 2>(queries, first, stride, key, count, size, scores);
}

// Does the columns from `column` on, kVectors at a time and then in ever narrower steps.
template <typename T, int kRows, int kVectors>
DNNL_OPS_INLINE void WeighColumns(Buffer powers, const T* first, int64_t stride, int64_t count,
                                  int64_t column, int64_t size, Buffer weighted) {
  const auto add = [&](int64_t lanes) DNNL_OPS_ALWAYS {
    Pack<kVectors> sums[kRows];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) sums[i] = LoadPack<kVectors>(weighted.Row(i) + column, kLanes);
    for (int64_t key = 0; key < count; ++key) {
      const T* value = first + key * stride + column;
      const auto elements = Pack<kVectors>::Of([&](int v) DNNL_OPS_ALWAYS {
        if (v * kLanes * sizeof(T) % kLineBytes == 0) {
          __builtin_prefetch(value + kKeysAhead * stride + v * kLanes);
        }
        return LoadAsFloats(value + v * kLanes, lanes);
      });
      DNNL_OPS_UNROLL
      for (int i = 0; i < kRows; ++i) sums[i] = Fma(elements, powers.Row(i)[key], sums[i]);
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) StorePack(weighted.Row(i) + column, kLanes, sums[i]);
  };
  for (; column + kVectors * kLanes <= size; column += kVectors * kLanes) add(kLanes);
  if constexpr (kVectors > 1) {
    WeighColumns<T, kRows, kVectors / 2>(powers, first, stride, count, column, size, weighted);
  } else if (column < size) {
    add(size - column);
  }
}

template <typename T, int kRows>
void WeighRows(Buffer powers, const T* first, int64_t stride, int64_t count, int64_t size,
               Buffer weighted, bool accumulate) {
  for (int row = 0; row < kRows && !accumulate; ++row) {
    for (int64_t at = 0; at < size; at += kLanes) Store(weighted.Row(row) + at, Vec{});
  }
  constexpr int kVectors = kRows == 3 || kRows == 6 ? kLanes / 4 : Min(8, kLanes / kRows);
  for (int64_t key = 0; key < count; key += kKeysAhead) {
    WeighColumns<T, kRows, kVectors>(powers.From(0, key), first + key * stride, stride,
                                     Min(kKeysAhead, count - key), 0, size, weighted);
  }
}

void Score(Buffer queries, int64_t rows, const Rows& key, Range keys, int64_t key_size,
           Buffer scores) {
  const int parts = key.dtype == kBfloat16 ? 2 : 1;
  const int64_t stride = key.position_stride / parts;
  const float* first = static_cast<const float*>(key.data) + keys.begin * stride;
  WithRows(rows, [&](auto count) {
    // A sum is a chain of multiply-adds, so few rows need more keys at once.
    constexpr int kRows = decltype(count)::value;
    constexpr int kVectors = kRows < 4 ? 2 : 1;
    if (parts == 2) {
      ScoreKeys<true, kRows, kVectors>(queries, first, stride, 0, keys.size(), key_size / 2,
                                       scores);
    } else {
      ScoreKeys<false, kRows, kVectors>(queries, first, stride, 0, keys.size(), key_size, scores);
    }
  });
}

void Weigh(Buffer powers, int64_t rows, const Rows& value, Range keys, int64_t value_size,
           Buffer weighted, bool accumulate) {
  WithRows(rows, [&](auto count) {
    WithStoredType(value.dtype, [&](auto type) DNNL_OPS_ALWAYS {
      using T = decltype(type);
      WeighRows<T, decltype(count)::value>(
          powers, static_cast<const T*>(value.data) + keys.begin * value.position_stride,
          value.position_stride, keys.size(), value_size, weighted, accumulate);
    });
  });
}

void Soften(Buffer scores, int64_t rows, int64_t keys, const Partial& partial) {
  const int64_t vectors = CeilDiv(keys, kLanes);
  for (int64_t row = 0; row < rows; ++row) {
    float* own = scores.Row(row);
    for (int64_t key = keys; key < vectors * kLanes; ++key) own[key] = kHiddenScore;
    const Vec tops = LargestOf(own, kLanes, vectors, Splat(kLowestScore));
    Quad four = QuadOf(tops, 0);
    DNNL_OPS_UNROLL
    for (int at = 4; at < kLanes; at += 4) four = Larger(four, QuadOf(tops, at));
    four = Larger(four, __builtin_shufflevector(four, four, 2, 3, 0, 1));
    const float largest = Larger(four, __builtin_shufflevector(four, four, 1, 0, 3, 2))[0];
    Quad sums{};
    Exponentiate(own, kLanes, vectors, Splat(largest),
                 [&](int /*turn*/, Vec powers) DNNL_OPS_ALWAYS {
                   DNNL_OPS_UNROLL
                   for (int at = 0; at < kLanes; at += 4) sums += QuadOf(powers, at);
                 });
    partial.largest[row] = largest;
    partial.sums[row] = SumInAnyRotation(sums);
  }
}

void Merge(const Partial& total, const Partial& next, int64_t rows, int64_t value_size) {
  for (int64_t row = 0; row < rows; ++row) {
    const Merger merger(Splat(total.largest[row]), Splat(next.largest[row]));
    total.largest[row] = merger.largest[0];
    total.sums[row] = merger.Add(Splat(total.sums[row]), Splat(next.sums[row]))[0];
    merger.AddVectors(total.weighted.Row(row), kLanes, next.weighted.Row(row), kLanes,
                      CeilDiv(value_size, kLanes));
  }
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(DecodeKernels, &Score, &Soften, &Merge, &Weigh)

}  // namespace dnnl_ops::attention
