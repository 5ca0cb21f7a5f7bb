// The ways to walk the rows of a RowBlock, behind one interface, so that softmax, layer norm and
// their like are each written once.
//
// ForEachGroup hands a kernel one group of rows at a time. A group has two value types: a Value
// holds some elements of each row, and a Stat one number per row.
//
//   group.ForEach(body)       calls body(at) for every Value of the group
//   group.Largest(body)       the Stat of the maxima of body(at)
//   group.Sums(body)          two Stats, of what body(at, first, second) adds to its two Values
//   group.Spread(stat)        the Value that has each row's number beside that row's elements
//   group.LoadStat(array), group.StoreStat(array, stat)      for an array with a number per row
//
//   at.Read(input)            the first read of the block's input 0 or 1; idle lanes are 0
//   at.Reread(input)          any later read
//   at.Write(value)           to the block's output
//   at.Park(value)            keeps a value for at.Parked(), at the cost of input 0 and the output
//   at.Keep(value, fill)      puts `fill` in the idle lanes, which hold no element
//   at.Parameter(array)       from an array with a number per position on the axis
//   at.AddTo(array, value)    adds the rows' values to such an array; idle lanes must be 0
//   at.PrefetchInput(input), at.PrefetchOutput()      the same place in the next group
#pragma once

#include "kernels/math/float64.h"
#include "kernels/rows/block.h"
#include "kernels/simd/pack.h"
#include "kernels/simd/transpose.h"

namespace dnnl_ops::simd {
namespace {

constexpr float kInfinity = __builtin_inff();

// Each group keeps four vectors in flight.
using Four = Pack<4>;
static_assert(4 * kLanes <= RowBlock::kStripRows);

template <typename Stat>
struct SumPair {
  Stat first;
  Stat second;
};

// Where a group starts in the block's arrays.
template <typename T>
struct Origin {
  DNNL_OPS_ALWAYS Origin(const RowBlock& block, int64_t first_row, int64_t first_element)
      : inputs{static_cast<const T*>(block.inputs[0]), static_cast<const T*>(block.inputs[1])},
        output(static_cast<T*>(block.output)),
        axis(block.axis),
        row(first_row),
        start(first_element) {}

  const T* inputs[2];
  T* output;
  int64_t axis;
  int64_t row;
  int64_t start;
};

DNNL_OPS_INLINE Vec KeepFirst(Vec value, int64_t count, float fill) {
  return LaneIndices() < static_cast<int32_t>(count) ? value : Splat(fill);
}

DNNL_OPS_INLINE Vec SumParts(const Four& value) {
  return (value[0] + value[1]) + (value[2] + value[3]);
}

// Lane i of every quad of the result combines all lanes of part i.
template <typename Combine>
DNNL_OPS_INLINE Vec ReduceParts(Four value, const Combine& combine) {
  TransposeQuads(value.part);
  Vec all = combine(combine(value[0], value[1]), combine(value[2], value[3]));
#if defined(DNNL_OPS_BUILD_AVX512)
  all = combine(all, _mm512_maskz_shuffle_f32x4(0xffff, all, all, 0x4e));
  all = combine(all, _mm512_maskz_shuffle_f32x4(0xffff, all, all, 0xb1));
#elif defined(DNNL_OPS_BUILD_AVX2)
  all = combine(all, _mm256_permute2f128_ps(all, all, 1));
#endif
  return all;
}

// The loops and reductions of a vector group, which supplies kStep, Walk and Finish.
template <typename Group>
struct VectorGroup : Origin<float> {
  using Origin::Origin;
  using Value = Four;

  DNNL_OPS_ALWAYS const Group& self() const { return static_cast<const Group&>(*this); }

  template <typename Body>
  DNNL_OPS_ALWAYS void ForEach(const Body& body) const {
    self().Walk(0, axis, body);
  }

  template <typename Body>
  DNNL_OPS_ALWAYS auto Largest(const Body& body) const {
    Four largest = -kInfinity;
    ForEach([&](auto at)
                DNNL_OPS_ALWAYS { largest = Maximum(at.Keep(body(at), -kInfinity), largest); });
    return self().Finish(largest, [](Vec a, Vec b) DNNL_OPS_ALWAYS { return Maximum(a, b); });
  }

