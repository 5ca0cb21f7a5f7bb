// Groups whose vectors lie across the rows. groups.h describes their interface.
#pragma once

#include "kernels/rows/vector_group.h"

namespace dnnl_ops::simd {
namespace {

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
      for (int line = 0; line < 4 * kLanes; line += 16) {
        __builtin_prefetch(array + offset() + 4 * kLanes + line);
      }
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

}  // namespace
}  // namespace dnnl_ops::simd
