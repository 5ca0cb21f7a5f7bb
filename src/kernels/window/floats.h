// The ways of combining taps of float32 and float64.
#pragma once

#include "kernels/window/block.h"

namespace dnnl_ops::simd {
namespace {

template <typename Taps, int kCount>
DNNL_OPS_INLINE void PutLabels(const Block<Taps>& block, const int64_t (&labels)[kCount]) {
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    static_cast<int64_t*>(block.arrays.labels)[block.At(i).target] = labels[i] + block.At(i).label;
  }
}

// Labels of uint8 count within their window, so they are the same at any place.
template <typename Taps, int kCount>
DNNL_OPS_INLINE void PutLabels(const Block<Taps>& block, const IntVec (&labels)[kCount]) {
  void* to = block.arrays.labels;
  const int dtype = block.arrays.label_dtype;
#if defined(DNNL_OPS_BUILD_AVX2)
  if constexpr (kCount == 4) {
    if (dtype == kUint8 && block.lanes == kLanes && block.gaps.target_gap == kLanes) {
      const auto words = [&](int i) DNNL_OPS_ALWAYS {
        return _mm256_packs_epi32(reinterpret_cast<__m256i>(labels[i]),
                                  reinterpret_cast<__m256i>(labels[i + 1]));
      };
      const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
      return _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(static_cast<uint8_t*>(to) + block.first.target),
          _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words(0), words(2)), order));
    }
  }
#endif
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Place place = block.At(i);
    if (__builtin_expect(dtype == kUint8, 1)) {
      Put(static_cast<uint8_t*>(to) + place.target, labels[i], block.lanes);
      continue;
    }
    const IntVec moved = labels[i] + SpreadLabel<float>(place.label);
    dtype == kInt32 ? Put(static_cast<int32_t*>(to) + place.target, moved, block.lanes)
                    : PutWideLabels(static_cast<int64_t*>(to) + place.target, moved, block.lanes);
  }
}

// The processor's maximum drops NaN. The taps are therefore also tested, two vectors at a time or
// else by their sums, and a block that may hold a NaN is given up: `Run` returns false. `Redo`
// computes one vector with care.
template <typename T, bool kLabels>
struct Largest {
  static constexpr bool kServesGradients = false;
  static constexpr int kMostVectors = kLabels ? 4 : 8;
  static constexpr int64_t kWidth = kLanesOf<T>;
  static constexpr bool kTakesFewLanes = !kIsDouble<T>;
  using Values = ValuesOf<T>;
  using Labels = LabelsOf<T>;

  template <int kCount, bool kCareful = false, typename Taps>
  DNNL_OPS_INLINE bool Run(const Block<Taps>& block) {
    constexpr int kInPair = Min(2, kCount);
    const bool empty = block.taps.Count() == 0;
    const int64_t no_label = block.arrays.label_dtype == kUint8 ? 255 : -1;
    Values best[kCount];
    Labels labels[kCount];
    Values sums[2] = {};
    decltype(EitherIsNan(Values{}, Values{})) unordered{};
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      best[i] = Spread<T>(empty ? block.arrays.lowest : -__builtin_inf());
      labels[i] = SpreadLabel<T>(empty || !kLabels ? no_label : block.taps.FirstLabel());
    }
    block.template ForEachTap<T>(
        [&](int64_t offset, Labels label, const auto&, int number) DNNL_OPS_ALWAYS {
          DNNL_OPS_UNROLL
          for (int first = 0; first < kCount; first += kInPair) {
            Values pair[kInPair];
            DNNL_OPS_UNROLL
            for (int half = 0; half < kInPair; ++half) {
              const int i = first + half;
              Values value = block.template Read<T>(block.arrays.source, offset, i);
              KeepInRegister(value);
              if (number == 0) {
                best[i] = value;
              } else if constexpr (kCareful) {
                const auto wins = (value > best[i]) | (value != value);
                labels[i] = wins ? label : labels[i];
                best[i] = wins ? value : best[i];
              } else {
                labels[i] = Relabel(value > best[i], label, labels[i]);
                best[i] = Maximum(value, best[i]);
              }
              pair[half] = value;
            }
            if constexpr (Taps::kUnrolled > 0)
              sums[number % 2] = number < 2 ? pair[0] : sums[number % 2] + pair[0];
            unordered |= EitherIsNan(pair[0], pair[kInPair - 1]);
          }
        });
    if constexpr (Taps::kUnrolled > 0) *block.suspects |= EitherIsNan(sums[0], sums[1]);
    if (Taps::kUnrolled == 0 && !kCareful && __builtin_expect(AnyLane(unordered), 0)) return false;

