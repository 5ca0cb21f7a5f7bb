// Attention for a few queries, which is bound by reading the keys and values. Lanes run along a
// head's size. Both products keep kLanes sums in registers: 1, 2, 4 or 8 rows, by as many keys or
// vectors of a value as that leaves.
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

// The sums of the lanes of four vectors.
DNNL_OPS_INLINE Quad SumLanesOfFour(Vec* four) {
  TransposeQuads(four);
  const Vec sums = (four[0] + four[1]) + (four[2] + four[3]);
  Quad total{sums[0], sums[1], sums[2], sums[3]};
  DNNL_OPS_UNROLL
  for (int at = 4; at < kLanes; at += 4) {
    total += Quad{sums[at], sums[at + 1], sums[at + 2], sums[at + 3]};
  }
  return total;
}

template <typename T, int kRows>
void ScoreRows(Buffer queries, const T* first, int64_t stride, int64_t count, int64_t size,
               Buffer scores) {
  constexpr int kKeys = kLanes / kRows;
  const int64_t whole = size / kLanes * kLanes;
  for (int64_t key = 0; key < count; key += kKeys) {
    const T* keys[kKeys];  // Those past the end repeat the last.
    DNNL_OPS_UNROLL
    for (int j = 0; j < kKeys; ++j) keys[j] = first + Min(key + j, count - 1) * stride;
    Vec sums[kLanes] = {};
    const auto add = [&](int64_t at, int64_t lanes) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int j = 0; j < kKeys; ++j) {
        __builtin_prefetch(keys[j] + kKeysAhead * stride + at);
        Vec elements = LoadAsFloats(keys[j] + at, lanes);
        KeepInRegister(elements);
        DNNL_OPS_UNROLL
        for (int i = 0; i < kRows; ++i) {
          sums[i * kKeys + j] = Fma(Load(queries.Row(i) + at), elements, sums[i * kKeys + j]);
        }
      }
    };
    for (int64_t at = 0; at < whole; at += kLanes) add(at, kLanes);
    if (whole < size) add(whole, size - whole);

    Quad totals[kLanes / 4];
    DNNL_OPS_UNROLL
    for (int64_t i = 0; i < kLanes / 4; ++i) totals[i] = SumLanesOfFour(sums + 4 * i);
    DNNL_OPS_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      __builtin_memcpy(scores.Row(i) + key, reinterpret_cast<const float*>(totals) + i * kKeys,
                       kKeys * sizeof(float));
    }
  }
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
  for (int64_t key = 0; key < count; key += kKeysAhead) {
    WeighColumns<T, kRows, Min(8, kLanes / kRows)>(powers.From(0, key), first + key * stride,
                                                   stride, Min(kKeysAhead, count - key), 0, size,
                                                   weighted);
  }
}

// Calls body(typed pointer to the first key, rows rounded up to a power of two as a constant).
template <int kRows = 1, typename Body>
DNNL_OPS_INLINE void Specialise(int64_t rows, const Rows& array, int64_t key, const Body& body) {
  if constexpr (kRows < kLanes / 2) {
    if (rows > kRows) return Specialise<2 * kRows>(rows, array, key, body);
  }
  WithStoredType(array.dtype, [&](auto type) DNNL_OPS_ALWAYS {
    body(static_cast<const decltype(type)*>(array.data) + key * array.position_stride,
         std::integral_constant<int, kRows>{});
  });
}

template <typename Pointer>
using Element = std::remove_const_t<std::remove_pointer_t<Pointer>>;

void Score(Buffer queries, int64_t rows, const Rows& key, Range keys, int64_t key_size,
           Buffer scores) {
  Specialise(rows, key, keys.begin, [&](auto first, auto count) {
    ScoreRows<Element<decltype(first)>, decltype(count)::value>(queries, first, key.position_stride,
                                                                keys.size(), key_size, scores);
  });
}

void Weigh(Buffer powers, int64_t rows, const Rows& value, Range keys, int64_t value_size,
           Buffer weighted) {
  Specialise(rows, value, keys.begin, [&](auto first, auto count) {
    WeighRows<Element<decltype(first)>, decltype(count)::value>(
        powers, first, value.position_stride, keys.size(), value_size, weighted);
  });
}

void Soften(Buffer scores, int64_t rows, int64_t keys, const Running& running, int64_t value_size) {
  const int64_t vectors = CeilDiv(keys, kLanes);
  for (int64_t row = 0; row < rows; ++row) {
    float* own = scores.Row(row);
    for (int64_t key = keys; key < vectors * kLanes; ++key) own[key] = kHiddenScore;
    const Vec before = Splat(running.largest[row]);
    const Vec tops = LargestOf(own, kLanes, vectors, before);
    float largest = tops[0];
    for (int lane = 1; lane < kLanes; ++lane) largest = tops[lane] > largest ? tops[lane] : largest;
    const Vec shrink = ShiftedExp(before, Splat(largest));
    running.largest[row] = largest;
    running.sums[row] = running.sums[row] * shrink[0] +
                        SumLanes(Exponentiate(own, kLanes, vectors, Splat(largest)));
    ScaleVectors(running.weighted.Row(row), kLanes, CeilDiv(value_size, kLanes), shrink);
  }
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(DecodeKernels, &Score, &Soften, &Weigh)

}  // namespace dnnl_ops::attention
