// The ways of combining taps of float32 and float64.
#pragma once

#include "kernels/window/block.h"

namespace dnnl_ops::simd {
namespace {

// `wins ? label : before`, for labels that rise from tap to tap.
template <typename Mask, typename Labels>
DNNL_OPS_INLINE Labels Relabel(Mask wins, Labels label, Labels before) {
#if defined(DNNL_OPS_BUILD_AVX2)
  // A blend would compete for the ports of the comparisons.
  return reinterpret_cast<Labels>(
      _mm256_max_epi32(reinterpret_cast<__m256i>(wins & label), reinterpret_cast<__m256i>(before)));
#else
  return wins ? label : before;
#endif
}

template <typename Label, typename Labels, int kCount>
DNNL_OPS_INLINE void PutLabels(const Block& block, const Labels (&labels)[kCount]) {
  Label* to = static_cast<Label*>(block.line.labels) + block.target_offset;
#if defined(DNNL_OPS_BUILD_AVX2)
  if constexpr (sizeof(Label) == 1 && kCount == 4) {
    const auto words = [&](int i) DNNL_OPS_ALWAYS {
      return _mm256_packs_epi32(reinterpret_cast<__m256i>(labels[i]),
                                reinterpret_cast<__m256i>(labels[i + 1]));
    };
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words(0), words(2)), order);

    if (block.target_gap == kLanes)
      return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bytes);
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int64_t eight = bytes[i];
      __builtin_memcpy(to + i * block.target_gap, &eight, sizeof(eight));
    }
    return;
  }
#endif
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) Put(to + i * block.target_gap, labels[i], block.lanes);
}

// The processor's maximum drops NaN. The taps are therefore also tested, two at a time, and a block
// that holds a NaN is done again with kCareful.
template <typename T, typename Label = void>
struct Largest {
  static constexpr bool kLabels = !std::is_void_v<Label>;
  static constexpr int kMostVectors = kLabels ? 4 : 8;
  static constexpr int64_t kWidth = kLanesOf<T>;
  static constexpr bool kTakesFewLanes = !kIsDouble<T>;
  static constexpr int64_t kNoLabel = std::is_same_v<Label, uint8_t> ? 255 : -1;
  using Values = ValuesOf<T>;
  using Labels = LabelsOf<T>;

  template <int kCount, bool kCareful>
  DNNL_OPS_INLINE bool Try(const Block& block) {
    constexpr int kInPair = Min(2, kCount);
    const bool empty = block.IsEmpty();
    Values best[kCount];
    Labels labels[kCount];
    decltype(EitherIsNan(Values{}, Values{})) unordered{};
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      best[i] = Spread<T>(empty ? block.line.lowest : -__builtin_inf());
      labels[i] = SpreadLabel<T>(empty || !kLabels ? kNoLabel
                                                   : block.line.rows[0].label + block.window.label);
    }
    block.ForEachTap<T>([&](int64_t offset, Labels label, const auto&) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int first = 0; first < kCount; first += kInPair) {
        Values pair[kInPair];
        DNNL_OPS_UNROLL
        for (int half = 0; half < kInPair; ++half) {
          const int i = first + half;
          Values value = block.Read<T>(offset, i);
          KeepInRegister(value);
          if constexpr (kCareful) {
            const auto wins = (value > best[i]) | (value != value);
            labels[i] = wins ? label : labels[i];
            best[i] = wins ? value : best[i];
          } else {
            labels[i] = Relabel(value > best[i], label, labels[i]);
            best[i] = Maximum(value, best[i]);
          }
          pair[half] = value;
        }
        unordered |= EitherIsNan(pair[0], pair[kInPair - 1]);
      }
    });
    if (!kCareful && __builtin_expect(AnyLane(unordered), 0)) return false;

    block.Write<T>(best);
    if constexpr (kLabels) PutLabels<Label>(block, labels);
    return true;
  }

  [[gnu::noinline]] static void Redo(Block block, int count) {
    for (int i = 0; i < count; ++i) {
      Try<1, true>(block);
      block.source_offset += block.source_gap;
      block.target_offset += block.target_gap;
    }
  }

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    if (Try<kCount, false>(block)) return;
    const WindowLine copy = block.line;  // The original stays in registers if it never escapes.
    Redo({copy, block.window, block.source_offset, block.target_offset, block.lanes,
          block.source_gap, block.target_gap},
         kCount);
  }
};

template <typename T, WindowOp kOp, typename Label = void>
struct Sum {
  static constexpr int kMostVectors = 8;
  static constexpr int64_t kWidth = kLanesOf<T>;
  static constexpr bool kTakesFewLanes = !kIsDouble<T>;
  using Values = ValuesOf<T>;

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    const WindowLine& line = block.line;
    Values sums[kCount] = {};
    block.ForEachTap<T>([&](int64_t offset, LabelsOf<T> label, const auto& weight) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Values value = block.Read<T>(offset, i);
        if constexpr (kOp == WindowOp::kWeighted) {
          sums[i] = Fma(value, Spread<T>(weight()), sums[i]);
        } else if constexpr (kOp == WindowOp::kSelect) {
          const Label* stored =
              static_cast<const Label*>(line.labels) + offset + i * block.source_gap;
          sums[i] += Get(stored, block.lanes) == label ? value : Values{};
        } else {
          sums[i] += value;
        }
      }
    });
    const double divisor = line.divisor * block.window.divisor;
    if (kOp == WindowOp::kSum && divisor != 1) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] /= Spread<T>(divisor);
      if (line.rounds) {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kCount; ++i) sums[i] = RoundToInteger(sums[i]);
      }
    }
    block.Write<T>(sums);
  }
};

}  // namespace
}  // namespace dnnl_ops::simd
