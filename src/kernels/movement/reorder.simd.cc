// Copies of a box of elements: runs, transpositions in registers, and a plain loop for the rest.
// An edge that fills no whole vector is covered by moving the last vector back over its neighbour.
#include <type_traits>

#include "kernels/movement/kernels.h"
#include "kernels/simd/stream.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops {
namespace simd {
namespace {

// Calls body(from, to) on the start of each row.
template <typename Body>
DNNL_OPS_INLINE void ForEachRow(const CopyBox box, int64_t element_bytes, const char* src,
                                char* dst, const Body& body) {
  for (int64_t plane = 0; plane < box.planes.size; ++plane) {
    const char* from = src + plane * box.planes.src_stride * element_bytes;
    char* to = dst + plane * box.planes.dst_stride * element_bytes;
    for (int64_t row = 0; row < box.rows.size; ++row) {
      body(from + row * box.rows.src_stride * element_bytes,
           to + row * box.rows.dst_stride * element_bytes);
    }
  }
}

template <int kBytes>
DNNL_OPS_INLINE void CopyPiece(const char* from, char* to) {
  if constexpr (kBytes == sizeof(Vec)) {
    typedef char Bytes __attribute__((vector_size(kBytes), aligned(1), may_alias));
    *reinterpret_cast<Bytes*>(to) = *reinterpret_cast<const Bytes*>(from);
  } else {
    __builtin_memcpy(to, from, kBytes);
  }
}

// Copies each run in the largest pieces that fit in it, of at most kPiece bytes.
template <int kPiece>
void CopyRuns(const CopyBox& box, int64_t element_bytes, const char* src, char* dst) {
  const int64_t last = box.columns.size * element_bytes - kPiece;
  if constexpr (kPiece > 1) {
    if (last < 0) return CopyRuns<kPiece / 2>(box, element_bytes, src, dst);
  }
  ForEachRow(box, element_bytes, src, dst, [last](const char* from, char* to) {
    if constexpr (kPiece < sizeof(Vec)) {
      CopyPiece<kPiece>(from, to);
    } else {
      for (int64_t at = 0; at < last; at += kPiece) CopyPiece<kPiece>(from + at, to + at);
    }
    CopyPiece<kPiece>(from + last, to + last);
  });
}

// For rows of at least a vector, each of which repeats one element.
template <int kBytes>
void FillRuns(const CopyBox& box, const char* src, char* dst) {
  using Lane = std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, uint8_t, uint16_t>,
                                  std::conditional_t<kBytes == 4, uint32_t, uint64_t>>;
  typedef Lane Lanes __attribute__((vector_size(sizeof(Vec))));
  const int64_t last = box.columns.size * kBytes - sizeof(Vec);
  ForEachRow(box, kBytes, src, dst, [last](const char* from, char* to) {
    Lane element;
    __builtin_memcpy(&element, from, kBytes);
    const Lanes lanes = element + Lanes{};
    const auto* piece = reinterpret_cast<const char*>(&lanes);
    for (int64_t at = 0; at < last; at += sizeof(Vec)) CopyPiece<sizeof(Vec)>(piece, to + at);
    CopyPiece<sizeof(Vec)>(piece, to + last);
  });
}

// On Zen 3 this beats memcpy by up to a quarter. The other paths' CPUs are left to the C library.
void CopyLongRun(const char* from, char* to, int64_t bytes) {
  constexpr int64_t kPiece = sizeof(Vec);
  if constexpr (kIsa != Isa::kAvx2) return static_cast<void>(__builtin_memcpy(to, from, bytes));
  const auto copy_four = [=](int64_t at) {
    char pieces[4][kPiece];
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) CopyPiece<kPiece>(from + at + i * kPiece, pieces[i]);
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) CopyPiece<kPiece>(pieces[i], to + at + i * kPiece);
  };
  const int64_t last = bytes - 4 * kPiece;
  for (int64_t at = 0; at < last; at += 4 * kPiece) copy_four(at);
  copy_four(last);
}

