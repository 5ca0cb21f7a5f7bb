#include "kernels/matmul/widen.h"

#include "kernels/matmul/tile.h"
#include "kernels/simd/convert.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

constexpr int64_t kWidth = UsualVectors(kIsa) * kLanes;

template <typename T>
void WidenRows(const T* from, int64_t stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row, from += stride, to += to_stride) {
    int64_t column = 0;
    for (; column + 4 * kLanes <= columns; column += 4 * kLanes) {
      __builtin_prefetch(from + 2 * stride + column);
      DNNL_OPS_UNROLL
      for (int64_t at = column; at < column + 4 * kLanes; at += kLanes)
        Store(to + at, LoadAsFloats(from + at));
    }
    for (; column + kLanes <= columns; column += kLanes)
      Store(to + column, LoadAsFloats(from + column));
    if (column < columns) Store(to + column, LoadAsFloats(from + column, columns - column));
  }
}

template <typename T>
void PackHalves(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                int64_t to_stride) {
  const auto* first = static_cast<const T*>(from.data);
  if (from.column_stride == 1)
    return WidenRows(first, from.row_stride, rows, columns, to, to_stride);
  if (from.row_stride != 1) {
    for (int64_t row = 0; row < rows; ++row, to += to_stride) {
      Store(to + (columns - 1) / kLanes * kLanes, Vec{});
      for (int64_t column = 0; column < columns; ++column) {
        to[column] = LoadAsFloats(static_cast<const T*>(from.From(row, column).data), 1)[0];
      }
    }
    return;
  }
  // Columns are widened a piece at a time, which is transposed while it is in L1.
  constexpr int64_t kPieceRows = 256;
  constexpr int64_t kPieceColumns = 16;
  constexpr int64_t kStride = SpreadStride(kPieceRows);
  alignas(64) float piece[kPieceColumns * kStride];
  for (int64_t column = 0; column < columns; column += kPieceColumns) {
    const int64_t width = Min(kPieceColumns, columns - column);
    for (int64_t row = 0; row < rows; row += kPieceRows) {
      const int64_t height = Min(kPieceRows, rows - row);
      WidenRows(first + column * from.column_stride + row, from.column_stride, width, height, piece,
                kStride);
      PackKernels::For<kIsa>().pack({piece, 1, kStride}, height, width,
                                    to + row * to_stride + column, to_stride);
    }
  }
}

void Pack(const TypedMatrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if (from.dtype == kFloat32)
    return PackKernels::For<kIsa>().pack(from.Floats(), rows, columns, to, to_stride);
  (from.dtype == kFloat16 ? PackHalves<Float16> : PackHalves<Bfloat16>)(from, rows, columns, to,
                                                                        to_stride);
}

// Row by row, so that a source whose rows are far apart is read in long runs.
template <typename T>
void WidenPanels(const T* from, int64_t stride, int64_t rows, int64_t panels, float* to,
                 int64_t panel_stride) {
  constexpr int64_t kRowsAtOnce = 4;
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t last = Min(rows, first + kRowsAtOnce);
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t row = first; row < last; ++row) {
        const T* source = from + row * stride + panel * kWidth;
        DNNL_OPS_UNROLL
        for (int64_t at = 0; at < kWidth; at += kLanes) {
          if (at % 32 == 0) __builtin_prefetch(source + 4 * kRowsAtOnce * stride + at);
          Store(to + panel * panel_stride + row * kWidth + at, LoadAsFloats(source + at));
        }
      }
    }
  }
}

void PackPanels(const TypedMatrix& from, int64_t rows, int64_t panels, float* to,
                int64_t panel_stride) {
  if (from.dtype == kFloat32) {
    PackKernels::For<kIsa>().pack_panels(from.Floats(), rows, panels, to, panel_stride);
  } else if (from.column_stride != 1) {
    for (int64_t panel = 0; panel < panels; ++panel)
      Pack(from.From(0, panel * kWidth), rows, kWidth, to + panel * panel_stride, kWidth);
  } else if (from.dtype == kFloat16) {
    WidenPanels(static_cast<const Float16*>(from.data), from.row_stride, rows, panels, to,
                panel_stride);
  } else {
    WidenPanels(static_cast<const Bfloat16*>(from.data), from.row_stride, rows, panels, to,
                panel_stride);
  }
}

template <typename T>
void DeliverAs(const float* sums, int64_t stride, int64_t rows, int64_t columns, Destination to) {
  auto* c = static_cast<T*>(to.data);
  const auto each_vector = [&](auto value) {
    for (int64_t row = 0; row < rows; ++row, sums += stride, c += to.row_stride) {
      int64_t at = 0;
      for (; at + kLanes <= columns; at += kLanes) {
        __builtin_prefetch(c + 4 * to.row_stride + at, 1);
        StoreFloatsAs(c + at, value(Load(sums + at), c + at, kLanes));
      }
      const int64_t left = columns - at;
      if (left > 0) StoreFloatsAs(c + at, value(LoadFirst(sums + at, left), c + at, left), left);
    }
  };
  if (to.beta == 0) return each_vector([&](Vec sum, const T*, int64_t) { return sum * to.alpha; });
  each_vector([&](Vec sum, const T* old, int64_t count) DNNL_OPS_ALWAYS {
    return Fma(LoadAsFloats(AtDistance(old, to.addend_distance), count), Splat(to.beta),
               sum * to.alpha);
  });
}

// The activation comes between the addition and the rounding, so pieces of rows wait in L1.
template <typename T>
void DeliverActivated(const float* sums, int64_t stride, int64_t rows, int64_t columns,
                      Destination to) {
  constexpr int64_t kPiece = 256;
  alignas(64) float piece[kPiece];
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kPiece) {
      const int64_t count = Min(kPiece, columns - column);
      const Destination place = to.From(row, column);
      const T* addend = AtDistance(static_cast<const T*>(place.data), to.addend_distance);
      for (int64_t at = 0; at < count; at += kLanes) {
        const int64_t left = Min(kLanes, count - at);
        Vec value = LoadUpTo(sums + row * stride + column + at, left) * to.alpha;
        if (to.beta != 0) value = Fma(LoadAsFloats(addend + at, left), Splat(to.beta), value);
        Store(piece + at, value);
      }
      to.activation->Apply(piece, 1, count, count);
      DeliverAs<T>(piece, 0, 1, count, {place.data, to.row_stride, to.dtype});
    }
  }
}

template <typename T>
auto DeliveryOf(const Destination& to) {
  return to.activation != nullptr ? DeliverActivated<T> : DeliverAs<T>;
}

void Deliver(const float* sums, int64_t stride, int64_t rows, int64_t columns,
             const Destination& to) {
  const auto deliver = to.dtype == kFloat32   ? DeliveryOf<float>(to)
                       : to.dtype == kFloat16 ? DeliveryOf<Float16>(to)
                                              : DeliveryOf<Bfloat16>(to);
  deliver(sums, stride, rows, columns, to);
}

}  // namespace

template <>
const WidenKernels& WidenKernels::For<kIsa>() {
  static constexpr WidenKernels kKernels{&Pack, &PackPanels, &Deliver};
  return kKernels;
}

}  // namespace dnnl_ops::brgemm
