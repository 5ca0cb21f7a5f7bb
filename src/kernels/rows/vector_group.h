// What the groups of rows share. groups.h describes their interface.
#pragma once

#include "kernels/rows/block.h"
#include "kernels/simd/pack.h"

namespace dnnl_ops::simd {

constexpr float kInfinity = __builtin_inff();

namespace {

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

}  // namespace
}  // namespace dnnl_ops::simd