// Only whole cache lines are streamed.
void StreamRuns(const CopyBox& box, int64_t element_bytes, const void* src, void* dst) {
  constexpr int64_t kLine = 64;
  const int64_t bytes = box.columns.size * element_bytes;
  const auto stream = [bytes](const char* from, char* to) {
    const int64_t head = Min(-reinterpret_cast<uintptr_t>(to) % kLine, bytes);
    const int64_t end = bytes - (bytes - head) % kLine;
    __builtin_memcpy(to, from, head);
    for (int64_t at = head; at < end; at += sizeof(Vec)) {
      Vec piece;
      __builtin_memcpy(&piece, from + at, sizeof(Vec));
      Stream(reinterpret_cast<float*>(to + at), piece);
    }
    __builtin_memcpy(to + end, from + end, bytes - end);
  };
  ForEachRow(box, element_bytes, static_cast<const char*>(src), static_cast<char*>(dst), stream);
  EndStreaming();
}

template <int kBytes>
void CopyStrided(CopyBox box, const char* src, char* dst) {
  if (box.columns.src_stride == 0 && box.columns.dst_stride == 1 &&
      box.columns.size >= kLanes * 4 / kBytes) {
    return FillRuns<kBytes>(box, src, dst);
  }
  // The box is in the cache, and a short innermost loop would cost more than its copies.
  if (box.columns.size < 8 && box.rows.size > box.columns.size) {
    box = {box.planes, box.columns, box.rows};
  }
  ForEachRow(box, kBytes, src, dst, [columns = box.columns](const char* from, char* to) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns.size; ++i) {
      CopyPiece<kBytes>(from + i * columns.src_stride * kBytes,
                        to + i * columns.dst_stride * kBytes);
    }
  });
}

// dst[row * dst_stride + column] = src[column * src_stride + row].
struct Transposition {
  int64_t rows;
  int64_t columns;
  int64_t src_stride;
  int64_t dst_stride;
};

// Writes kRows rows, up to 4, of kVectors vectors. It reads four rows all the same.
template <int kRows, int kVectors>
DNNL_OPS_INLINE void TransposeTile(const Transposition& t, const float* src, float* dst) {
  Vec tile[kVectors][4];
  DNNL_OPS_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    LoadFourColumns(src + v * kLanes * t.src_stride, t.src_stride, tile[v]);
  }
  DNNL_OPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    DNNL_OPS_UNROLL
    for (int v = 0; v < kVectors; ++v) Store(dst + row * t.dst_stride + v * kLanes, tile[v][row]);
  }
}

// For at least 4 rows and kVectors * kLanes columns.
template <int kVectors>
void TransposeWide(const Transposition t, const float* src, float* dst) {
  constexpr int64_t kWidth = kVectors * kLanes;
  for (int64_t next_column = 0; next_column < t.columns; next_column += kWidth) {
    const int64_t column = Min(next_column, t.columns - kWidth);
    for (int64_t next_row = 0; next_row < t.rows; next_row += 4) {
      const int64_t row = Min(next_row, t.rows - 4);
      TransposeTile<4, kVectors>(t, src + column * t.src_stride + row,
                                 dst + row * t.dst_stride + column);
    }
  }
}

// The side of a square that takes whole cache lines on both sides.
constexpr int64_t kSide = 16;

