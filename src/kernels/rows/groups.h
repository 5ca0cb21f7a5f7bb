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
#include "kernels/rows/across.h"
#include "kernels/rows/along.h"

namespace dnnl_ops::simd {
namespace {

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
[[gnu::noinline]] void WalkAlong(const RowBlock block, const Kernel kernel) {
  for (int64_t row = 0; row < block.outer; row += kRows) kernel(AlongRows<kRows>(block, row));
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
      for (int64_t column = 0; column < block.width; ++column) {
        kernel(ScalarRow(block, slice, column));
      }
    }
  } else if (block.inner == 1 && block.strips == nullptr) {
    block.axis < RowBlock::kLongRow ? WalkAlong<4>(block, kernel) : WalkAlong<1>(block, kernel);
  } else {
    const int64_t in_whole_strips = block.width / (4 * kLanes) * (4 * kLanes);
    if (in_whole_strips > 0) WalkWholeStrips(block, in_whole_strips, kernel);
    if (in_whole_strips < block.width) WalkRaggedStrips(block, in_whole_strips, kernel);
  }
}

}  // namespace
}  // namespace dnnl_ops::simd
