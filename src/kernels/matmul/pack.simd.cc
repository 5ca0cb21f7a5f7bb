#include "kernels/matmul/pack.h"

#include "kernels/simd/transpose.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

template <bool kPad>
DNNL_OPS_INLINE void StoreColumns(float* to, Vec value, int64_t left) {
  kPad ? Store(to, value) : StoreUpTo(to, value, left);
}

template <bool kPad>
void CopyRows(MatrixView from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row, from.data += from.row_stride, to += to_stride) {
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      Store(to + column, Load(from.data + column));
    }
    const int64_t left = columns - column;
    if (left > 0) StoreColumns<kPad>(to + column, LoadFirst(from.data + column, left), left);
  }
}

// For a column-major source of at least four rows. Calls store(first row, first column, four rows).
// The last four rows overlap the ones before.
template <typename StoreFour>
DNNL_OPS_INLINE void Transpose(const float* from, int64_t stride, int64_t rows, int64_t columns,
                               StoreFour store) {
  for (int64_t column = 0; column < columns; column += kLanes, from += kLanes * stride) {
    const auto each_quad = [&](auto load) {
      for (int64_t next = 0; next < rows; next += 4) {
        const int64_t row = Min(next, rows - 4);
        Vec four[4];
        load(from + row, four);
        store(row, column, four);
      }
    };
    const int64_t left = columns - column;
    if (left >= kLanes) {
      each_quad([&](const float* at, Vec* four) { LoadFourColumns(at, stride, four); });
      continue;
    }
    float staged[kLanes * 4] = {};
    each_quad([&](const float* at, Vec* four) {
      for (int64_t lane = 0; lane < left; ++lane) {
        __builtin_memcpy(staged + 4 * lane, at + lane * stride, 4 * sizeof(float));
      }
      LoadFourColumns(staged, 4, four);
    });
  }
}

template <bool kPad>
void Copy(const MatrixView& from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if (from.column_stride == 1) return CopyRows<kPad>(from, rows, columns, to, to_stride);
  if (from.row_stride == 1 && rows >= 4) {
    return Transpose(
        from.data, from.column_stride, rows, columns, [&](int64_t row, int64_t column, Vec* four) {
          DNNL_OPS_UNROLL
          for (int i = 0; i < 4; ++i) {
            StoreColumns<kPad>(to + (row + i) * to_stride + column, four[i], columns - column);
          }
        });
  }
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    if (kPad) Store(to + (columns - 1) / kLanes * kLanes, Vec{});
    for (int64_t column = 0; column < columns; ++column) to[column] = *from.From(row, column).data;
  }
}

void PackFilters(const FilterView& shared, float* to, int64_t in_stride, int64_t tap_stride) {
  const FilterView from = shared;  // Stores of vectors could alias the original.
  if (from.taps == 1) {
    return Copy<true>({from.data, from.in_stride, from.out_stride}, from.ins, from.outs, to,
                      in_stride);
  }
  // Where the taps of successive input channels adjoin, they are transposed as one run.
  constexpr int64_t kMostRows = 256;
  const int64_t together =
      from.in_stride == from.taps ? Clamp(kMostRows / from.taps, 1, from.ins) : 1;
  int64_t offsets[kMostRows];
  for (int64_t in = 0, row = 0; in < together && from.taps <= kMostRows; ++in) {
    for (int64_t tap = 0; tap < from.taps; ++tap) {
      offsets[row++] = in * in_stride + tap * tap_stride;
    }
  }
  for (int64_t in = 0; in < from.ins; in += together) {
    const float* source = from.data + in * from.in_stride;
    float* target = to + in * in_stride;
    const int64_t ins = Min(together, from.ins - in);
    if (from.out_stride == from.taps) {
      // These runs are too short and too far apart for the hardware to prefetch.
      constexpr int64_t kAhead = 4;
      for (int64_t at = 0; at < from.outs * from.taps; at += 16) {
        __builtin_prefetch(source + kAhead * from.in_stride + at);
      }
    }
    if (ins * from.taps >= 4 && from.taps <= kMostRows) {
      Transpose(source, from.out_stride, ins * from.taps, from.outs,
                [&](int64_t row, int64_t column, Vec* four) {
                  DNNL_OPS_UNROLL
                  for (int i = 0; i < 4; ++i) Store(target + offsets[row + i] + column, four[i]);
                });
      continue;
    }
    for (int64_t i = 0; i < ins; ++i) {
      Copy<true>({source + i * from.in_stride, 1, from.out_stride}, from.taps, from.outs,
                 target + i * in_stride, tap_stride);
    }
  }
}

void AddParts(const float* from, int64_t stride, int64_t parts, int64_t count, const float* bias,
              bool accumulate, float* to) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t left = count - at;
    Vec sum = LoadUpTo(from + at, left);
    for (int64_t part = 1; part < parts; ++part) sum += LoadUpTo(from + part * stride + at, left);
    if (bias != nullptr) sum += LoadUpTo(bias + at, left);
    if (accumulate) sum += LoadUpTo(to + at, left);
    StoreUpTo(to + at, sum, left);
  }
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(PackKernels, &Copy<true>, &Copy<false>, &PackFilters, &AddParts)

}  // namespace dnnl_ops::brgemm