  template <typename Body>
  DNNL_OPS_ALWAYS auto Sums(const Body& body) const {
    // Summing in stretches keeps the rounding error of a huge row near that of a short one.
    constexpr int64_t kStretch = 256 * Group::kStep;
    const auto add = [](Vec a, Vec b) DNNL_OPS_ALWAYS { return a + b; };

    SumPair<typename Group::Stat> totals = {0.0f, 0.0f};
    int64_t begin = 0;
    do {
      Four first = 0.0f, second = 0.0f;
      self().Walk(begin, Min(begin + kStretch, axis),
                  [&](auto at) DNNL_OPS_ALWAYS { body(at, first, second); });
      totals.first = totals.first + self().Finish(first, add);
      totals.second = totals.second + self().Finish(second, add);
      begin += kStretch;
    } while (begin < axis);
    return totals;
  }
};

// kRows rows whose elements are adjacent: four rows with a vector of each, which hides the latency
// of the reductions, or one row with four vectors, which needs the least cache.
template <int kRows>
struct AlongRows : VectorGroup<AlongRows<kRows>> {
  using VectorGroup<AlongRows>::VectorGroup;
  using Stat = Pack<1>;
  static constexpr int64_t kStep = 4 / kRows * kLanes;

  template <bool kTail>
  struct Cursor {
    const AlongRows& group;
    int64_t position;

    DNNL_OPS_ALWAYS int64_t PositionOf(int i) const {
      return position + (kRows == 1 ? i * kLanes : 0);
    }
    DNNL_OPS_ALWAYS int64_t OffsetOf(int i) const {
      return group.start + PositionOf(i) + (kRows == 1 ? 0 : i * group.axis);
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
      // The next group is one piece of memory, and is fetched in order.
      const float* next = array + group.start + kRows * (group.axis + position);
      DNNL_OPS_UNROLL
      for (int line = 0; line < 4 * kLanes; line += 16) __builtin_prefetch(next + line);
    }

    DNNL_OPS_ALWAYS Four Read(int input) const { return LoadAll(group.inputs[input]); }
    DNNL_OPS_ALWAYS Four Reread(int input) const { return Read(input); }
    DNNL_OPS_ALWAYS void Write(const Four& value) const {
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i) StorePart(group.output + OffsetOf(i), value[i], i);
    }
    DNNL_OPS_ALWAYS void Park(const Four& value) const { Write(value); }
    DNNL_OPS_ALWAYS Four Parked() const { return LoadAll(group.output); }
    DNNL_OPS_ALWAYS Four Keep(const Four& value, float fill) const {
      if (!kTail) return value;
      return Four::Of([&](int i) DNNL_OPS_ALWAYS { return KeepFirst(value[i], CountOf(i), fill); });
    }
    DNNL_OPS_ALWAYS Four Parameter(const float* array) const {
      return Four::Of([&](int i) DNNL_OPS_ALWAYS { return LoadPart(array + PositionOf(i), i); });
    }
    DNNL_OPS_ALWAYS void AddTo(float* array, const Four& value) const {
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
    return kRows == 1 ? Splat(array[this->row]) : LoadQuads(array + this->row, 0);
  }
  DNNL_OPS_ALWAYS void StoreStat(float* array, const Stat& stat) const {
    StoreFirst(array + this->row, stat[0], kRows);
  }
};

// A strip of adjacent rows, one per lane, whose elements lie `inner` apart. Such strides often map
// to few cache sets, so the first read copies the strip to a dense place.
//
// A whole strip is 4 * kLanes rows of one slice. A ragged one is the next four vectors, or fewer,
// from as many slices as it takes, each as full as its slice allows.
template <bool kRagged>
struct AcrossRows : VectorGroup<AcrossRows<kRagged>> {
  using Stat = Four;
  static constexpr int64_t kStep = 1;

  DNNL_OPS_ALWAYS AcrossRows(const RowBlock& block, int64_t slice, int64_t column)
      : VectorGroup<AcrossRows>(block, slice * block.width + column,
                                slice * block.axis * block.inner + column),
        inner(block.inner),
        strips(block.strips) {}

