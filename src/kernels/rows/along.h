// Groups whose vectors lie along the rows. groups.h describes their interface.
#pragma once

#include "kernels/rows/vector_group.h"
#include "kernels/simd/reduce_parts.h"
#include "kernels/simd/stream.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::simd {
namespace {

// kRows rows whose elements are adjacent: four rows with a vector of each, which hides the latency
// of the reductions, or one row with four vectors, which needs the least cache.
template <int kRows>
struct AlongRows : VectorGroup<AlongRows<kRows>> {
  using Stat = Pack<1>;
  static constexpr int64_t kStep = 4 / kRows * kLanes;

  // With fewer than kRows rows the last is repeated, so that a row's sums are taken in one order
  // wherever it stands.
  DNNL_OPS_ALWAYS AlongRows(const RowBlock& block, int64_t first_row)
      : VectorGroup<AlongRows>(block, first_row, first_row * block.axis),
        rows(kRows == 1 ? 1 : Min(kRows, block.outer - first_row)) {}

  DNNL_OPS_ALWAYS int64_t RowOf(int part) const { return Min(part, rows - 1); }

  int64_t rows;
  // A load from where a partial store has just written would have to wait for it.
  mutable Four parked_tail = 0.0f;

  template <bool kTail>
  struct Cursor {
    const AlongRows& group;
    int64_t position;

    DNNL_OPS_ALWAYS int64_t PositionOf(int i) const {
      return position + (kRows == 1 ? i * kLanes : 0);
    }
    DNNL_OPS_ALWAYS int64_t OffsetOf(int i) const {
      return group.start + PositionOf(i) + group.RowOf(i) * group.axis;
    }
    DNNL_OPS_ALWAYS int64_t CountOf(int i) const {
      if (!kTail) return kLanes;
      return kRows == 1 ? Clamp(group.axis - PositionOf(i), 0, kLanes) : group.axis - position;
    }
    DNNL_OPS_ALWAYS Vec LoadPart(const float* from, int i) const {
      return kTail ? LoadFirst(from, CountOf(i)) : Load(from);
    }
    DNNL_OPS_ALWAYS void StorePart(float* to, Vec value, int i) const {
      kTail ? StoreFirst(to, value, CountOf(i)) : Store(to, value);
    }
    DNNL_OPS_ALWAYS Four LoadAll(const float* array) const {
      return Four::Of([&](int i) DNNL_OPS_ALWAYS { return LoadPart(array + OffsetOf(i), i); });
    }
    DNNL_OPS_ALWAYS void Prefetch(const float* array) const {
      // The next group is one piece of memory, and is fetched in order. After a small group that
      // would be too late, so one further on is.
      const float* next = array + group.start + Max(kRows * group.axis, 1024) + kRows * position;
      DNNL_OPS_UNROLL
      for (int line = 0; line < 4 * kLanes; line += 16) {
        kRows == 1 ? PrefetchInOrder(next + line) : __builtin_prefetch(next + line);
      }
    }

    DNNL_OPS_ALWAYS Four Read(int input) const { return LoadAll(group.inputs[input]); }
    DNNL_OPS_ALWAYS Four Reread(int input) const { return Read(input); }
    DNNL_OPS_ALWAYS void Write(const Four& value) const {
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i) StorePart(group.output + OffsetOf(i), value[i], i);
    }
    DNNL_OPS_ALWAYS void Park(const Four& value) const {
      if (kTail) {
        group.parked_tail = value;
      } else {
        Write(value);
      }
    }
    DNNL_OPS_ALWAYS Four Parked() const {
      return kTail ? group.parked_tail : LoadAll(group.output);
    }
    DNNL_OPS_ALWAYS Four Keep(const Four& value, float fill) const {
      if (!kTail) return value;
      return Four::Of([&](int i) DNNL_OPS_ALWAYS { return KeepFirst(value[i], CountOf(i), fill); });
    }
    DNNL_OPS_ALWAYS Four Parameter(const float* array) const {
      return Four::Of([&](int i) DNNL_OPS_ALWAYS { return LoadPart(array + PositionOf(i), i); });
    }
    DNNL_OPS_ALWAYS void AddTo(float* array, Four value) const {
      if (__builtin_expect(group.rows < kRows, 0)) {
        value = Four::Of([&](int i) DNNL_OPS_ALWAYS { return i < group.rows ? value[i] : Vec{}; });
      }
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4 / kRows; ++i) {
        float* total = array + PositionOf(i);
        StorePart(total, LoadPart(total, i) + (kRows == 1 ? value[i] : SumParts(value)), i);
      }
    }
    DNNL_OPS_ALWAYS void PrefetchInput(int input) const { Prefetch(group.inputs[input]); }
    DNNL_OPS_ALWAYS void PrefetchOutput() const { Prefetch(group.output); }
  };

  template <typename Body>
  DNNL_OPS_ALWAYS void Walk(int64_t position, int64_t end, const Body& body) const {
    for (; position + kStep <= end; position += kStep) body(Cursor<false>{*this, position});
    if (position < end) body(Cursor<true>{*this, position});
  }

  template <typename Combine>
  DNNL_OPS_ALWAYS Stat Finish(const Four& value, const Combine& combine) const {
    if (kRows == 4) return ReduceParts(value, combine);
    return ReduceParts(combine(combine(value[0], value[1]), combine(value[2], value[3])), combine);
  }

  DNNL_OPS_ALWAYS Four Spread(const Stat& stat) const {
    return Four::Of([&](int i)
                        DNNL_OPS_ALWAYS { return PickInQuads(stat[0], IntVec{} + i % kRows); });
  }
  DNNL_OPS_ALWAYS Stat LoadStat(const float* array) const {
    if (kRows == 1) return Splat(array[this->row]);
    if (rows == 4) return LoadQuads(array + this->row, 0);
    const float four[] = {array[this->row], array[this->row + RowOf(1)],
                          array[this->row + RowOf(2)], array[this->row + RowOf(3)]};
    return LoadQuads(four, 0);
  }
  DNNL_OPS_ALWAYS void StoreStat(float* array, const Stat& stat) const {
    StoreFirst(array + this->row, stat[0], rows);
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
