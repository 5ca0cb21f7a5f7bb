// Windows over channels-last data. The lanes are channels. For each output pixel, a block of up to
// eight vectors stays in registers while the taps go by, row after row.
#include "kernels/simd/stream.h"
#include "kernels/window/kernels.h"
#include "kernels/window/lanes.h"

namespace dnnl_ops {
namespace simd {
namespace {

// Some channels of one output pixel.
struct Block {
  const WindowLine& line;
  const Window& window;
  // Of the window's first tap within a row, and of the output.
  int64_t source_offset;
  int64_t target_offset;
  int64_t lanes;

  DNNL_OPS_ALWAYS bool IsEmpty() const { return window.count == 0 || line.row_count == 0; }

  // Calls body(offset, label, weight), where weight() gives the tap's weight.
  template <typename T, typename Body>
  DNNL_OPS_ALWAYS void ForEachTap(const Body& body) const {
    const int64_t count = window.count;
    if (count == 0) return;
    const int64_t step = line.step;
    const int64_t stride = step * line.source_pitch;
    const LabelsOf<T> label_step = SpreadLabel<T>(line.label_step);
    for (const SourceRow* row = line.rows; row != line.rows + line.row_count; ++row) {
      int64_t offset = row->offset + source_offset;
      LabelsOf<T> label = SpreadLabel<T>(row->label + window.label);
      int64_t tap = 0;
      do {
        body(offset, label,
             [&]() DNNL_OPS_ALWAYS { return row->weight * window.weights[tap * step]; });
        offset += stride;
        label += label_step;
      } while (++tap != count);
    }
  }

  template <typename T>
  DNNL_OPS_ALWAYS ValuesOf<T> Read(int64_t offset, int vector) const {
    return Get(static_cast<const T*>(line.source) + offset + vector * kLanesOf<T>, lanes);
  }

  template <typename T, int kCount>
  DNNL_OPS_ALWAYS void Write(const ValuesOf<T> (&values)[kCount]) const {
    T* to = static_cast<T*>(line.target) + target_offset;
    if constexpr (!kIsDouble<T>) {
      if (line.streams) {
        DNNL_OPS_UNROLL
        for (int i = 0; i < kCount; ++i) Stream(to + i * kLanes, values[i]);
        return;
      }
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) Put(to + i * kLanesOf<T>, values[i], lanes);
  }
};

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
DNNL_OPS_INLINE void PutLabels(Label* to, const Labels (&labels)[kCount], int64_t lanes) {
#if defined(DNNL_OPS_BUILD_AVX2)
  if constexpr (sizeof(Label) == 1 && kCount == 4) {
    const auto words = [&](int i) DNNL_OPS_ALWAYS {
      return _mm256_packs_epi32(reinterpret_cast<__m256i>(labels[i]),
                                reinterpret_cast<__m256i>(labels[i + 1]));
    };
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(to),
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words(0), words(2)), order));
  }
#endif
  DNNL_OPS_UNROLL
  for (int i = 0; i < kCount; ++i)
    Put(to + i * (sizeof(Label) == 8 ? 1 : kLanes), labels[i], lanes);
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
    Labels unordered{};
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
    if constexpr (kLabels) {
      PutLabels(static_cast<Label*>(block.line.labels) + block.target_offset, labels, block.lanes);
    }
    return true;
  }

  [[gnu::noinline]] static void Redo(const WindowLine& line, const Window& window, int64_t from,
                                     int64_t to, int64_t lanes, int count) {
    for (int i = 0; i < count; ++i) {
      Try<1, true>({line, window, from + i * kWidth, to + i * kWidth, lanes});
    }
  }

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    if (Try<kCount, false>(block)) return;
    const WindowLine copy = block.line;  // The original stays in registers if it never escapes.
    Redo(copy, block.window, block.source_offset, block.target_offset, block.lanes, kCount);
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
          const Label* stored = static_cast<const Label*>(line.labels) + offset + i * kWidth;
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

