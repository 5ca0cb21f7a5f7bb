// The two walks over a ChannelBox, for any order of its axes and any floating type.
//
// A formula names kInputs and kTerms, and is given arrays of that many values, which are Packs or
// doubles.
//
//   MapChannels    writes formula.Map(inputs, terms) to the output
//   FoldChannels   starts kTotals totals a channel at kIdentity, and calls
//                  Formula::Step(inputs, terms, totals) on every element; Formula::Combine(a, b)
//                  joins two partial totals
//
// The order of a fold follows from the box's outer, inner and strides, so channels may be shared
// out among boxes in any way.
#pragma once

#include "kernels/channel/box.h"
#include "kernels/channel/span.h"
#include "kernels/simd/reduce_parts.h"

namespace dnnl_ops::simd {
namespace {

// How many elements ahead of a run memory is fetched. The sizes in this file were measured on
// Zen 3.
template <typename T>
constexpr int64_t kAhead = 1024 / sizeof(T);

template <typename Value, int kCount>
struct Values {
  template <typename Make>
  DNNL_OPS_ALWAYS explicit Values(const Make& make) {
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) at[i] = make(i);
  }

  Value at[kCount > 0 ? kCount : 1];
};

// What a formula is given for one span.
template <typename T, typename Formula, typename Span>
struct Operands {
  using Real = RealFor<T>;
  using Value = typename Span::Value;

  DNNL_OPS_INLINE auto Inputs(const ChannelBox& box, Span span, int64_t at, int64_t next) {
    return Values<Value, Formula::kInputs>([&](int i) DNNL_OPS_ALWAYS {
      const T* input = static_cast<const T*>(box.inputs[i]);
      span.Prefetch(input + next);
      return span.Read(input + at);
    });
  }
  DNNL_OPS_INLINE void Output(const ChannelBox& box, Span span, int64_t at, int64_t next,
                              const Value& value) {
    T* output = static_cast<T*>(box.output);
    if (!box.stream) span.Prefetch(output + next);
    span.Write(output + at, value, box.stream);
  }
  DNNL_OPS_INLINE auto TermsFrom(const ChannelBox& box, Span span, int64_t channel) {
    return Values<Value, Formula::kTerms>([&](int i) DNNL_OPS_ALWAYS {
      return span.Read(static_cast<const Real*>(box.terms[i]) + channel);
    });
  }
  DNNL_OPS_INLINE auto Spread(const Values<Real, Formula::kTerms>& terms) {
    return Values<Value, Formula::kTerms>([&](int i) DNNL_OPS_ALWAYS { return terms.at[i]; });
  }
};

template <typename Real, int kTerms>
DNNL_OPS_INLINE Values<Real, kTerms> TermsOf(const ChannelBox& box, int64_t channel) {
  return Values<Real, kTerms>(
      [&](int i) DNNL_OPS_ALWAYS { return static_cast<const Real*>(box.terms[i])[channel]; });
}

template <typename Value, typename Formula>
DNNL_OPS_INLINE Values<Value, Formula::kTotals> EmptyTotals() {
  return Values<Value, Formula::kTotals>([](int) DNNL_OPS_ALWAYS { return Formula::kIdentity; });
}

// Adjacent channels go a band of rows at a time, so that their terms and totals stay in registers.
struct Band {
  DNNL_OPS_ALWAYS Band(const ChannelBox& box, int64_t row, int64_t most_rows)
      : stride(box.outer_stride),
        rows(Min(most_rows, box.outer - row)),
        start(row * stride),
        long_rows(box.channels >= 512),
        dense(box.channels == stride && !long_rows) {}

  // Calls body(offset, offset to prefetch) for each row. Long rows are streams of their own.
  // For others the next band is fetched, which goes best in the order of memory.
  template <typename Span, typename Body>
  DNNL_OPS_ALWAYS void ForEachRow(Span span, int64_t channel, const Body& body) const {
    const int64_t end = start + rows * stride;
    const int64_t step = dense ? span.count : stride;
    int64_t next = long_rows ? start + channel + 64 : end + (dense ? channel * rows : channel);
    for (int64_t at = start + channel; at < end; at += stride, next += step) body(at, next);
  }