  int64_t inner;
  float* strips;
  // For each vector of a ragged strip: its first row and element, from the strip's, and its rows.
  int64_t rows[4] = {}, offsets[4] = {}, counts[4] = {};

  DNNL_OPS_ALWAYS Four LoadAll(const float* from, const int64_t* places) const {
    return Four::Of([&](int i) DNNL_OPS_ALWAYS {
      return kRagged ? LoadFirst(from + places[i], counts[i]) : Load(from + i * kLanes);
    });
  }
  DNNL_OPS_ALWAYS void StoreAll(float* to, const int64_t* places, const Four& value) const {
    DNNL_OPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      kRagged ? StoreFirst(to + places[i], value[i], counts[i]) : Store(to + i * kLanes, value[i]);
    }
  }

  struct Cursor {
    const AcrossRows& group;
    int64_t position;

    DNNL_OPS_ALWAYS int64_t offset() const { return group.start + position * group.inner; }
    DNNL_OPS_ALWAYS float* Copy(int input) const {
      return group.strips + (input * group.axis + position) * 4 * kLanes;
    }
    DNNL_OPS_ALWAYS void Save(int input, const Four& value) const {
      DNNL_OPS_UNROLL
      for (int i = 0; i < 4; ++i) Store(Copy(input) + i * kLanes, value[i]);
    }
    DNNL_OPS_ALWAYS void Prefetch(const float* array) const {
      if (kRagged) return;
      DNNL_OPS_UNROLL
      for (int line = 0; line < 4 * kLanes; line += 16)
        __builtin_prefetch(array + offset() + 4 * kLanes + line);
    }

    DNNL_OPS_ALWAYS Four Read(int input) const {
      const Four value = group.LoadAll(group.inputs[input] + offset(), group.offsets);
      Save(input, value);
      return value;
    }
    DNNL_OPS_ALWAYS Four Reread(int input) const {
      return Four::Of([&](int i) DNNL_OPS_ALWAYS { return Load(Copy(input) + i * kLanes); });
    }
    DNNL_OPS_ALWAYS void Write(const Four& value) const {
      group.StoreAll(group.output + offset(), group.offsets, value);
    }
    DNNL_OPS_ALWAYS void Park(const Four& value) const { Save(0, value); }
    DNNL_OPS_ALWAYS Four Parked() const { return Reread(0); }
    DNNL_OPS_ALWAYS Four Keep(const Four& value, float fill) const {
      if (!kRagged) return value;
      return Four::Of([&](int i)
                          DNNL_OPS_ALWAYS { return KeepFirst(value[i], group.counts[i], fill); });
    }
    DNNL_OPS_ALWAYS Four Parameter(const float* array) const { return array[position]; }
    DNNL_OPS_ALWAYS void AddTo(float* array, const Four& value) const {
      array[position] += SumLanes(SumParts(value));
    }
    DNNL_OPS_ALWAYS void PrefetchInput(int input) const { Prefetch(group.inputs[input]); }
    DNNL_OPS_ALWAYS void PrefetchOutput() const { Prefetch(group.output); }
  };

  template <typename Body>
  DNNL_OPS_ALWAYS void Walk(int64_t position, int64_t end, const Body& body) const {
    for (; position < end; ++position) body(Cursor{*this, position});
  }
  template <typename Combine>
  DNNL_OPS_ALWAYS Stat Finish(const Four& value, const Combine&) const {
    return value;
  }
  DNNL_OPS_ALWAYS Four Spread(const Stat& stat) const { return stat; }
  DNNL_OPS_ALWAYS Stat LoadStat(const float* array) const {
    return LoadAll(array + this->row, rows);
  }
  DNNL_OPS_ALWAYS void StoreStat(float* array, const Stat& stat) const {
    StoreAll(array + this->row, rows, stat);
  }
};

// One row of doubles, an element at a time.
struct ScalarRow : Origin<double> {
  using Value = double;
  using Stat = double;

