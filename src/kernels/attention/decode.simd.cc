// Attention for a few queries, which is bound by reading the keys and values. Every sum is taken in
// the order that a panel has: along a head's size for a score, and along the keys for a value. So
// scores have keys in the lanes, which are transposed as they are loaded.
#include "kernels/attention/vectors.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::attention {
namespace {

using namespace simd;

// How many keys on the kernels prefetch, and how many values stay in L1 while their columns take
// turns.
constexpr int64_t kKeysAhead = 16;
constexpr int64_t kLineBytes = 64;

using Quad = float __attribute__((vector_size(16)));

// Does the keys from `key` on, kVectors vectors of them at a time and then in ever narrower steps.
template <int kRows, int kVectors>
DNNL_OPS_INLINE void ScoreKeys(Buffer queries, const float* first, int64_t stride, int64_t key,
                               int64_t count, int64_t size, Buffer scores) {
  constexpr int kKeys = kVectors * kLanes;
  for (; key + kKeys <= count; key += kKeys) {
    const float* keys = first + key * stride;
    Vec sums[kRows][kVectors] = {};
    for (int64_t at = 0; at < size; at += 4) {
      // A cache line lasts for four turns, and each fetches a quarter of the next keys' lines.
      const float* ahead = keys + (Max(kKeys, kKeysAhead) + at / 4 % 4 * (kKeys / 4)) * stride;
      DNNL_OPS_UNROLL
      for (int i = 0; i < kKeys / 4; ++i) __builtin_prefetch(ahead + i * stride + at);
      DNNL_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Vec columns[4];
        LoadFourColumns(keys + v * kLanes * stride + at, stride, columns);
        DNNL_OPS_UNROLL
        for (int i = 0; i < 4 * kRows; ++i) {
          Vec& sum = sums[i % kRows][v];
          sum = Fma(columns[i / kRows], Splat(queries.Row(i % kRows)[at + i / kRows]), sum);
        }
      }
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      Store(scores.Row(i % kRows) + key + i / kRows * kLanes, sums[i % kRows][i / kRows]);
  }
  if constexpr (kVectors > 1)
    ScoreKeys<kRows, kVectors / 2>(queries, first, stride, key, count, size, scores);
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
               Buffer weighted) {
  for (int row = 0; row < kRows; ++row) {
    for (int64_t at = 0; at < size; at += kLanes) Store(weighted.Row(row) + at, Vec{});
  }
  constexpr int kVectors = kRows == 3 ? kLanes / 4 : Min(8, kLanes / kRows);
  for (int64_t key = 0; key < count; key += kKeysAhead) {
    WeighColumns<T, kRows, kVectors>(powers.From(0, key), first + key * stride, stride,
                                     Min(kKeysAhead, count - key), 0, size, weighted);
  }
}

// Calls body(rows as a constant), which past 4 is rounded up.
template <int kRows = 1, typename Body>
DNNL_OPS_INLINE void WithRows(int64_t rows, const Body& body) {
  if constexpr (kRows < kLanes / 2) {
    if (rows > kRows) return WithRows<(kRows < 4 ? kRows + 1 : 2 * kRows)>(rows, body);
  }
  body(std::integral_constant<int, kRows>{});
}

void Score(Buffer queries, int64_t rows, const float* first_key, int64_t key_stride, int64_t keys,
           int64_t key_size, Buffer scores) {
  WithRows(rows, [&](auto count) {
    // A sum is a chain of multiply-adds, so few rows need more keys at once.
    constexpr int kRows = decltype(count)::value;
    ScoreKeys<kRows, (kRows < 4 ? 2 : 1)>(queries, first_key, key_stride, 0, keys, key_size,
                                          scores);
  });
}

void Weigh(Buffer powers, int64_t rows, const Rows& value, Range keys, int64_t value_size,
           Buffer weighted) {
  WithRows(rows, [&](auto count) {
    WithStoredType(value.dtype, [&](auto type) DNNL_OPS_ALWAYS {
      using T = decltype(type);
      WeighRows<T, decltype(count)::value>(
          powers, static_cast<const T*>(value.data) + keys.begin * value.position_stride,
          value.position_stride, keys.size(), value_size, weighted);
    });
  });
}

void Soften(Buffer scores, int64_t rows, int64_t keys, const Partial& partial) {
  const int64_t vectors = CeilDiv(keys, kLanes);
  for (int64_t row = 0; row < rows; ++row) {
    float* own = scores.Row(row);
    for (int64_t key = keys; key < vectors * kLanes; ++key) own[key] = kHiddenScore;
    const Vec tops = LargestOf(own, kLanes, vectors, Splat(kLowestScore));
    float largest = tops[0];
    for (int lane = 1; lane < kLanes; ++lane) largest = tops[lane] > largest ? tops[lane] : largest;
    Quad sums{};
    Exponentiate(own, kLanes, vectors, Splat(largest),
                 [&](int /*turn*/, Vec powers) DNNL_OPS_ALWAYS {
                   DNNL_OPS_UNROLL
                   for (int at = 0; at < kLanes; at += 4)
                     sums += Quad{powers[at], powers[at + 1], powers[at + 2], powers[at + 3]};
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