DNNL_OPS_INLINE void TransposeSquare(const Transposition& t, const float* src, float* dst) {
#if defined(DNNL_OPS_BUILD_AVX512)
  // With a quarter of the loads, more lines are under way at once.
  Vec tile[kSide];
  DNNL_OPS_UNROLL
  for (int i = 0; i < kSide; ++i) tile[i] = Load(src + i * t.src_stride);
  DNNL_OPS_UNROLL
  for (int i = 0; i < kSide; i += 4) TransposeQuads(tile + i);
  const auto even = [](Vec a, Vec b) { return _mm512_maskz_shuffle_f32x4(0xffff, a, b, 0x88); };
  const auto odd = [](Vec a, Vec b) { return _mm512_maskz_shuffle_f32x4(0xffff, a, b, 0xdd); };
  DNNL_OPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Vec evens[] = {even(tile[i], tile[i + 4]), even(tile[i + 8], tile[i + 12])};
    const Vec odds[] = {odd(tile[i], tile[i + 4]), odd(tile[i + 8], tile[i + 12])};
    Store(dst + i * t.dst_stride, even(evens[0], evens[1]));
    Store(dst + (i + 4) * t.dst_stride, even(odds[0], odds[1]));
    Store(dst + (i + 8) * t.dst_stride, odd(evens[0], evens[1]));
    Store(dst + (i + 12) * t.dst_stride, odd(odds[0], odds[1]));
  }
#else
#pragma GCC unroll 1
  for (int64_t row = 0; row < kSide; row += 4) {
    TransposeTile<4, kSide / kLanes>(t, src + row, dst + row * t.dst_stride);
  }
#endif
}

// For at least 4 rows and kSide columns. The inner loop goes along the longer side, so that few
// streams are open at once.
void TransposeSquares(const Transposition t, const float* src, float* dst) {
  const int64_t rows = t.rows / kSide * kSide;
  const bool along_rows = t.columns >= t.rows;
  const int64_t outer_end = along_rows ? rows : t.columns;
  const int64_t inner_end = along_rows ? t.columns : rows;
  for (int64_t outer = 0; outer < outer_end; outer += kSide) {
    for (int64_t inner = 0; inner < inner_end; inner += kSide) {
      const int64_t row = along_rows ? outer : inner;
      const int64_t column = Min(along_rows ? inner : outer, t.columns - kSide);
      TransposeSquare(t, src + column * t.src_stride + row, dst + row * t.dst_stride + column);
    }
  }
  if (rows == t.rows) return;
  const int64_t first = Min(rows, t.rows - 4);
  TransposeWide<kSide / kLanes>({t.rows - first, t.columns, t.src_stride, t.dst_stride},
                                src + first, dst + first * t.dst_stride);
}

// For 2 or 3 rows and more than kLanes columns, as from interleaved colours to planes. A column's
// load runs on towards the next column, so the last one is copied by itself.
template <int kRows>
void TransposeFewRows(const Transposition t, const float* src, float* dst) {
  const int64_t last = t.columns - 1;
  for (int64_t next = 0; next < last; next += kLanes) {
    const int64_t column = Min(next, last - kLanes);
    TransposeTile<kRows, 1>(t, src + column * t.src_stride, dst + column);
  }
  for (int row = 0; row < kRows; ++row) {
    __builtin_memcpy(dst + row * t.dst_stride + last, src + last * t.src_stride + row, 4);
  }
}

using Quad = float __attribute__((vector_size(16)));

DNNL_OPS_INLINE Quad QuadOf(Vec value, int index) {
  constexpr int kLast = kLanes - 4, kSecond = 4 % kLanes, kThird = 8 % kLanes;
  if (index == 0) return __builtin_shufflevector(value, value, 0, 1, 2, 3);
  if (index == 1) {
    return __builtin_shufflevector(value, value, kSecond, kSecond + 1, kSecond + 2, kSecond + 3);
  }
  if (index == 2) {
    return __builtin_shufflevector(value, value, kThird, kThird + 1, kThird + 2, kThird + 3);
  }
  return __builtin_shufflevector(value, value, kLast, kLast + 1, kLast + 2, kLast + 3);
}

