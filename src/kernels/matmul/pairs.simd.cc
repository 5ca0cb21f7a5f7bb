#include "kernels/matmul/pairs.h"

#include "kernels/simd/convert.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

void PairColumnsOfRows(const TypedMatrix& shared, int64_t rows, int64_t columns, float* to,
                       int64_t to_stride) {
  const TypedMatrix from = shared;  // Stores of vectors could alias the original.
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    const auto* source = static_cast<const uint16_t*>(from.From(row, 0).data);
    int64_t at = 0;
    for (; at + 2 * kLanes <= columns; at += 2 * kLanes) {
      __builtin_prefetch(source + 2 * from.row_stride + at);
      Store(to + at / 2, FromBits(LoadLanes<uint32_t>(source + at, kLanes)));
    }
    if (at == columns) continue;
    Store(to + at / 2, Vec{});
    CopyFew<sizeof(Vec)>(to + at / 2, source + at, 2 * (columns - at));
  }
}

// The pairs are whole already. They are transposed a piece at a time, while it is in L1.
void PairRowsOfColumns(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                       int64_t to_stride) {
  constexpr int64_t kPiecePairs = 256;
  constexpr int64_t kPieceColumns = 16;
  constexpr int64_t kStride = SpreadStride(kPiecePairs);
  alignas(64) float piece[kPieceColumns * kStride];
  for (int64_t column = 0; column < columns; column += kPieceColumns) {
    const int64_t width = Min(kPieceColumns, columns - column);
    for (int64_t row = 0; row < rows; row += 2 * kPiecePairs) {
      const int64_t height = Min(2 * kPiecePairs, rows - row);
      PairColumnsOfRows(from.From(row, column).Transposed(), width, height, piece, kStride);
      PackKernels::For<kIsa>().pack({piece, 1, kStride}, CeilDiv(height, 2), width,
                                    to + row / 2 * to_stride + column, to_stride);
    }
  }
}

void PairRows(const TypedMatrix& shared, int64_t rows, int64_t columns, float* to,
              int64_t to_stride, int64_t panels, int64_t panel_stride) {
  const TypedMatrix from = shared;
  if (from.column_stride != 1) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      PairRowsOfColumns(from.From(0, panel * columns), rows, columns, to + panel * panel_stride,
                        to_stride);
    }
    return;
  }
  constexpr int64_t kRowsAhead = 8;
  for (int64_t row = 0; row < rows; row += 2, to += to_stride) {
    const bool alone = row + 1 == rows;
    for (int64_t panel = 0; panel < panels; ++panel) {
      const auto* upper = static_cast<const uint16_t*>(from.From(row, panel * columns).data);
      const uint16_t* lower = alone ? upper : upper + from.row_stride;
      const auto pair = [&](int64_t at, int64_t count) DNNL_OPS_ALWAYS {
        const BitsVec second = LoadConverted<uint16_t, uint32_t>(lower + at, count) << 16;
        Store(to + panel * panel_stride + at,
              FromBits(LoadConverted<uint16_t, uint32_t>(upper + at, count) |
                       (alone ? BitsVec{} : second)));
      };
      int64_t at = 0;
      for (; at + kLanes <= columns; at += kLanes) {
        __builtin_prefetch((at % 32 == 0 ? upper : lower) + kRowsAhead * from.row_stride + at);
        pair(at, kLanes);
      }
      if (at < columns) pair(at, columns - at);
    }
  }
}

void PairColumns(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                 int64_t to_stride) {
  if (from.column_stride == 1) return PairColumnsOfRows(from, rows, columns, to, to_stride);
  // Paired as rows, and transposed a piece at a time.
  constexpr int64_t kPiecePairs = 16;
  constexpr int64_t kPieceRows = 256;
  constexpr int64_t kStride = SpreadStride(kPieceRows);
  alignas(64) float piece[kPiecePairs * kStride];
  for (int64_t column = 0; column < columns; column += 2 * kPiecePairs) {
    const int64_t width = Min(2 * kPiecePairs, columns - column);
    for (int64_t row = 0; row < rows; row += kPieceRows) {
      const int64_t height = Min(kPieceRows, rows - row);
      PairRows(from.From(row, column).Transposed(), width, height, piece, kStride, 1, 0);
      PackKernels::For<kIsa>().pack({piece, 1, kStride}, height, CeilDiv(width, 2),
                                    to + row * to_stride + column / 2, to_stride);
    }
  }
}

}  // namespace

template <>
const PairKernels& PairKernels::For<kIsa>() {
  static constexpr PairKernels kKernels{&PairRows, &PairColumns};
  return kKernels;
}

}  // namespace dnnl_ops::brgemm
