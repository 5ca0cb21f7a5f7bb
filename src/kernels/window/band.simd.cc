// A band goes through its pixels in the order of memory. For one vector of channels, every row has
// a register that the pixel's columns go into, and the lines then combine those registers.
#include "kernels/window/band.h"
#include "kernels/simd/stream.h"
#include "kernels/window/lanes.h"

namespace dnnl_ops {
namespace simd {
namespace {

enum Shape {
  kTwoBy2,
  kCubes,
  kThreeBy1,
  kThreeBy2,
  kFiveBy1,
  kPairs,
  kQuads,
  kBack1,
  kBack2,
  kBack3
};

// Each row and each line is another stream from memory, and pitches are often whole pages, so many
// would crowd a set of the first-level cache. Small pixels take more, to pay for their loop.
[[maybe_unused]] constexpr BandShape ShapeOf(Shape which, bool small) {
  const BandShape shapes[] = {
      {2, 2, 2, 2},
      {4, 4, 1, 2},
      {3, 1, 4, 3},
      {3, 2, 2, 3},
      {5, 1, 4, 5},
      // Enlarging, in two dimensions and in three.
      {2, 0, 2, 2},
      {4, 0, 2, 2},
      // The gradients of windows of 1, 2 and 3 rows. The second also repeats neighbours.
      {1, 1, small ? 4 : 2, 1},
      {2, 2, small ? 4 : 2, 1, true},
      {3, 2, 4, 2, true}};
  return shapes[which];
}

// With kSmall a pixel is one vector or less. kWideLabels are int32 or int64.
template <Shape kWhich, WindowOp kOp, bool kWideLabels, bool kSmall>
class Band {
 public:
  static bool Run(const WindowLine& line, const WindowBand& band) {
    bool done = true;
    for (int64_t image = 0; image < line.images.count; ++image) done &= RunImage(line, band, image);
    if (line.streams) EndStreaming();
    return done;
  }

 private:
  static constexpr BandShape kShape = ShapeOf(kWhich, kSmall);
  static constexpr int kLines = kShape.lines;
  static constexpr int kRows = kShape.EndRow(kLines - 1);

  // What the vectors of a pixel share.
  struct Pixel {
    const float* source;
    float* target;
    // From `labels_base_`.
    int64_t labels;
    int64_t count;
    IntVec label;
    Vec divisor;
    Vec weights[kShape.columns];
  };

  [[gnu::noinline]] static bool RunImage(const WindowLine& line, const WindowBand& band,
                                         int64_t image) {
    Band self(line, band);
    const int64_t last = line.channels - kLanes;
    const int64_t origin = image * line.images.source_gap + band.offsets[0];
    int64_t target = image * line.images.target_gap;
    const Window* window = line.windows;
    for (const Window* const end = window + line.width; window != end; ++window) {
      const Pixel pixel =
          Describe(line, *window, origin + window->first * line.source_pitch, target);
      if constexpr (!kSmall && !kShape.transposed && kShape.stride > 1) {
        if (line.prefetches) self.FetchAhead(pixel, line.channels);
      }
      // Channels that fill no whole vector are covered by moving the last vector back.
      for (int64_t at = 0;; at = Min(at + kLanes, last)) {
        if constexpr (kOp == WindowOp::kSelect) self.Select(pixel, at);
        if constexpr (kOp == WindowOp::kSum || kOp == WindowOp::kWeighted) self.Add(pixel, at);
        if constexpr (kOp == WindowOp::kMax || kOp == WindowOp::kArgMax) self.Compare(pixel, at);
        if (kSmall || at == last) break;
      }
      target += line.target_pitch;
    }
    return !AnyLane(self.suspects_);
  }

  DNNL_OPS_INLINE Pixel Describe(const WindowLine& line, const Window& window, int64_t source,
                                 int64_t target) {
    const bool has_target = kOp != WindowOp::kArgMax || line.target != nullptr;
    Pixel pixel = {static_cast<const float*>(line.source) + source,
                   has_target ? static_cast<float*>(line.target) + target : nullptr,
                   kOp == WindowOp::kSelect ? source : target,
                   window.count,
                   SpreadLabel<float>(window.label),
                   Spread<float>(window.divisor),
                   {}};
    DNNL_OPS_UNROLL
    for (int i = 0; i < kShape.columns; ++i) {
      if (kOp == WindowOp::kWeighted && i < window.count)
        pixel.weights[i] = Spread<float>(window.weights[i]);
    }
    return pixel;
  }