  int64_t stride, rows, start;
  bool long_rows, dense;
};

template <typename T, typename Formula>
[[gnu::noinline]] void MapColumns(const ChannelBox box, const Formula formula) {
  const int64_t rows = Clamp(768 / box.outer_stride, 4 / Max(Formula::kInputs, 1), 32);
  for (int64_t row = 0; row < box.outer; row += rows) {
    const Band band(box, row, rows);
    ForEachSpan<T>(box.dtype, box.channels, [&](auto span, int64_t channel) DNNL_OPS_ALWAYS {
      using Get = Operands<T, Formula, decltype(span)>;
      const auto terms = Get::TermsFrom(box, span, channel);
      band.ForEachRow(span, channel, [&](int64_t at, int64_t next) DNNL_OPS_ALWAYS {
        Get::Output(box, span, at, next,
                    formula.Map(Get::Inputs(box, span, at, next).at, terms.at));
      });
    });
  }
}

template <typename T, typename Formula>
[[gnu::noinline]] void MapRuns(const ChannelBox box, const Formula formula) {
  // A run may end with a whole vector, if the next one will overwrite what is too much.
  const bool overruns = box.inner == box.channel_stride && box.inner > kLanes &&
                        !std::is_same_v<T, double> && box.output != box.inputs[0] &&
                        box.output != box.inputs[1];
  const int64_t longer = overruns ? RoundUp(box.inner, kLanes) : box.inner;
  for (int64_t row = 0; row < box.outer; ++row) {
    for (int64_t channel = 0; channel < box.channels; ++channel) {
      const int64_t start = row * box.outer_stride + channel * box.channel_stride;
      const auto terms = TermsOf<RealFor<T>, Formula::kTerms>(box, channel);
      const int64_t size = channel + 1 < box.channels ? longer : box.inner;
      ForEachSpan<T>(box.dtype, size, [&](auto span, int64_t position) DNNL_OPS_ALWAYS {
        using Get = Operands<T, Formula, decltype(span)>;
        const int64_t at = start + position;
        const auto inputs = Get::Inputs(box, span, at, at + kAhead<T>);
        Get::Output(box, span, at, at + kAhead<T>, formula.Map(inputs.at, Get::Spread(terms).at));
      });
    }
  }
}

template <typename T, typename Formula>
[[gnu::noinline]] void FoldColumns(const ChannelBox box) {
  // On Zen 5, more than two streams lose a sixth of the third-level cache's speed.
  constexpr int64_t kLeastRows =
      kIsa == Isa::kAvx512 && Formula::kTotals == 1 ? 2 : 8 / Formula::kInputs;
  const int64_t rows = Clamp(1536 / box.outer_stride, kLeastRows, 64);
  for (int64_t row = 0; row < box.outer; row += rows) {
    const Band band(box, row, rows);
    ForEachSpan<T>(box.dtype, box.channels, [&](auto span, int64_t channel) DNNL_OPS_ALWAYS {
      using Get = Operands<T, Formula, decltype(span)>;
      const auto terms = Get::TermsFrom(box, span, channel);
      auto totals = EmptyTotals<typename Get::Value, Formula>();
      band.ForEachRow(span, channel, [&](int64_t at, int64_t next) DNNL_OPS_ALWAYS {
        Formula::Step(Get::Inputs(box, span, at, next).at, terms.at, totals.at);
      });
      DNNL_OPS_UNROLL
      for (int i = 0; i < Formula::kTotals; ++i) {
        auto* total = static_cast<RealFor<T>*>(box.totals[i]) + channel;
        if (row > 0) totals.at[i] = Formula::Combine(span.Read(total), totals.at[i]);
        span.Write(total, totals.at[i]);
      }
    });
  }
}

// Adds some rows of one channel to a vector for each total.
template <typename T, typename Formula>
DNNL_OPS_INLINE void FoldRows(const ChannelBox& box, int64_t channel, Range rows, Vec* totals) {
  const auto terms = TermsOf<float, Formula::kTerms>(box, channel);
  auto wide = EmptyTotals<Pack<4>, Formula>();
  Values<Pack<1>, Formula::kTotals> narrow([&](int i) DNNL_OPS_ALWAYS {
    return rows.begin == 0 ? Splat(Formula::kIdentity) : totals[i];
  });
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t start = row * box.outer_stride + channel * box.channel_stride;
    ForEachSpan<T>(box.dtype, box.inner, [&](auto span, int64_t at) DNNL_OPS_ALWAYS {
      using Get = Operands<T, Formula, decltype(span)>;
      const auto inputs = Get::Inputs(box, span, start + at, start + at + kAhead<T>);
      if constexpr (std::is_same_v<typename Get::Value, Pack<4>>) {
        Formula::Step(inputs.at, Get::Spread(terms).at, wide.at);
      } else {
        auto own = EmptyTotals<Pack<1>, Formula>();
        Formula::Step(inputs.at, Get::Spread(terms).at, own.at);
        const IntVec used = LaneIndices() < static_cast<int32_t>(span.count);
        DNNL_OPS_UNROLL
        for (int i = 0; i < Formula::kTotals; ++i) {
          if (!span.kWhole) own.at[i] = used ? own.at[i][0] : Splat(Formula::kIdentity);
          narrow.at[i] = Formula::Combine(narrow.at[i], own.at[i]);
        }
      }
    });
  }
  DNNL_OPS_UNROLL
  for (int i = 0; i < Formula::kTotals; ++i) {
    const auto pair = [&](int part) DNNL_OPS_ALWAYS {
      return Formula::Combine(Pack<1>(wide.at[i][part]), Pack<1>(wide.at[i][part + 1]));
    };
    totals[i] = box.inner < 4 * kLanes
                    ? narrow.at[i][0]
                    : Formula::Combine(Formula::Combine(pair(0), pair(2)), narrow.at[i])[0];
  }
}

