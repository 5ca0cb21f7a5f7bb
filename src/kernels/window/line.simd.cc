// Windows over channels-last data. The lanes are channels.
//
// Most windows are like their neighbours. The taps of such a run of pixels, in a run of lines, are
// listed once, and plain loops then go over its images, its lines, its pixels and their vectors,
// with the longest innermost. So a pixel of few channels costs no more for each vector than a wide
// one. Other pixels go one at a time: up to eight vectors stay in registers while the taps go by,
// row after row. Both ways give the same bits.
#include "kernels/window/bytes.h"
#include "kernels/window/floats.h"

namespace dnnl_ops {
namespace simd {
namespace {

constexpr int64_t kMostListedTaps = 64;
// Fewer pixels do not pay for a list of their taps.
constexpr int64_t kLeastListedPixels = 4;
// Hardly any x86 processor runs the baseline build, so it is kept quick to compile.
constexpr bool kUnrolls = kIsa != Isa::kPortable;

// The processor's own prefetching loses track of the taps' many short runs.
DNNL_OPS_INLINE void FetchAhead(const char*& ahead, int64_t bytes) {
  if (bytes == 0) return;
  for (int64_t i = 0; i < bytes; i += 64) __builtin_prefetch(ahead + i, 0, 2);
  ahead += bytes;
}

template <typename Body>
DNNL_OPS_INLINE void ForEachPlace(Place first, const WindowLoop& outer, const WindowLoop& inner,
                                  const Body& body) {
  for (int64_t i = 0; i < outer.count; ++i) {
    Place place = first.Moved(outer, i);
    for (int64_t j = inner.count; j > 0; --j, place = place.Moved(inner, 1)) body(place);
  }
}

template <typename Op>
[[gnu::noinline]] void Redo(const WindowLine& line, const Window& window, Place first,
                            WindowLoop vectors, int64_t lanes) {
  if constexpr (kMayGiveUp<Op>) {
    for (int64_t i = 0; i < vectors.count; ++i) {
      Op::Redo({line, {line, window}, first.Moved(vectors, i), {}, lanes});
    }
  }
}

// Each pixel takes the window `window_step` after the last one's. Here and below, channels that
// fill no whole vector are covered by moving the last vector back.
template <typename Op>
[[gnu::noinline]] void RunPixels(const WindowLine& given, const Window* windows,
                                 int64_t window_step, const Place& given_first,
                                 const WindowLoop& given_pixels) {
  const WindowLine line = given;
  Place first = given_first;
  const WindowLoop pixels = given_pixels;
  constexpr int64_t kWidth = Op::kWidth;
  constexpr int kMost = Op::kMostVectors;
  const char* ahead = static_cast<const char*>(line.ahead);
  for (int64_t x = pixels.count; x > 0;
       --x, windows += window_step, first = first.Moved(pixels, 1)) {
    const Window& window = *windows;
    const Place pixel = {first.source + window.first * line.source_pitch, first.target,
                         first.label};
    const auto run = [&](auto count, int64_t channel, int64_t lanes = Op::kWidth) DNNL_OPS_ALWAYS {
      const WindowLoop vectors = {count, kWidth, kWidth, 0};
      const Place place = {pixel.source + channel, pixel.target + channel, pixel.label};
      if (!Op::template Run<count>(Block<BoxOfTaps>{line, {line, window}, place, vectors, lanes})) {
        Redo<Op>(given, window, place, vectors, lanes);
      }
    };
    int64_t channel = 0;
    for (; channel + kMost * kWidth <= line.channels; channel += kMost * kWidth) {
      FetchAhead(ahead, kMost * kWidth * line.ahead_bytes);
      run(std::integral_constant<int, kMost>{}, channel);
    }
    if (channel == line.channels) continue;
    if constexpr (Op::kTakesFewLanes) {
      if (line.channels < kWidth) {
        run(std::integral_constant<int, 1>{}, 0, line.channels);
        continue;
      }
    }
    if constexpr (kMost > 2) {
      for (; line.channels - channel > kWidth && line.channels >= 2 * kWidth;
           channel += 2 * kWidth) {
        run(std::integral_constant<int, 2>{}, Min(channel, line.channels - 2 * kWidth));
      }
    }
    for (; channel < line.channels; channel += kWidth) {
      run(std::integral_constant<int, 1>{}, Min(channel, line.channels - kWidth));
    }
  }
}

// Vectors whose windows are all alike.
struct Patch {
  const WindowLine& line;
  const Window& window;
  const Tap* taps;
  Place first;
  WindowLoop images;
  // Within an image, the outermost first.
  WindowLoop loops[3];
  int64_t lanes;
};

// The innermost loop goes in groups, the last of which moves back.
template <typename Op>
[[gnu::noinline]] void RunGroups(const Patch& patch) {
  constexpr int kGroup = Op::kMostVectors;
  const WindowLine& line = patch.line;
  WindowArrays arrays = line;
  arrays.streams = false;
  const ListOfTaps<0> taps = {patch.taps, line.row_count * patch.window.count,
                              line.divisor * patch.window.divisor};
  const WindowLoop inner = patch.loops[2];
  const int64_t lanes = Op::kTakesFewLanes ? patch.lanes : Op::kWidth;
  ForEachPlace(patch.first, patch.images, patch.loops[0], [&](Place first) DNNL_OPS_ALWAYS {
    for (int64_t j = 0; j < patch.loops[1].count; ++j) {
      const Place start = first.Moved(patch.loops[1], j);
      bool done = true;
      for (int64_t k = 0; k < inner.count; k += kGroup) {
        const Place place = start.Moved(inner, Min(k, inner.count - kGroup));
        done &= Op::template Run<kGroup>(Block<ListOfTaps<0>>{arrays, taps, place, inner, lanes});
      }
      // A call within the loop would cost it its registers.
      if (!done) Redo<Op>(line, patch.window, start, inner, lanes);
    }
  });
}

// One vector at a time, so every test in the innermost loop would show. It therefore neither
// prefetches, streams nor rounds, and narrow pixels have a kernel of their own.
template <typename Op, int kTaps, bool kNarrow>
[[gnu::noinline]] void RunUnrolled(const Patch& patch) {
  const WindowLine& line = patch.line;
  // Copies that nothing points to can stay in registers.
  WindowArrays arrays = line;
  arrays.streams = arrays.rounds = false;
  Tap own[kTaps];
  DNNL_OPS_UNROLL
  for (int i = 0; i < kTaps; ++i) own[i] = patch.taps[i];
  const ListOfTaps<kTaps> taps = {own, kTaps, line.divisor * patch.window.divisor};
  const WindowLoop middle = patch.loops[1];
  const WindowLoop inner = patch.loops[2];
  const int64_t lanes = kNarrow ? patch.lanes & (kLanes - 1) : kLanes;
  ForEachPlace(patch.first, patch.images, patch.loops[0], [&](Place first) DNNL_OPS_ALWAYS {
    NanMask suspects{};
    Place start = first;
    int64_t j = middle.count;
    do {
      Place place = start;
      int64_t k = inner.count;
      do {
        Op::template Run<1>(Block<ListOfTaps<kTaps>>{arrays, taps, place, inner, lanes, &suspects});
        place = place.Moved(inner, 1);
      } while (--k != 0);
      start = start.Moved(middle, 1);
    } while (--j != 0);
    for (; kMayGiveUp<Op> && __builtin_expect(AnyLane(suspects), 0) && j < middle.count; ++j) {
      Redo<Op>(line, patch.window, first.Moved(middle, j), inner, lanes);
    }
  });
}

using PatchKernel = void (*)(const Patch&);

// The commonest windows that no band takes are 2x2, and short ones in one dimension.
template <typename Op, bool kNarrow>
PatchKernel ChooseUnrolled(int64_t taps) {
  if constexpr (Op::kServesGradients) {
    if (taps == 1) return &RunUnrolled<Op, 1, kNarrow>;
  }
  if (taps == 2) return &RunUnrolled<Op, 2, kNarrow>;
  if (taps == 3) return &RunUnrolled<Op, 3, kNarrow>;
  return taps == 4 ? &RunUnrolled<Op, 4, kNarrow> : nullptr;
}

// One way of combining taps, in all its forms.
struct Forms {
  int64_t width;
  int64_t group;
  // Other windows have no weights to read.
  bool weighted;
  void (*pixels)(const WindowLine&, const Window*, int64_t, const Place&, const WindowLoop&);
  // These may be null. The last two, for whole vectors and for narrow pixels, may also give null.
  PatchKernel groups;
  PatchKernel (*unrolled)(int64_t taps);
  PatchKernel (*narrow)(int64_t taps);
};

void ListTaps(const WindowLine& line, const Window& window, bool weighted, Tap* taps) {
  for (const SourceRow* row = line.rows; row != line.rows + line.row_count; ++row) {
    for (int64_t i = 0; i < window.count; ++i) {
      const int64_t offset = row->offset + i * line.step * line.source_pitch;
      *taps++ = {offset, static_cast<int32_t>(row->label + window.label + i * line.label_step),
                 weighted ? static_cast<float>(row->weight * window.weights[i * line.step]) : 1};
    }
  }
}

// Pixels whose windows are alike.
struct PixelRun {
  const Window& window;
  Place first;
  // Images, lines and pixels.
  WindowLoop loops[3];
};

// Returns false if the pixels had better go one at a time.
bool RunAsPatches(const Forms& forms, const WindowLine& line, const PixelRun& run) {
  const Window& window = run.window;
  const WindowLoop images = run.loops[0];
  const WindowLoop lines = run.loops[1];
  WindowLoop pixels = run.loops[2];
  const int64_t count = line.row_count * window.count;
  if (forms.groups == nullptr || count > kMostListedTaps) return false;
  if (pixels.count * lines.count * images.count < kLeastListedPixels) return false;
  Tap taps[kMostListedTaps];
  ListTaps(line, window, forms.weighted, taps);
  Place first = run.first;
  first.source += window.first * line.source_pitch;
  int64_t channels = line.channels;
  if (pixels.source_gap == channels && pixels.target_gap == channels && pixels.label_gap == 0) {
    channels *= pixels.count;  // Pixels that adjoin on both sides are one wide pixel.
    pixels.count = 1;
  }
  const int64_t width = forms.width;
  const int64_t group = forms.group;
  const auto choose = channels < width ? forms.narrow : forms.unrolled;
  const PatchKernel unrolled = choose != nullptr && !line.rounds ? choose(count) : nullptr;
  // A wide pixel pays for its own taps.
  if (unrolled == nullptr && pixels.count > 1 && channels >= 8 * width) return false;
  const int64_t lanes = Min(channels, width);
  const auto run_vectors = [&](int64_t channel, int64_t vector_count) __attribute__((noinline)) {
    const WindowLoop vectors = {vector_count, width, width, 0};
    const Place place = {first.source + channel, first.target + channel, first.label};
    Patch patch = {line, window, taps, place, images, {lines, pixels, vectors}, lanes};
    // In the order of memory, unless a pixel is too little work to pay for a loop.
    const bool is_enough = unrolled != nullptr
                               ? vector_count > 1 && vector_count * Max(count, 2) >= 8
                               : vector_count % group == 0;
    if (!is_enough && vector_count < 8 && vector_count < Max(pixels.count, lines.count)) {
      const bool along_lines =
          pixels.count < (unrolled != nullptr ? 4 : group) && pixels.count < lines.count;
      patch.loops[0] = along_lines ? pixels : lines;
      patch.loops[1] = vectors;
      patch.loops[2] = along_lines ? lines : pixels;
    }
    if (unrolled == nullptr && patch.loops[2].count < group) return false;
    (unrolled != nullptr ? unrolled : forms.groups)(patch);
    return true;
  };
  if (!run_vectors(0, Max(1, channels >> __builtin_ctzll(width)))) return false;
  if (channels > width && (channels & (width - 1)) != 0 && !run_vectors(channels - width, 1)) {
    // A lone vector is no group, but the last group of a wide pixel is.
    return channels >= group * width && run_vectors(channels - group * width, group);
  }
  return true;
}

void RunOneByOne(const Forms& forms, const WindowLine& line, const PixelRun& run) {
  ForEachPlace(run.first, run.loops[0], run.loops[1],
               [&](Place place) { forms.pixels(line, &run.window, 0, place, run.loops[2]); });
}

// Patches read whole vectors, so the narrow pixels at the end of the source are set apart.
void RunAlike(const Forms& forms, const WindowLine& line, PixelRun run) {
  int64_t excess = 0;
  if (line.channels < forms.width && line.row_count * run.window.count > 0) {
    Place last = run.first;
    for (const WindowLoop& loop : run.loops) last = last.Moved(loop, loop.count - 1);
    const int64_t column = run.window.first + (run.window.count - 1) * line.step;
    for (const SourceRow* row = line.rows; row != line.rows + line.row_count; ++row) {
      const int64_t end = last.source + row->offset + column * line.source_pitch + forms.width;
      excess = Max(excess, end - line.readable);
    }
  }
  if (excess == 0) return RunAsPatches(forms, line, run) ? void() : RunOneByOne(forms, line, run);
  for (int level = 0; level < 3; ++level) {
    WindowLoop& loop = run.loops[level];
    const int64_t safe = loop.source_gap > 0 ? loop.count - CeilDiv(excess, loop.source_gap) : 0;
    if (safe <= 0) continue;
    PixelRun front = run;
    front.loops[level].count = safe;
    RunAlike(forms, line, front);
    run.first = run.first.Moved(loop, safe);
    loop.count -= safe;
  }
  RunOneByOne(forms, line, run);
}

void RunLines(const Forms& forms, const WindowLine& line) {
  const auto [run_lengths, period, shift, label_shift] = line.repetition;
  if (run_lengths == nullptr) {
    ForEachPlace({}, line.images, line.lines, [&](Place place) {
      forms.pixels(line, line.windows, 1, place, {line.width, 0, line.target_pitch, 0});
    });
  }
  const bool is_lone = period == 1 && line.images.count * line.lines.count == 1;
  for (int64_t phase = 0; run_lengths != nullptr && phase < period; ++phase) {
    for (int64_t x = phase; x < line.width;) {
      const Window& window = line.windows[x];
      const Place first = {0, x * line.target_pitch, 0};
      // The edge of a lone line goes in one call.
      int64_t unlike = 0;
      while (is_lone && x + unlike < line.width && run_lengths[x + unlike] == 1) ++unlike;
      if (unlike > 0) {
        forms.pixels(line, &window, 1, first, {unlike, 0, line.target_pitch, 0});
        x += unlike;
        continue;
      }
      WindowLoop pixels = {run_lengths[x], shift * line.source_pitch, period * line.target_pitch,
                           label_shift};
      if (x + (pixels.count - 1) * period >= line.width) {
        pixels.count = CeilDiv(line.width - x, period);
      }
      WindowLoop lines = line.lines;
      // The label of an empty window is the same everywhere.
      if (window.count == 0 || line.row_count == 0) pixels.label_gap = lines.label_gap = 0;
      RunAlike(forms, line, {window, first, {line.images, lines, pixels}});
      x += pixels.count * period;
    }
  }
  if (line.streams) EndStreaming();
}

template <typename Op>
constexpr bool kIsWeighted = false;
template <typename T, bool kForm>
constexpr bool kIsWeighted<Sum<T, WindowOp::kWeighted, kForm>> = true;

template <typename Op>
constexpr Forms FormsOf() {
  Forms forms = {Op::kWidth, Op::kMostVectors, kIsWeighted<Op>, &RunPixels<Op>,
                 nullptr,    nullptr,          nullptr};
  if constexpr (Op::kWidth > 1 && Op::kMostVectors > 2) forms.groups = &RunGroups<Op>;
  if constexpr (Op::kWidth == kLanes && kUnrolls) {
    forms.unrolled = &ChooseUnrolled<Op, false>;
    if constexpr (!kHasWideLabels<Op>) forms.narrow = &ChooseUnrolled<Op, true>;
  }
  return forms;
}

template <typename Op>
void RunLine(const WindowLine& line) {
  static constexpr Forms kForms = FormsOf<Op>();
  RunLines(kForms, line);
}

template <typename T>
WindowKernels::Line Choose(WindowOp op, [[maybe_unused]] int dtype,
                           [[maybe_unused]] int label_dtype, [[maybe_unused]] int64_t most_taps) {
  if constexpr (!kIsDouble<T>) {
    if (dtype != kFloat32 && op == WindowOp::kMax) {
      return dtype == kInt8 ? &RunLine<LargestByte<int8_t>> : &RunLine<LargestByte<uint8_t>>;
    }
    if (dtype != kFloat32) return most_taps <= 256 ? &RunLine<ByteSum> : &RunLine<LongByteSum>;
  }
  if (op == WindowOp::kMax) return &RunLine<Largest<T, false>>;
  if (op == WindowOp::kArgMax) return &RunLine<Largest<T, true>>;
  if (op == WindowOp::kSum) return &RunLine<Sum<T, WindowOp::kSum>>;
  if (op == WindowOp::kWeighted) return &RunLine<Sum<T, WindowOp::kWeighted>>;
  if constexpr (!kIsDouble<T>) {
    if (label_dtype == kUint8) return &RunLine<Sum<T, WindowOp::kSelect>>;
  }
  return &RunLine<Sum<T, WindowOp::kSelect, true>>;
}

template <typename T>
constexpr WindowKernels kKernels = {&Choose<T>, kLanesOf<T>};

}  // namespace
}  // namespace simd

DNNL_OPS_DEFINE_KERNELS(WindowKernels)

}  // namespace dnnl_ops