  DNNL_OPS_ALWAYS Band(const WindowLine& line, const WindowBand& band)
      : labels_base_(line.labels),
        label_dtype_(line.label_dtype),
        streams_(line.streams),
        column_gap_(line.source_pitch),
        lanes_(kSmall ? line.channels : kLanes),
        label_step_(SpreadLabel<float>(line.label_step)) {
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      offsets_[row] = band.offsets[row] - band.offsets[0];
      present_[row] = BitsVec{} - uint32_t{band.present[row]};
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kLines; ++i) {
      line_offsets_[i] = i < band.line_count ? i * line.lines.target_gap : 0;
      divisors_[i] = Splat(band.lines[i].divisor);
      ForEachRowOf(i, [&](int row, int tap) DNNL_OPS_ALWAYS {
        // No stored label matches that of an absent row.
        const bool matches = kOp != WindowOp::kSelect || band.present[row];
        labels_[i][tap] = SpreadLabel<float>(matches ? band.lines[i].labels[tap] : INT32_MIN);
        weights_[i][tap] = Splat(band.lines[i].weights[tap]);
      });
    }
  }

  template <typename Body>
  DNNL_OPS_INLINE void ForEachRowOf(int line, const Body& body) {
    DNNL_OPS_UNROLL
    for (int tap = 0; tap < kShape.taps; ++tap) {
      const int row = kShape.FirstRow(line) + tap;
      if (row < kShape.EndRow(line)) body(row, tap);
    }
  }

  // Calls body(number, offset, label) for the pixel's columns.
  template <typename Body>
  DNNL_OPS_ALWAYS void ForEachColumn(const Pixel& pixel, int64_t at, const Body& body) const {
    IntVec label = pixel.label;
    DNNL_OPS_UNROLL
    for (int i = 0; i < kShape.columns; ++i) {
      if (i > 0 && i == pixel.count) break;
      body(i, at, label);
      at += column_gap_;
      label += label_step_;
    }
  }

  // Fetches two pixels of each row, a page further on. The processor's own prefetching loses track
  // of rows that are read in a zigzag.
  DNNL_OPS_ALWAYS void FetchAhead(const Pixel& pixel, int64_t channels) const {
    const float* ahead = pixel.source + 1024;
    DNNL_OPS_UNROLL
    for (int row = kRows % 2; row < kRows; ++row) {
      for (int64_t at = 0; at < 2 * channels; at += 16)
        __builtin_prefetch(ahead + offsets_[row] + at, 0, 2);
    }
  }

  // GCC would otherwise keep a pointer for each row, and spill them.
  template <typename T>
  DNNL_OPS_INLINE T* Opaque(T* column) {
    asm("" : "+r"(column));
    return column;
  }
  template <typename T>
  DNNL_OPS_ALWAYS T* LabelsAt(const Pixel& pixel, int64_t at) const {
    return Opaque(static_cast<T*>(labels_base_) + pixel.labels + at);
  }

  DNNL_OPS_ALWAYS Vec Read(const Pixel& pixel, int64_t at, int row) const {
    const float* from = Opaque(pixel.source + at) + offsets_[row];
    Vec value = kSmall ? LoadFirst(from, lanes_) : Load(from);
    KeepInRegister(value);
    return value;
  }

  DNNL_OPS_ALWAYS IntVec ReadLabels(const Pixel& pixel, int64_t at, int row) const {
    if (!kWideLabels) {
      const uint8_t* from = LabelsAt<uint8_t>(pixel, at) + offsets_[row];
      return kSmall ? GetFirst(from, lanes_) : Get(from, kLanes);
    }
    if (label_dtype_ == kInt32) return Get(LabelsAt<int32_t>(pixel, at) + offsets_[row], lanes_);
    return GetWideLabels(LabelsAt<int64_t>(pixel, at) + offsets_[row], lanes_);
  }

  // The lines that a band lacks go where the first one then overwrites them.
  template <typename T, typename Value, typename Put>
  DNNL_OPS_ALWAYS void WriteEach(T* column, const Value (&values)[kLines], const Put& put) const {
    DNNL_OPS_UNROLL
    for (int i = kLines - 1; i >= 0; --i) put(column + line_offsets_[i], values[i]);
  }

  DNNL_OPS_ALWAYS void Write(const Pixel& pixel, int64_t at, const Vec (&values)[kLines]) const {
    float* column = Opaque(pixel.target + at);
    if (!kSmall && __builtin_expect(streams_, 0)) {
      return WriteEach(column, values,
                       [](float* to, Vec value) DNNL_OPS_ALWAYS { Stream(to, value); });
    }
    WriteEach(column, values, [&](float* to, Vec value) DNNL_OPS_ALWAYS {
      kSmall ? StoreFirst(to, value, lanes_) : Store(to, value);
    });
  }