// Rows lie far apart, so a few at a time go through many channels.
template <typename T, typename Formula>
[[gnu::noinline]] void FoldRuns(const ChannelBox box) {
  constexpr int64_t kChannels = 32, kRows = 4;
  Vec totals[kChannels][Formula::kTotals];
  for (int64_t first = 0; first < box.channels; first += kChannels) {
    const int64_t count = Min(kChannels, box.channels - first);
    for (int64_t row = 0; row < box.outer; row += kRows) {
      const int64_t end = Min(row + kRows, box.outer);
      for (int64_t i = 0; i < count; ++i) {
        FoldRows<T, Formula>(box, first + i, {row, end}, totals[i]);
      }
    }
    for (int64_t i = 0; i < count; i += 4) {
      DNNL_OPS_UNROLL
      for (int total = 0; total < Formula::kTotals; ++total) {
        const auto four = Pack<4>::Of(
            [&](int j) DNNL_OPS_ALWAYS { return totals[Min(i + j, count - 1)][total]; });
        const Vec all = ReduceParts(four, [](Vec a, Vec b) DNNL_OPS_ALWAYS {
          return Formula::Combine(Pack<1>(a), Pack<1>(b))[0];
        });
        StoreFirst(static_cast<float*>(box.totals[total]) + first + i, all, Min(4, count - i));
      }
    }
  }
}

template <typename Formula>
void FoldDoubles(const ChannelBox& box) {
  using Get = Operands<double, Formula, ScalarSpan>;
  for (int64_t channel = 0; channel < box.channels; ++channel) {
    const auto terms = TermsOf<double, Formula::kTerms>(box, channel);
    auto totals = EmptyTotals<double, Formula>();
    for (int64_t row = 0; row < box.outer; ++row) {
      const int64_t start = row * box.outer_stride + channel * box.channel_stride;
      for (int64_t at = start; at < start + box.inner; ++at) {
        Formula::Step(Get::Inputs(box, {}, at, at).at, terms.at, totals.at);
      }
    }
    for (int i = 0; i < Formula::kTotals; ++i) {
      static_cast<double*>(box.totals[i])[channel] = totals.at[i];
    }
  }
}

template <typename Real, typename Formula>
DNNL_OPS_INLINE void MapChannels(const ChannelBox& box, const Formula& formula) {
  WithStoredType<Real>(box.dtype, [&](auto type) DNNL_OPS_ALWAYS {
    using T = decltype(type);
    box.channel_stride == 1 ? MapColumns<T>(box, formula) : MapRuns<T>(box, formula);
  });
  if (box.stream) EndStreaming();
}

template <typename Real, typename Formula>
void FoldChannels(const ChannelBox& box) {
  WithStoredType<Real>(box.dtype, [&](auto type) DNNL_OPS_ALWAYS {
    using T = decltype(type);
    if (box.channel_stride == 1) return FoldColumns<T, Formula>(box);
    if constexpr (std::is_same_v<T, double>) {
      FoldDoubles<Formula>(box);
    } else {
      FoldRuns<T, Formula>(box);
    }
  });
}

// What the formulas of sums share.
struct Summation {
  static constexpr float kIdentity = 0;

  template <typename Value>
  DNNL_OPS_INLINE Value Combine(const Value& a, const Value& b) {
    return a + b;
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