// A whole register of T.
template <typename T>
struct Register {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from such an alias.
  typedef T Type __attribute__((vector_size(sizeof(Vec))));

  DNNL_OPS_INLINE Type Read(const Block& block, int64_t byte_offset, int vector) {
    const char* from = static_cast<const char*>(block.line.source) + byte_offset;
    return reinterpret_cast<Type>(Load(reinterpret_cast<const float*>(from) + vector * kLanes));
  }
};

template <int kCount>
DNNL_OPS_INLINE void WriteBytes(const Block& block, const Vec (&values)[kCount]) {
  WindowLine line = block.line;
  line.target = static_cast<char*>(line.target) + block.target_offset;
  Block{line, block.window, 0, 0, kLanes}.Write<float>(values);
}

template <typename Byte>
constexpr int kLowestByte = std::is_signed_v<Byte> ? -128 : 0;

template <typename Byte>
struct LargestByte {
  static constexpr int kMostVectors = 8;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;
  using Bytes = typename Register<Byte>::Type;

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    Bytes best[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) best[i] = Bytes{} + Byte{kLowestByte<Byte>};
    block.ForEachTap<float>([&](int64_t offset, IntVec, const auto&) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Bytes value = Register<Byte>::Read(block, offset, i);
        const Bytes before = best[i];
        best[i] = value > before ? value : before;
      }
    });
    Vec results[kCount];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kCount; ++i) results[i] = reinterpret_cast<Vec>(best[i]);
    WriteBytes(block, results);
  }
};

// Whole 16-bit words are added up, and their high bytes apart, which tells the sum of the low ones.
// Shifts take the sums apart and put the quotients together, so no value changes its place.
template <typename Byte>
struct ByteSum {
  static constexpr int kMostVectors = 4;
  static constexpr int64_t kWidth = sizeof(Vec);
  static constexpr bool kTakesFewLanes = false;
  static constexpr bool kSigned = std::is_signed_v<Byte>;
  using Words = typename Register<uint16_t>::Type;

  // `divide` gives a quotient plus kRounder.
  template <typename Divide>
  DNNL_OPS_INLINE BitsVec Quotients(Words sums, const Divide& divide) {
    const auto pairs = reinterpret_cast<std::conditional_t<kSigned, IntVec, BitsVec>>(sums);
    const auto low = reinterpret_cast<decltype(pairs + 0)>(reinterpret_cast<BitsVec>(pairs) << 16);
    const auto quotient = [&](auto sum) DNNL_OPS_ALWAYS {
      return ToBits(divide(__builtin_convertvector(reinterpret_cast<IntVec>(sum), Vec)));
    };
    return (quotient(low >> 16) & 0xff) | (quotient(pairs >> 16) & 0xff) << 16;
  }

  template <int kCount>
  DNNL_OPS_INLINE void Run(const Block& block) {
    Words whole[kCount] = {};
    Words high[kCount] = {};
    block.ForEachTap<float>([&](int64_t offset, IntVec, const auto&) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Words bits = Register<uint16_t>::Read(block, offset, i);
        if (kSigned) bits ^= 0x8080;
        whole[i] += bits;
        high[i] += bits >> 8;
      }
    });
    const int64_t taps = block.line.row_count * block.window.count;
    const auto bias = static_cast<uint16_t>(kSigned ? 128 * taps : 0);
    const auto finish = [&](const auto& divide) DNNL_OPS_ALWAYS {
      Vec results[kCount];
      DNNL_OPS_UNROLL
      for (int i = 0; i < kCount; ++i) {
        results[i] = FromBits(Quotients(whole[i] - (high[i] << 8) - bias, divide) |
                              Quotients(high[i] - bias, divide) << 8);
      }
      WriteBytes(block, results);
    };
    const double divisor = block.line.divisor * block.window.divisor;
    // An average cannot overflow. Over an odd number it has no ties, and over a power of two the
    // reciprocal is exact, so a product then rounds as the quotient does.
    if (divisor == static_cast<double>(taps) && (taps % 2 != 0 || (taps & (taps - 1)) == 0)) {
      const Vec reciprocal = Splat(1 / static_cast<float>(divisor));
      return finish([&](Vec sum) DNNL_OPS_ALWAYS { return Fma(sum, reciprocal, Splat(kRounder)); });
    }
    finish([&](Vec sum) DNNL_OPS_ALWAYS {
      const Vec quotient = Maximum(sum / Spread<float>(divisor), Splat(kLowestByte<Byte>));
      return Minimum(quotient, Splat(kLowestByte<Byte> + 255)) + kRounder;
    });
  }
};