  ScalarRow(const RowBlock& block, int64_t slice, int64_t column)
      : Origin(block, slice * block.width + column, slice * block.axis * block.inner + column),
        inner(block.inner) {}

  int64_t inner;

  struct Cursor {
    const ScalarRow& group;
    int64_t position;

    int64_t offset() const { return group.start + position * group.inner; }
    double Read(int input) const { return group.inputs[input][offset()]; }
    double Reread(int input) const { return Read(input); }
    void Write(double value) const { group.output[offset()] = value; }
    void Park(double value) const { Write(value); }
    double Parked() const { return group.output[offset()]; }
    static double Keep(double value, float) { return value; }
    double Parameter(const double* array) const { return array[position]; }
    void AddTo(double* array, double value) const { array[position] += value; }
    static void PrefetchInput(int) {}
    static void PrefetchOutput() {}
  };

  template <typename Body>
  void ForEach(const Body& body) const {
    for (int64_t position = 0; position < axis; ++position) body(Cursor{*this, position});
  }
  template <typename Body>
  double Largest(const Body& body) const {
    double largest = -kInfinity;
    ForEach([&](Cursor at) { largest = Maximum(body(at), largest); });
    return largest;
  }
  template <typename Body>
  SumPair<double> Sums(const Body& body) const {
    SumPair<double> sums = {0, 0};
    ForEach([&](Cursor at) { body(at, sums.first, sums.second); });
    return sums;
  }
  static double Spread(double stat) { return stat; }
  double LoadStat(const double* array) const { return array[row]; }
  void StoreStat(double* array, double stat) const { array[row] = stat; }
};

// Each of these is a function of its own, so that it has all the registers to itself.
template <int kRows, typename Kernel>
[[gnu::noinline]] void WalkAlong(const RowBlock block, Range rows, const Kernel kernel) {
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    kernel(AlongRows<kRows>(block, row, row * block.axis));
  }
}

template <typename Kernel>
[[gnu::noinline]] void WalkWholeStrips(const RowBlock block, int64_t columns, const Kernel kernel) {
  for (int64_t slice = 0; slice < block.outer; ++slice) {
    for (int64_t column = 0; column < columns; column += 4 * kLanes) {
      kernel(AcrossRows<false>(block, slice, column));
    }
  }
}

template <typename Kernel>
[[gnu::noinline]] void WalkRaggedStrips(const RowBlock block, int64_t first_column,
                                        const Kernel kernel) {
  int64_t slice = 0, column = first_column;
  while (slice < block.outer) {
    AcrossRows<true> strip(block, slice, column);
    for (int i = 0; i < 4 && slice < block.outer; ++i) {
      strip.rows[i] = slice * block.width + column - strip.row;
      strip.offsets[i] = slice * block.axis * block.inner + column - strip.start;
      strip.counts[i] = Min(kLanes, block.width - column);
      column += kLanes;
      if (column >= block.width) {
        column = first_column;
        ++slice;
      }
    }
    kernel(strip);
  }
}

// Calls kernel(group) on groups that cover the block. T is float or double.
template <typename T, typename Kernel>
DNNL_OPS_INLINE void ForEachGroup(const RowBlock& block, const Kernel& kernel) {
  if constexpr (sizeof(T) == sizeof(double)) {
    for (int64_t slice = 0; slice < block.outer; ++slice) {
      for (int64_t column = 0; column < block.width; ++column)
        kernel(ScalarRow(block, slice, column));
    }
  } else if (block.inner == 1) {
    const int64_t in_fours = block.axis < RowBlock::kLongRow ? block.outer / 4 * 4 : 0;
    if (in_fours > 0) WalkAlong<4>(block, {0, in_fours}, kernel);
    if (in_fours < block.outer) WalkAlong<1>(block, {in_fours, block.outer}, kernel);
  } else {
    const int64_t in_whole_strips = block.width / (4 * kLanes) * (4 * kLanes);
    if (in_whole_strips > 0) WalkWholeStrips(block, in_whole_strips, kernel);
    if (in_whole_strips < block.width) WalkRaggedStrips(block, in_whole_strips, kernel);
  }
}

}  // namespace
}  // namespace dnnl_ops::simd
