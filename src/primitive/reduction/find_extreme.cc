// A reduction finds each row's extreme, and a second pass looks for it.
#include <algorithm>

#include "primitive/elements.h"
#include "primitive/movement/reorder.h"
#include "primitive/reduction/reduce.h"
#include "primitive/slabs.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

constexpr int64_t kPieceElements = 512;

// A row that holds NaN has no other match, since its extreme is NaN too.
template <typename Value>
bool Matches(Value value, Value extreme) {
  return (value == extreme) | (value != value);  // NOLINT(misc-redundant-expression)
}

template <typename Value>
class Finder {
 public:
  Finder(bool last, const AxisShape& shape, int dtype, const void* src)
      : last_(last), shape_(shape), dtype_(dtype), src_(src) {}

  int64_t InRow(int64_t row, Value extreme) {
    for (int64_t done = 0; done < shape_.axis; done += kPieceElements) {
      const int64_t count = Min(kPieceElements, shape_.axis - done);
      const int64_t start = last_ ? shape_.axis - done - count : done;
      const Value* values = Read(row * shape_.axis + start, count);
      int matches = 0;
#pragma omp simd reduction(| : matches)
      for (int64_t i = 0; i < count; ++i) matches |= Matches(values[i], extreme);
      if (matches == 0) continue;
      int64_t at = last_ ? count - 1 : 0;
      while (!Matches(values[at], extreme)) at += last_ ? -1 : 1;
      return start + at;
    }
    return 0;  // Flushing has made a subnormal extreme differ from every element.
  }

  // The match that is wanted comes last, and overwrites any other.
  void InColumns(int64_t slice, Range columns, const Value* extremes, int64_t* positions) {
    const int64_t count = columns.size();
    std::fill_n(positions, count, 0);
    for (int64_t step = 0; step < shape_.axis; ++step) {
      const int64_t at = last_ ? step : shape_.axis - 1 - step;
      const Value* values = Read((slice * shape_.axis + at) * shape_.inner + columns.begin, count);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const int64_t mask = -int32_t{Matches(values[i], extremes[i])};
        positions[i] ^= (positions[i] ^ at) & mask;
      }
    }
  }

 private:
  const Value* Read(int64_t offset, int64_t count) {
    constexpr int kType = TypeFlagOf<Value>();
    if (dtype_ == kType) return static_cast<const Value*>(src_) + offset;
    RunCast(dtype_, Advance(src_, offset * ElementBytes(dtype_)), kType, piece_, count);
    return piece_;
  }

  bool last_;
  AxisShape shape_;
  int dtype_;
  const void* src_;
  Value piece_[kPieceElements];
};

template <typename Value>
void Find(Reduction max_or_min, bool last, const AxisShape& shape, int dtype, const void* src,
          int64_t* positions) {
  ReducedShape reduced;
  reduced.Append(shape.outer, false);
  reduced.Append(shape.axis, true);
  reduced.Append(shape.inner, false);
  Scratch scratch;
  Value* extremes = scratch.Take<Value>(shape.rows());
  RunReduce(max_or_min, reduced, dtype, src, TypeFlagOf<Value>(), extremes);

  ParallelFor(shape.rows(), shape.size() / 2, [&](int64_t begin, int64_t end) {
    Finder<Value> finder(last, shape, dtype, src);
    if (shape.inner == 1) {
      for (int64_t row = begin; row < end; ++row) positions[row] = finder.InRow(row, extremes[row]);
      return;
    }
    ForEachOuter(begin, end, shape.inner, [&](int64_t slice, Range columns) {
      ForEachPiece(columns, kPieceElements, [&](Range piece) {
        const int64_t row = slice * shape.inner + piece.begin;
        finder.InColumns(slice, piece, extremes + row, positions + row);
      });
    });
  });
}

}  // namespace

void RunFindExtreme(Reduction max_or_min, bool last, const AxisShape& shape, int dtype,
                    const void* src, int64_t* positions) {
  const int type = TotalType(dtype);
  const auto find = type == kFloat32   ? Find<float>
                    : type == kFloat64 ? Find<double>
                                       : Find<int64_t>;
  find(max_or_min, last, shape, dtype, src, positions);
}

}  // namespace dnnl_ops