// For at least kLanes rows and kColumns columns, up to 4. Each row is written kStored floats at a
// time, in rising order.
template <int kColumns, int kStored = kColumns>
void TransposeFewColumns(const Transposition t, const float* src, float* dst) {
  for (int64_t next_row = 0; next_row < t.rows; next_row += kLanes) {
    const int64_t row = Min(next_row, t.rows - kLanes);
    for (int64_t next_column = 0; next_column < t.columns; next_column += kColumns) {
      const int64_t column = Min(next_column, t.columns - kColumns);
      Vec tile[4] = {};
      DNNL_OPS_UNROLL
      for (int i = 0; i < kColumns; ++i) tile[i] = Load(src + (column + i) * t.src_stride + row);
      TransposeQuads(tile);
      DNNL_OPS_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const Quad quad = QuadOf(tile[i % 4], i / 4);
        __builtin_memcpy(dst + (row + i) * t.dst_stride + column, &quad, kStored * 4);
      }
    }
  }
}

// For more than kLanes rows of 3 columns without gaps, as from planes to interleaved colours. A
// row's store runs on into the next row, so the last one is copied by itself.
void TransposeToTriples(const Transposition t, const float* src, float* dst) {
  const int64_t last = t.rows - 1;
  TransposeFewColumns<3, 4>({last, 3, t.src_stride, 3}, src, dst);
  for (int column = 0; column < 3; ++column) {
    __builtin_memcpy(dst + last * 3 + column, src + column * t.src_stride + last, 4);
  }
}

using Transposer = void (*)(Transposition t, const float* src, float* dst);

// Null where the matrix is too small for any.
Transposer ChooseTransposer(const Transposition& t) {
  if (t.rows >= 4 && t.columns >= kSide) return &TransposeSquares;
  if (t.rows >= 4 && t.columns >= kLanes) return &TransposeWide<1>;
  if (t.columns > kLanes && t.src_stride >= t.rows) {
    if (t.rows == 3) return &TransposeFewRows<3>;
    if (t.rows == 2) return &TransposeFewRows<2>;
  }
  if (t.rows >= kLanes) {
    if (t.columns >= 4) return &TransposeFewColumns<4>;
    if (t.columns == 3 && t.dst_stride == 3 && t.rows > kLanes) return &TransposeToTriples;
    if (t.columns >= 2) return &TransposeFewColumns<2>;
  }
  return nullptr;
}

bool TryTranspose(const CopyBox& box, const float* src, float* dst) {
  if (box.columns.dst_stride != 1 || box.rows.src_stride != 1) return false;
  const Transposition t = {box.rows.size, box.columns.size, box.columns.src_stride,
                           box.rows.dst_stride};
  const Transposer transpose = ChooseTransposer(t);
  if (transpose == nullptr) return false;
  for (int64_t plane = 0; plane < box.planes.size; ++plane) {
    transpose(t, src + plane * box.planes.src_stride, dst + plane * box.planes.dst_stride);
  }
  return true;
}

void Copy(const CopyBox& box, int64_t element_bytes, const void* src, void* dst) {
  const auto* from = static_cast<const char*>(src);
  auto* to = static_cast<char*>(dst);
  if (box.columns.src_stride == 1 && box.columns.dst_stride == 1) {
    const int64_t run_bytes = box.columns.size * element_bytes;
    if (run_bytes < kLongRunBytes) return CopyRuns<sizeof(Vec)>(box, element_bytes, from, to);
    return ForEachRow(box, element_bytes, from, to, [run_bytes](const char* run, char* copy) {
      CopyLongRun(run, copy, run_bytes);
    });
  }
  if (element_bytes == 1) return CopyStrided<1>(box, from, to);
  if (element_bytes == 2) return CopyStrided<2>(box, from, to);
  if (element_bytes == 8) return CopyStrided<8>(box, from, to);
  if (TryTranspose(box, static_cast<const float*>(src), static_cast<float*>(dst))) return;
  CopyStrided<4>(box, from, to);
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(ReorderKernels, &simd::Copy, &simd::StreamRuns)

}  // namespace dnnl_ops
