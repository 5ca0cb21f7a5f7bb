// A way of combining taps is a struct whose `Run<kCount>(block)` computes kCount vectors, up to
// `kMostVectors`, of `kWidth` elements. With `kTakesFewLanes` a vector may be partial. It is
// written once for the two forms in which a window's taps can come, BoxOfTaps and ListOfTaps.
#pragma once

#include "kernels/simd/stream.h"
#include "kernels/window/kernels.h"
#include "kernels/window/lanes.h"

namespace dnnl_ops::simd {
namespace {

// A line's rows times one window's columns, which needs no preparing.
struct BoxOfTaps {
  static constexpr bool kReadsWholeVectors = false;
  static constexpr int kUnrolled = 0;
  const WindowLine& line;
  const Window& window;

  DNNL_OPS_ALWAYS int64_t Count() const { return line.row_count * window.count; }
  DNNL_OPS_ALWAYS double Divisor() const { return line.divisor * window.divisor; }
  DNNL_OPS_ALWAYS int64_t FirstLabel() const { return line.rows[0].label + window.label; }

  // Calls body(offset, label, weight, number), where weight() gives the tap's weight. Its number is
  // -1 unless the loop is unrolled.
  template <typename T, typename Body>
  DNNL_OPS_ALWAYS void ForEach(const Body& body) const {
    const int64_t count = window.count;
    if (count == 0) return;
    const int64_t step = line.step;
    const int64_t stride = step * line.source_pitch;
    const LabelsOf<T> label_step = SpreadLabel<T>(line.label_step);
    for (const SourceRow* row = line.rows; row != line.rows + line.row_count; ++row) {
      int64_t offset = row->offset;
      LabelsOf<T> label = SpreadLabel<T>(row->label + window.label);
      int64_t tap = 0;
      do {
        const auto weight = [&]() DNNL_OPS_ALWAYS {
          return static_cast<T>(row->weight * window.weights[tap * step]);
        };
        body(offset, label, weight, -1);
        offset += stride;
        label += label_step;
      } while (++tap != count);
    }
  }
};

struct Tap {
  int64_t offset;
  int32_t label;
  float weight;
};

// The same taps in the same order, listed once for many windows. The loop over them is unrolled if
// kTaps, their number, is not 0.
template <int kTaps>
struct ListOfTaps {
  // The spare lanes of a narrow pixel hold the pixels after it, and their results are dropped.
  static constexpr bool kReadsWholeVectors = true;
  static constexpr int kUnrolled = kTaps;
  const Tap* taps;
  int64_t count;
  double divisor;

  DNNL_OPS_ALWAYS int64_t Count() const { return kTaps > 0 ? kTaps : count; }
  DNNL_OPS_ALWAYS double Divisor() const { return divisor; }
  DNNL_OPS_ALWAYS int64_t FirstLabel() const { return taps[0].label; }

  template <typename T, typename Body>
  DNNL_OPS_ALWAYS void ForEach(const Body& body) const {
    const auto visit = [&](const Tap& tap, int number) DNNL_OPS_ALWAYS {
      const auto weight = [&]() DNNL_OPS_ALWAYS { return tap.weight; };
      body(tap.offset, SpreadLabel<T>(tap.label), weight, number);
    };
    if constexpr (kTaps > 0) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kTaps; ++i) visit(taps[i], i);
    } else {
      for (int64_t i = 0; i < count; ++i) visit(taps[i], -1);
    }
  }
};

// Where a vector of outputs is: the offset of its window within a row, its own offset, and what is
// added to the labels of its taps.
struct Place {
  int64_t source;
  int64_t target;
  int64_t label;

  DNNL_OPS_ALWAYS Place Moved(const WindowLoop& loop, int64_t steps) const {
    return {source + steps * loop.source_gap, target + steps * loop.target_gap,
            label + steps * loop.label_gap};
  }
};

// Some vectors of outputs whose windows are alike.
template <typename Taps>
struct Block {
  const WindowArrays& arrays;
  Taps taps;
  Place first;
  // From one vector to the next.
  WindowLoop gaps;
  int64_t lanes;
  // With unrolled taps a maximum never gives up, but marks here the lanes that may have met a NaN.
  NanMask* suspects = nullptr;

  DNNL_OPS_ALWAYS Place At(int vector) const { return first.Moved(gaps, vector); }

  template <typename T, typename Body>
  DNNL_OPS_ALWAYS void ForEachTap(const Body& body) const {
    taps.template ForEach<T>(body);
  }

  // A tap of a vector in the source, or in an array that is laid out like it.
  template <typename T>
  DNNL_OPS_ALWAYS const T* Locate(const void* array, int64_t offset, int vector) const {
    const T* window = static_cast<const T*>(array) + first.source;
    // GCC would otherwise add the two offsets first, with an instruction for each tap.
    if constexpr (Taps::kUnrolled > 1) asm("" : "+r"(window));
    return window + offset + vector * gaps.source_gap;
  }
  template <typename T>
  DNNL_OPS_ALWAYS auto Read(const void* array, int64_t offset, int vector) const {
    return Get(Locate<T>(array, offset, vector), ReadLanes());
  }
  DNNL_OPS_ALWAYS int64_t ReadLanes() const { return Taps::kReadsWholeVectors ? kLanes : lanes; }

  template <typename T, int kCount>
  DNNL_OPS_ALWAYS void Write(const ValuesOf<T> (&values)[kCount]) const {
    T* to = static_cast<T*>(arrays.target);
    if constexpr (!kIsDouble<T>) {
      if (arrays.streams) {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kCount; ++i) Stream(to + At(i).target, values[i]);
        return;
      }
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) Put(to + At(i).target, values[i], lanes);
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