    if (!kLabels || block.arrays.target != nullptr) block.template Write<T>(best);
    if constexpr (kLabels) PutLabels(block, labels);
    return true;
  }

  // It is a template since GCC 12 can crash on resolving this call before it is instantiated.
  template <typename Taps = BoxOfTaps>
  DNNL_OPS_INLINE void Redo(const Block<Taps>& block) {
    Run<1, true>(block);
  }
};

// kSelect has one kernel for labels of uint8, and one with kWideLabels for the other types.
template <typename T, WindowOp kOp, bool kWideLabels = false>
struct Sum {
  static constexpr bool kServesGradients = kOp != WindowOp::kSum;
  static constexpr int kMostVectors = kWideLabels ? 4 : 8;
  static constexpr int64_t kWidth = kLanesOf<T>;
  static constexpr bool kTakesFewLanes = !kIsDouble<T>;
  using Values = ValuesOf<T>;
  using Labels = LabelsOf<T>;

  // The stored label, less what the vector's place adds to those of its taps.
  template <typename Taps>
  DNNL_OPS_INLINE Labels StoredLabel(const Block<Taps>& block, int64_t offset, int vector) {
    const void* labels = block.arrays.labels;
    const Labels moved = SpreadLabel<T>(block.At(vector).label);
    if constexpr (kIsDouble<T>) {
      return block.template Read<int64_t>(labels, offset, vector) - moved;
    } else if constexpr (!kWideLabels) {
      return block.template Read<uint8_t>(labels, offset, vector);
    } else if (block.arrays.label_dtype == kInt32) {
      return block.template Read<int32_t>(labels, offset, vector) - moved;
    } else {
      const auto* from = block.template Locate<int64_t>(labels, offset, vector);
      return GetWideLabels(from, block.ReadLanes()) - moved;
    }
  }

  template <int kCount, typename Taps>
  DNNL_OPS_INLINE bool Run(const Block<Taps>& block) {
    Values sums[kCount] = {};
    block.template ForEachTap<T>(
        [&](int64_t offset, Labels label, const auto& weight, int) DNNL_OPS_ALWAYS {
          DNNL_OPS_UNROLL
          for (int i = 0; i < kCount; ++i) {
            const Values value = block.template Read<T>(block.arrays.source, offset, i);
            if constexpr (kOp == WindowOp::kWeighted) {
              sums[i] = Fma(value, weight() - Values{}, sums[i]);
            } else if constexpr (kOp == WindowOp::kSelect) {
              sums[i] = AddWhere(StoredLabel(block, offset, i), label, value, sums[i]);
            } else {
              sums[i] += value;
            }
          }
        });
    const double divisor = block.taps.Divisor();
    if (kOp == WindowOp::kSum && divisor != 1) {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] /= Spread<T>(divisor);
      if (block.arrays.rounds) {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kCount; ++i) sums[i] = RoundToInteger(sums[i]);
      }
    }
    block.template Write<T>(sums);
    return true;
  }
};

template <typename Op>
constexpr bool kHasWideLabels = std::is_same_v<Op, Sum<float, WindowOp::kSelect, true>>;

template <typename Op>
constexpr bool kMayGiveUp = false;
template <typename T, bool kLabels>
constexpr bool kMayGiveUp<Largest<T, kLabels>> = true;

}  // namespace
}  // namespace dnnl_ops::simd
