#include "kernels/gemm/pack.h"

#include "kernels/gemm/tile.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::gemm {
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

// For a column-major source of at least four rows. The last four overlap the ones before.
template <bool kPad>
void CopyTransposing(MatrixView from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const float* strip = from.data + column * from.column_stride;
    const int64_t left = columns - column;
    const auto each_quad = [&](auto load) {
      for (int64_t next = 0; next < rows; next += 4) {
        const int64_t row = Min(next, rows - 4);
        Vec four[4];
        load(strip + row, four);
        DNNL_OPS_UNROLL
        for (int i = 0; i < 4; ++i) {
          StoreColumns<kPad>(to + (row + i) * to_stride + column, four[i], left);
        }
      }
    };
    if (left >= kLanes) {
      each_quad([&](const float* at, Vec* four) { LoadFourColumns(at, from.column_stride, four); });
      continue;
    }
    float staged[kLanes * 4] = {};
    each_quad([&](const float* at, Vec* four) {
      for (int64_t lane = 0; lane < left; ++lane) {
        __builtin_memcpy(staged + 4 * lane, at + lane * from.column_stride, 4 * sizeof(float));
      }
      LoadFourColumns(staged, 4, four);
    });
  }
}

template <bool kPad>
void Copy(const MatrixView& from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if (from.column_stride == 1) return CopyRows<kPad>(from, rows, columns, to, to_stride);
  if (from.row_stride == 1 && rows >= 4) {
    return CopyTransposing<kPad>(from, rows, columns, to, to_stride);
  }
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    if (kPad) Store(to + (columns - 1) / kLanes * kLanes, Vec{});
    for (int64_t column = 0; column < columns; ++column) to[column] = *from.From(row, column).data;
  }
}

void PackPanels(const MatrixView& from, int64_t rows, int64_t panels, float* to,
                int64_t panel_stride) {
  constexpr int64_t kWidth = UsualVectors(kIsa) * kLanes;
  if (from.column_stride != 1) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      Copy<true>(from.From(0, panel * kWidth), rows, kWidth, to + panel * panel_stride, kWidth);
    }
    return;
  }
  // Several rows at a time give each panel whole runs of cache lines.
  constexpr int64_t kRowsAtOnce = 4;
  const int64_t stride = from.row_stride;
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t last = Min(rows, first + kRowsAtOnce);
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t row = first; row < last; ++row) {
        const float* source = from.data + row * stride + panel * kWidth;
        float* target = to + panel * panel_stride + row * kWidth;
        DNNL_OPS_UNROLL
        for (int64_t at = 0; at < kWidth; at += kLanes) {
          if (at % 16 == 0) __builtin_prefetch(source + 2 * kRowsAtOnce * stride + at);
          Store(target + at, Load(source + at));
        }
      }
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

template <>
const PackKernels& PackKernels::For<kIsa>() {
  static constexpr PackKernels kKernels{&Copy<true>, &Copy<false>, &PackPanels, &AddParts};
  return kKernels;
}

}  // namespace dnnl_ops::gemm
