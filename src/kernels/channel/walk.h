// The two walks over a ChannelBox, for any order of its axes and any floating type.
//
// A formula names kInputs and kTerms, and is given arrays of that many values, which are Packs or
// doubles.
//
//   MapChannels    writes formula.Map(inputs, terms) to the output
//   FoldChannels   starts kTotals totals a channel at kIdentity, and calls
//                  formula.Step(inputs, terms, totals) on every element; formula.Combine(a, b)
//                  joins two partial totals
//
// The order of a fold follows from the box's outer, inner and strides, so channels may be shared
// out among boxes in any way.
#pragma once

#include "kernels/channel/box.h"
#include "kernels/channel/span.h"

namespace dnnl_ops::simd {
namespace {

// How far ahead of a run of adjacent elements memory is fetched.
constexpr int64_t kPrefetchBytes = 2048;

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

  DNNL_OPS_INLINE auto Inputs(const ChannelBox& box, Span span, int64_t offset, int64_t ahead) {
    return Values<Value, Formula::kInputs>([&](int i) DNNL_OPS_ALWAYS {
      const T* from = static_cast<const T*>(box.inputs[i]) + offset;
      span.Prefetch(from + ahead);
      return span.Read(from);
    });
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
template <typename T, typename Formula>
[[gnu::noinline]] void MapColumns(const ChannelBox box, const Formula formula) {
  const int64_t stride = box.outer_stride;
  const int64_t band = Clamp(512 / stride, 4, 32);
  for (int64_t row = 0; row < box.outer; row += band) {
    const int64_t end = Min(row + band, box.outer) * stride;
    ForEachSpan<T>(box.dtype, box.channels, [&](auto span, int64_t channel) DNNL_OPS_ALWAYS {
      using Get = Operands<T, Formula, decltype(span)>;
      const auto terms = Get::TermsFrom(box, span, channel);
      for (int64_t at = row * stride + channel; at < end; at += stride) {
        T* to = static_cast<T*>(box.output) + at;
        if (!box.stream) span.Prefetch(to + band * stride);
        span.Write(to, formula.Map(Get::Inputs(box, span, at, band * stride).at, terms.at),
                   box.stream);
      }
    });
  }
}

template <typename T, typename Formula>
[[gnu::noinline]] void MapRuns(const ChannelBox box, const Formula formula) {
  constexpr int64_t kAhead = kPrefetchBytes / sizeof(T);
  for (int64_t row = 0; row < box.outer; ++row) {
    for (int64_t channel = 0; channel < box.channels; ++channel) {
      const int64_t start = row * box.outer_stride + channel * box.channel_stride;
      const auto terms = TermsOf<RealFor<T>, Formula::kTerms>(box, channel);
      ForEachSpan<T>(box.dtype, box.inner, [&](auto span, int64_t at) DNNL_OPS_ALWAYS {
        using Get = Operands<T, Formula, decltype(span)>;
        T* to = static_cast<T*>(box.output) + start + at;
        if (!box.stream) span.Prefetch(to + kAhead);
        span.Write(
            to, formula.Map(Get::Inputs(box, span, start + at, kAhead).at, Get::Spread(terms).at),
            box.stream);
      });
    }
  }
}

template <typename T, typename Formula>
[[gnu::noinline]] void FoldColumns(const ChannelBox box, const Formula formula) {
  const int64_t stride = box.outer_stride;
  const int64_t band = Clamp(1024 / stride, 8, 64);
  for (int64_t row = 0; row < box.outer; row += band) {
    const int64_t end = Min(row + band, box.outer) * stride;
    ForEachSpan<T>(box.dtype, box.channels, [&](auto span, int64_t channel) DNNL_OPS_ALWAYS {
      using Get = Operands<T, Formula, decltype(span)>;
      const auto terms = Get::TermsFrom(box, span, channel);
      auto totals = EmptyTotals<typename Get::Value, Formula>();
      for (int64_t at = row * stride + channel; at < end; at += stride) {
        formula.Step(Get::Inputs(box, span, at, band * stride).at, terms.at, totals.at);
      }
      DNNL_OPS_UNROLL
      for (int i = 0; i < Formula::kTotals; ++i) {
        auto* total = static_cast<RealFor<T>*>(box.totals[i]) + channel;
        if (row > 0) totals.at[i] = formula.Combine(span.Read(total), totals.at[i]);
        span.Write(total, totals.at[i]);
      }
    });
  }
}

template <typename Formula>
DNNL_OPS_INLINE float CombineLanes(const Formula& formula, Pack<1> value) {
  DNNL_OPS_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    Vec other{};
    DNNL_OPS_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) other[lane] = value[0][lane ^ distance];
    value = formula.Combine(value, Pack<1>(other));
  }
  return value[0][0];
}

template <typename T, typename Formula>
[[gnu::noinline]] void FoldRuns(const ChannelBox box, const Formula formula) {
  // Short runs of many rows lie far apart, and what follows each of them is the next channel's.
  const int64_t ahead = box.outer > 1 && box.inner < 256 ? Max(box.inner, 64) * 2
                                                         : int64_t{kPrefetchBytes / sizeof(T)};
  for (int64_t channel = 0; channel < box.channels; ++channel) {
    const auto terms = TermsOf<float, Formula::kTerms>(box, channel);
    auto wide = EmptyTotals<Pack<4>, Formula>();
    auto narrow = EmptyTotals<Pack<1>, Formula>();
    for (int64_t row = 0; row < box.outer; ++row) {
      const int64_t start = row * box.outer_stride + channel * box.channel_stride;
      ForEachSpan<T>(box.dtype, box.inner, [&](auto span, int64_t at) DNNL_OPS_ALWAYS {
        using Get = Operands<T, Formula, decltype(span)>;
        const auto inputs = Get::Inputs(box, span, start + at, ahead);
        if constexpr (decltype(span)::kWhole) {
          formula.Step(inputs.at, Get::Spread(terms).at, wide.at);
        } else {
          auto own = EmptyTotals<Pack<1>, Formula>();
          formula.Step(inputs.at, Get::Spread(terms).at, own.at);
          const IntVec used = LaneIndices() < static_cast<int32_t>(span.count);
          DNNL_OPS_UNROLL
          for (int i = 0; i < Formula::kTotals; ++i) {
            const Pack<1> kept = used ? own.at[i][0] : Splat(Formula::kIdentity);
            narrow.at[i] = formula.Combine(narrow.at[i], kept);
          }
        }
      });
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < Formula::kTotals; ++i) {
      const auto pair = [&](int part) DNNL_OPS_ALWAYS {
        return formula.Combine(Pack<1>(wide.at[i][part]), Pack<1>(wide.at[i][part + 1]));
      };
      static_cast<float*>(box.totals[i])[channel] =
          CombineLanes(formula, formula.Combine(formula.Combine(pair(0), pair(2)), narrow.at[i]));
    }
  }
}

template <typename Formula>
void FoldDoubles(const ChannelBox& box, const Formula& formula) {
  using Get = Operands<double, Formula, ScalarSpan>;
  for (int64_t channel = 0; channel < box.channels; ++channel) {
    const auto terms = TermsOf<double, Formula::kTerms>(box, channel);
    auto totals = EmptyTotals<double, Formula>();
    for (int64_t row = 0; row < box.outer; ++row) {
      const int64_t start = row * box.outer_stride + channel * box.channel_stride;
      for (int64_t at = start; at < start + box.inner; ++at) {
        formula.Step(Get::Inputs(box, {}, at, 0).at, terms.at, totals.at);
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
DNNL_OPS_INLINE void FoldChannels(const ChannelBox& box, const Formula& formula) {
  WithStoredType<Real>(box.dtype, [&](auto type) DNNL_OPS_ALWAYS {
    using T = decltype(type);
    if (box.channel_stride == 1) return FoldColumns<T>(box, formula);
    if constexpr (std::is_same_v<T, double>) {
      FoldDoubles(box, formula);
    } else {
      FoldRuns<T>(box, formula);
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
