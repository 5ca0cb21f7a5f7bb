#include "kernels/matmul/widen.h"

#include <utility>

#include "kernels/matmul/tile.h"
#include "kernels/simd/convert.h"

namespace dnnl_ops::brgemm {
namespace {

using namespace simd;

constexpr int64_t kWidth = UsualVectors(kIsa) * kLanes;

// Writes a matrix of 32-bit units a piece at a time, which is transposed while it is in L1.
// fill(rows, columns, to, stride) writes each of the columns as a row.
template <typename Fill>
void PackTransposed(int64_t rows, int64_t columns, float* to, int64_t to_stride, const Fill& fill) {
  constexpr int64_t kRows = 256;
  constexpr int64_t kColumns = 16;
  constexpr int64_t kStride = SpreadStride(kRows);
  alignas(64) float piece[kColumns * kStride];
  for (int64_t column = 0; column < columns; column += kColumns) {
    const Range across{column, Min(columns, column + kColumns)};
    for (int64_t row = 0; row < rows; row += kRows) {
      const Range down{row, Min(rows, row + kRows)};
      fill(down, across, piece, kStride);
      PackKernels::For<kIsa>().pack({piece, 1, kStride}, down.size(), across.size(),
                                    to + row * to_stride + column, to_stride);
    }
  }
}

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
  PackTransposed(rows, columns, to, to_stride,
                 [&](Range down, Range across, float* piece, int64_t stride) {
                   WidenRows(first + across.begin * from.column_stride + down.begin,
                             from.column_stride, across.size(), down.size(), piece, stride);
                 });
}

void Pack(const TypedMatrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if (from.dtype == kFloat32)
    return PackKernels::For<kIsa>().pack(from.Floats(), rows, columns, to, to_stride);
  (from.dtype == kFloat16 ? PackHalves<Float16> : PackHalves<Bfloat16>)(from, rows, columns, to,
                                                                        to_stride);
}

// Row by row, so that a source whose rows are far apart is read in long runs.
template <typename T>
void PackPanels(const TypedMatrix& matrix, int64_t rows, int64_t panels, float* to,
                int64_t panel_stride) {
  const auto* from = static_cast<const T*>(matrix.data);
  const int64_t stride = matrix.row_stride;
  constexpr int64_t kRowsAtOnce = 4;
  constexpr int64_t kRowsAhead = 32 / sizeof(T);
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t last = Min(rows, first + kRowsAtOnce);
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t row = first; row < last; ++row) {
        const T* source = from + row * stride + panel * kWidth;
        DNNL_OPS_UNROLL
        for (int64_t at = 0; at < kWidth; at += kLanes) {
          if (at * sizeof(T) % 64 == 0) __builtin_prefetch(source + kRowsAhead * stride + at);
          Store(to + panel * panel_stride + row * kWidth + at, LoadAsFloats(source + at));
        }
      }
    }
  }
}

void PackRuns(const TypedMatrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride,
              int64_t panels, int64_t panel_stride) {
  if (from.column_stride == 1 && columns == kWidth && to_stride == kWidth) {
    const auto pack = from.dtype == kFloat32   ? PackPanels<float>
                      : from.dtype == kFloat16 ? PackPanels<Float16>
                                               : PackPanels<Bfloat16>;
    return pack(from, rows, panels, to, panel_stride);
  }
  for (int64_t panel = 0; panel < panels; ++panel)
    Pack(from.From(0, panel * columns), rows, columns, to + panel * panel_stride, to_stride);
}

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

using Words = uint16_t __attribute__((vector_size(sizeof(Vec))));

// Alternates the words of one half of each.
template <size_t kHalf, size_t... kWord>
DNNL_OPS_INLINE Vec ZipWords(Words a, Words b, std::index_sequence<kWord...> /*words*/) {
  return reinterpret_cast<Vec>(
      __builtin_shufflevector(a, b, (kHalf * kLanes + kWord / 2 + kWord % 2 * 2 * kLanes)...));
}

void PairRows(const TypedMatrix& shared, int64_t rows, int64_t columns, float* to,
              int64_t to_stride, int64_t panels, int64_t panel_stride) {
  const TypedMatrix from = shared;
  if (from.column_stride != 1) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      const auto fill = [&](Range down, Range across, float* piece, int64_t stride) {
        PairColumnsOfRows(from.From(2 * down.begin, panel * columns + across.begin).Transposed(),
                          across.size(), Min(rows, 2 * down.end) - 2 * down.begin, piece, stride);
      };
      PackTransposed(CeilDiv(rows, 2), columns, to + panel * panel_stride, to_stride, fill);
    }
    return;
  }
  // Short runs are fetched further ahead, so that as many lines are on their way.
  const int64_t ahead = Clamp(2048 / (panels * columns), 8, 32) * from.row_stride;
  for (int64_t row = 0; row < rows; row += 2, to += to_stride) {
    const bool alone = row + 1 == rows;
    for (int64_t panel = 0; panel < panels; ++panel) {
      const auto* upper = static_cast<const uint16_t*>(from.From(row, panel * columns).data);
      const uint16_t* lower = alone ? upper : upper + from.row_stride;
      float* pairs = to + panel * panel_stride;
      int64_t at = 0;
      for (; at + 2 * kLanes <= columns && !alone; at += 2 * kLanes) {
        __builtin_prefetch(upper + ahead + at);
        __builtin_prefetch(lower + ahead + at);
        const auto first = reinterpret_cast<Words>(LoadLanes<uint32_t>(upper + at, kLanes));
        const auto second = reinterpret_cast<Words>(LoadLanes<uint32_t>(lower + at, kLanes));
        constexpr auto kEachWord = std::make_index_sequence<2 * kLanes>();
        Store(pairs + at, ZipWords<0>(first, second, kEachWord));
        Store(pairs + at + kLanes, ZipWords<1>(first, second, kEachWord));
      }
      for (; at < columns; at += kLanes) {
        const int64_t count = Min(kLanes, columns - at);
        const BitsVec second = LoadConverted<uint16_t, uint32_t>(lower + at, count) << 16;
        Store(pairs + at, FromBits(LoadConverted<uint16_t, uint32_t>(upper + at, count) |
                                   (alone ? BitsVec{} : second)));
      }
    }
  }
}

void PairColumns(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                 int64_t to_stride) {
  if (from.column_stride == 1) return PairColumnsOfRows(from, rows, columns, to, to_stride);
  PackTransposed(rows, CeilDiv(columns, 2), to, to_stride,
                 [&](Range down, Range across, float* piece, int64_t stride) {
                   PairRows(from.From(down.begin, 2 * across.begin).Transposed(),
                            Min(columns, 2 * across.end) - 2 * across.begin, down.size(), piece,
                            stride, 1, 0);
                 });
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

DNNL_OPS_EXPORT_KERNELS(WidenKernels, {&PackRuns, &Pack}, {&PairRows, &PairColumns}, &Deliver)

}  // namespace dnnl_ops::brgemm