// Channels that fill no whole vector are covered by moving the last vector back.
template <typename Op>
void RunLine(const WindowLine& given) {
  const WindowLine line = given;
  constexpr int64_t kWidth = Op::kWidth;
  constexpr int kMost = Op::kMostVectors;
  const char* ahead = static_cast<const char*>(line.ahead);
  for (int64_t x = 0; x < line.width; ++x) {
    const Window& window = line.windows[x];
    const auto at = [&](int64_t channel, int64_t lanes = Op::kWidth) DNNL_OPS_ALWAYS {
      return Block{line, window, window.first * line.source_pitch + channel,
                   x * line.target_pitch + channel, lanes};
    };
    int64_t channel = 0;
    for (; channel + kMost * kWidth <= line.channels; channel += kMost * kWidth) {
      // The processor's own prefetching loses track of the taps' many short runs.
      for (int64_t left = kMost * kWidth * line.ahead_bytes; left > 0; left -= 128, ahead += 128) {
        __builtin_prefetch(ahead, 0, 2);
        __builtin_prefetch(ahead + 64, 0, 2);
      }
      Op::template Run<kMost>(at(channel));
    }
    if (channel == line.channels) continue;
    if constexpr (Op::kTakesFewLanes) {
      if (line.channels < kWidth) {
        Op::template Run<1>(at(0, line.channels));
        continue;
      }
    }
    if (kMost > 4 && channel + 4 * kWidth <= line.channels) {
      Op::template Run<4>(at(channel));
      channel += 4 * kWidth;
    }
    if (channel + 2 * kWidth <= line.channels) {
      Op::template Run<2>(at(channel));
      channel += 2 * kWidth;
    }
    for (; channel < line.channels; channel += kWidth) {
      Op::template Run<1>(at(Min(channel, line.channels - kWidth)));
    }
  }
  if (line.streams) EndStreaming();
}

template <typename Byte>
WindowKernels::Line ChooseForBytes(WindowOp op) {
  return op == WindowOp::kMax ? &RunLine<LargestByte<Byte>> : &RunLine<ByteSum<Byte>>;
}

template <typename T, typename Label>
WindowKernels::Line ChooseForLabels(WindowOp op) {
  return op == WindowOp::kArgMax ? &RunLine<Largest<T, Label>>
                                 : &RunLine<Sum<T, WindowOp::kSelect, Label>>;
}

template <typename T>
WindowKernels::Line Choose(WindowOp op, [[maybe_unused]] int dtype,
                           [[maybe_unused]] int label_dtype) {
  if constexpr (!kIsDouble<T>) {
    if (dtype == kInt8) return ChooseForBytes<int8_t>(op);
    if (dtype == kUint8) return ChooseForBytes<uint8_t>(op);
  }
  if (op == WindowOp::kMax) return &RunLine<Largest<T>>;
  if (op == WindowOp::kSum) return &RunLine<Sum<T, WindowOp::kSum>>;
  if (op == WindowOp::kWeighted) return &RunLine<Sum<T, WindowOp::kWeighted>>;
  if constexpr (kIsDouble<T>) {
    return ChooseForLabels<T, int64_t>(op);
  } else {
    return label_dtype == kUint8 ? ChooseForLabels<T, uint8_t>(op)
                                 : ChooseForLabels<T, int32_t>(op);
  }
}

template <typename T>
constexpr WindowKernels kKernels = {&Choose<T>, kLanesOf<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(WindowKernels)

}  // namespace dnnl_ops
