// The gradients of attention for a few queries, which are bound by reading the keys and values and
// writing theirs. No sum has to keep the order of a panel, so the lanes lie along a head's size.
#include "kernels/attention/few_rows.h"
#include "kernels/simd/stream.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::attention {
namespace {

using namespace simd;

// The sum of each vector's lanes.
DNNL_OPS_INLINE Quad SumEach(Vec (&four)[4]) {
  TransposeQuads(four);
  const Vec quads = (four[0] + four[1]) + (four[2] + four[3]);
  Quad sums = QuadOf(quads, 0);
  DNNL_OPS_UNROLL
  for (int at = 4; at < kLanes; at += 4) sums += QuadOf(quads, at);
  return sums;
}

// Four keys at a time. Those past the last repeat it.
template <typename T, int kRows>
void DotRows(Buffer few, const T* first, int64_t stride, int64_t count, int64_t size, Buffer dots) {
  for (int64_t key = 0; key < count; key += 4) {
    const T* keys[4];
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) keys[i] = first + Min(key + i, count - 1) * stride;
    Vec sums[kRows][4] = {};
    const auto add = [&](int64_t at, int64_t lanes) DNNL_OPS_ALWAYS {
      const auto rows = LoadPack<kRows>(few.data + at, few.stride);
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        Vec elements = LoadAsFloats(keys[i] + at, lanes);
        if (kRows > 1) KeepInRegister(elements);
        DNNL_OPS_UNROLL
        for (int row = 0; row < kRows; ++row) sums[row][i] = Fma(elements, rows[row], sums[row][i]);
      }
    };
    int64_t at = 0;
    for (; at + kLanes <= size; at += kLanes) add(at, kLanes);
    if (at < size) add(at, size - at);
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Quad four = SumEach(sums[row]);
      __builtin_memcpy(dots.Row(row) + key, &four, sizeof(four));
    }
  }
}

void Dot(Buffer few, int64_t rows, const Rows& array, Range keys, int64_t size, Buffer dots) {
  WithStoredType(array.dtype, [&](auto type) {
    using T = decltype(type);
    const T* first = static_cast<const T*>(array.data) + keys.begin * array.position_stride;
    for (int64_t row = 0; row < rows;) {
      const int64_t count = rows - row == 4 ? 2 : Min(3, rows - row);
      (count == 1   ? DotRows<T, 1>
       : count == 2 ? DotRows<T, 2>
                    : DotRows<T, 3>)(few.From(row), first, array.position_stride, keys.size(), size,
                                     dots.From(row));
      row += count;
    }
  });
}

void Differentiate(Buffer scores, Buffer gradients, int64_t rows, int64_t keys,
                   const float* log_sums, const float* mean_gradients) {
  for (int64_t row = 0; row < rows; ++row) {
    DifferentiateVectors({scores.Row(row), kLanes}, {gradients.Row(row), kLanes},
                         CeilDiv(keys, kLanes), Splat(log_sums[row]), Splat(mean_gradients[row]));
  }
}

// Does the columns from `column` on, kVectors at a time and then in ever narrower steps.
template <typename T, int kRows, int kVectors>
DNNL_OPS_INLINE void SpreadColumns(const Spreading& args, T* first, int64_t column) {
  const Buffer factors = args.factors;
  const int64_t stride = args.to.position_stride;
  const int64_t count = args.keys.size();
  const int64_t upcoming_stride = args.upcoming_stride;
  const bool streams = args.streams;
  const auto spread = [&](int64_t lanes) DNNL_OPS_ALWAYS {
    Pack<kVectors> rows[kRows];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i] = LoadPack<kVectors>(args.rows.Row(i) + column, kLanes);
    const T* upcoming = static_cast<const T*>(args.upcoming) + column;
    T* to = first + column;
    for (int64_t key = 0; key < count; ++key, to += stride, upcoming += upcoming_stride) {
      Pack<kVectors> sums = rows[0] * factors.data[key];
      DNNL_OPS_UNROLL
      for (int i = 1; i < kRows; ++i) sums = Fma(rows[i], factors.Row(i)[key], sums);
      DNNL_OPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if (v * kLanes * sizeof(T) % kLineBytes == 0)
          __builtin_prefetch(upcoming + v * kLanes, 0, 2);
        if constexpr (std::is_same_v<T, float>) {
          if (streams) {
            Stream(to + v * kLanes, sums[v]);
            continue;
          }
        }
        if (v * kLanes * sizeof(T) % kLineBytes == 0)
          __builtin_prefetch(to + kKeysAhead * stride + v * kLanes);
        StoreFloatsAs(to + v * kLanes, sums[v], lanes);
      }
    }
  };
  for (; column + kVectors * kLanes <= args.size; column += kVectors * kLanes) spread(kLanes);
  if constexpr (kVectors > 1) {
    SpreadColumns<T, kRows, kVectors / 2>(args, first, column);
  } else if (column < args.size) {
    spread(args.size - column);
  }
}

void Spread(const Spreading& args) {
  WithRows(args.row_count, [&](auto count) {
    WithStoredType(args.to.dtype, [&](auto type) DNNL_OPS_ALWAYS {
      using T = decltype(type);
      constexpr int kRows = decltype(count)::value;
      SpreadColumns<T, kRows, (kRows <= kLanes / 4 ? 4 : 2)>(
          args, static_cast<T*>(args.to.data) + args.keys.begin * args.to.position_stride, 0);
    });
  });
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(FewGradientKernels, &Dot, &Differentiate, &Spread, &EndStreaming)

}  // namespace dnnl_ops::attention