  DNNL_OPS_ALWAYS void WriteLabels(const Pixel& pixel, int64_t at,
                                   const IntVec (&labels)[kLines]) const {
    if (!kWideLabels) {
      WriteEach(LabelsAt<uint8_t>(pixel, at), labels,
                [&](uint8_t* to, IntVec value) DNNL_OPS_ALWAYS {
                  kSmall ? PutFirst(to, value, lanes_) : Put(to, value, kLanes);
                });
    } else if (label_dtype_ == kInt32) {
      WriteEach(LabelsAt<int32_t>(pixel, at), labels,
                [&](int32_t* to, IntVec value) DNNL_OPS_ALWAYS { Put(to, value, lanes_); });
    } else {
      WriteEach(LabelsAt<int64_t>(pixel, at), labels,
                [&](int64_t* to, IntVec value)
                    DNNL_OPS_ALWAYS { PutWideLabels(to, value, lanes_); });
    }
  }

  // Going along the rows first finds the first maximum in row-major order. The processor's maximum
  // drops NaN, so the taps are also added up, which costs less than testing each.
  DNNL_OPS_ALWAYS void Compare(const Pixel& pixel, int64_t at) {
    Vec best[kRows];
    IntVec places[kRows];
    Vec sums[2];
    ForEachColumn(pixel, at, [&](int column, int64_t offset, IntVec label) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vec value = Read(pixel, offset, row);
        places[row] = column == 0 ? label : Relabel(value > best[row], label, places[row]);
        best[row] = column == 0 ? value : Maximum(value, best[row]);
        sums[row % 2] = column == 0 && row < 2 ? value : sums[row % 2] + value;
      }
    });
    if constexpr (kShape.columns > 1) suspects_ |= EitherIsNan(sums[0], sums[1]);
    Vec largest[kLines];
    IntVec labels[kLines];
    DNNL_OPS_UNROLL
    for (int i = 0; i < kLines; ++i) {
      ForEachRowOf(i, [&](int row, int tap) DNNL_OPS_ALWAYS {
        const IntVec own = places[row] + labels_[i][tap];
        labels[i] = tap == 0 ? own : Relabel(best[row] > largest[i], own, labels[i]);
        largest[i] = tap == 0 ? best[row] : Maximum(best[row], largest[i]);
      });
    }
    if (kOp == WindowOp::kMax || pixel.target != nullptr) Write(pixel, at, largest);
    if (kOp == WindowOp::kArgMax) WriteLabels(pixel, at, labels);
  }

  // Absent rows count as zeros, so a sum has the same bits wherever its line stands in a band.
  DNNL_OPS_ALWAYS void Add(const Pixel& pixel, int64_t at) const {
    constexpr bool kWeighs = kOp == WindowOp::kWeighted;
    Vec results[kLines] = {};
    if (__builtin_expect(pixel.count == 0, 0)) return Write(pixel, at, results);
    Vec sums[kRows];
    ForEachColumn(pixel, at, [&](int column, int64_t offset, IntVec) DNNL_OPS_ALWAYS {
      DNNL_OPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vec value = Read(pixel, offset, row);
        const Vec weight = pixel.weights[column];
        if (column == 0) {
          sums[row] = kWeighs ? value * weight : value;
        } else {
          sums[row] = kWeighs ? Fma(value, weight, sums[row]) : sums[row] + value;
        }
      }
    });
    DNNL_OPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (kWhich != kBack1 && kWhich != kBack2)
        sums[row] = FromBits(ToBits(sums[row]) & present_[row]);
    }
    DNNL_OPS_UNROLL
    for (int i = 0; i < kLines; ++i) {
      ForEachRowOf(i, [&](int row, int tap) DNNL_OPS_ALWAYS {
        results[i] = kWeighs    ? Fma(sums[row], weights_[i][tap], results[i])
                     : tap == 0 ? sums[row]
                                : results[i] + sums[row];
      });
      if (!kWeighs) results[i] /= pixel.divisor * divisors_[i];
    }
    Write(pixel, at, results);
  }

  DNNL_OPS_ALWAYS void Select(const Pixel& pixel, int64_t at) const {
    Vec sums[kLines] = {};
    if (__builtin_expect(pixel.count == 0, 0)) return Write(pixel, at, sums);
    ForEachColumn(pixel, at, [&](int, int64_t offset, IntVec label) DNNL_OPS_ALWAYS {
      Vec values[kRows];
      IntVec row_labels[kRows];
      DNNL_OPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        values[row] = Read(pixel, offset, row);
        row_labels[row] = ReadLabels(pixel, offset, row) - label;
      }
      DNNL_OPS_UNROLL
      for (int i = 0; i < kLines; ++i) {
        ForEachRowOf(i, [&](int row, int tap) DNNL_OPS_ALWAYS {
          sums[i] = AddWhere(row_labels[row], labels_[i][tap], values[row], sums[i]);
        });
      }
    });
    Write(pixel, at, sums);
  }

  void* const labels_base_;
  const int label_dtype_;
  const bool streams_;
  const int64_t column_gap_;
  const int64_t lanes_;
  const IntVec label_step_;
  int64_t offsets_[kRows];
  int64_t line_offsets_[kLines];
  BitsVec present_[kRows];
  Vec divisors_[kLines];
  IntVec labels_[kLines][kShape.taps];
  Vec weights_[kLines][kShape.taps];
  NanMask suspects_{};
};

// At stride 1, the line kernels take narrow pixels several to a vector. 2x2 windows share no rows,
// so wide pixels gain only if they end within a vector, which costs a line kernel a second pass.
template <Shape kWhich, WindowOp kOp, bool kWideLabels>
BandKernel KernelOf(int64_t channels) {
  // Only AVX-512 can mask the bytes of labels.
  constexpr bool kLabelled = kOp == WindowOp::kArgMax || kOp == WindowOp::kSelect;
  constexpr bool kStrided = kWhich <= kCubes || kWhich == kThreeBy2 || kWhich >= kBack1;
  if constexpr (kStrided && !kWideLabels && (!kLabelled || kIsa == Isa::kAvx512)) {
    if (channels < kLanes || (channels == kLanes && kIsa == Isa::kAvx512)) {
      return {ShapeOf(kWhich, true), &Band<kWhich, kOp, kWideLabels, true>::Run};
    }
  }
  if (channels < kLanes || (kWhich == kTwoBy2 && channels % kLanes == 0)) return {};
  return {ShapeOf(kWhich, false), &Band<kWhich, kOp, kWideLabels, false>::Run};
}

template <WindowOp kOp, bool kWideLabels = false>
BandKernel FindForward(int64_t taps, int64_t stride, int64_t channels) {
  if constexpr (kOp == WindowOp::kWeighted) {
    if (taps == 2 && stride == 0) return KernelOf<kPairs, kOp, false>(channels);
    if (taps == 4 && stride == 0) return KernelOf<kQuads, kOp, false>(channels);
  } else {
    if constexpr (kOp == WindowOp::kMax) {
      if (taps == 1 && stride == 0) return KernelOf<kBack2, kOp, false>(channels);
    }
    if (taps == 2) return KernelOf<kTwoBy2, kOp, kWideLabels>(channels);
    if (taps == 4) return KernelOf<kCubes, kOp, kWideLabels>(channels);
    if (taps == 3 && stride == 1) return KernelOf<kThreeBy1, kOp, kWideLabels>(channels);
    if (taps == 3 && stride == 2) return KernelOf<kThreeBy2, kOp, kWideLabels>(channels);
    if (taps == 5 && stride == 1) return KernelOf<kFiveBy1, kOp, kWideLabels>(channels);
  }
  return {};
}

template <WindowOp kOp, bool kWideLabels = false>
BandKernel FindBackward(int64_t taps, int64_t stride, int64_t channels) {
  if (taps == 1) return KernelOf<kBack1, kOp, kWideLabels>(channels);
  if (taps <= stride) return KernelOf<kBack2, kOp, kWideLabels>(channels);
  if (taps == 3 && stride == 1) return KernelOf<kThreeBy1, kOp, kWideLabels>(channels);
  if (taps == 3 && stride == 2) return KernelOf<kBack3, kOp, kWideLabels>(channels);
  if (taps == 5 && stride == 1) return KernelOf<kFiveBy1, kOp, kWideLabels>(channels);
  return {};
}

// Hardly any x86 processor runs the baseline build, so it is kept quick to compile.
template <bool kBuilt = kIsa != Isa::kPortable>
BandKernel Find([[maybe_unused]] WindowOp op, [[maybe_unused]] bool transposed,
                [[maybe_unused]] int64_t taps, [[maybe_unused]] int64_t stride,
                [[maybe_unused]] int64_t channels, [[maybe_unused]] bool wide_labels) {
  if constexpr (kBuilt) {
    using Op = WindowOp;
    auto find = transposed ? FindBackward<Op::kWeighted> : FindForward<Op::kWeighted>;
    if (op == Op::kMax) find = FindForward<Op::kMax>;
    if (op == Op::kSum) find = FindForward<Op::kSum>;
    if (op == Op::kArgMax)
      find = wide_labels ? FindForward<Op::kArgMax, true> : FindForward<Op::kArgMax>;
    if (op == Op::kSelect)
      find = wide_labels ? FindBackward<Op::kSelect, true> : FindBackward<Op::kSelect>;
    return find(taps, stride, channels);
  }
  return {};
}

}  // namespace
}  // namespace simd

DNNL_OPS_EXPORT_KERNELS(BandKernels, &simd::Find<>)

}  // namespace dnnl_ops
