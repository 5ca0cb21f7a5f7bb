// Windows over channels-last data. The lanes are channels. For each output pixel, a block of up to
// eight vectors stays in registers while the taps go by, row after row. Where a pixel has fewer
// vectors than that, a block is the same vector of several pixels.
#include "kernels/window/bytes.h"
#include "kernels/window/floats.h"

namespace dnnl_ops {
namespace simd {
namespace {

// The processor's own prefetching loses track of the taps' many short runs.
DNNL_OPS_INLINE void FetchAhead(const char*& ahead, int64_t bytes) {
  for (; bytes > 0; bytes -= 128, ahead += 128) {
    __builtin_prefetch(ahead, 0, 2);
    __builtin_prefetch(ahead + 64, 0, 2);
  }
}

// Here and below, channels that fill no whole vector are covered by moving the last vector back.
template <typename Op>
[[gnu::noinline]] void RunPixels(const WindowLine& given, Range pixels) {
  const WindowLine line = given;
  constexpr int64_t kWidth = Op::kWidth;
  constexpr int kMost = Op::kMostVectors;
  const char* ahead = static_cast<const char*>(line.ahead);
  for (int64_t x = pixels.begin; x < pixels.end; ++x) {
    const Window& window = line.windows[x];
    const auto at = [&](int64_t channel, int64_t lanes = Op::kWidth) DNNL_OPS_ALWAYS {
      return Block{line,
                   window,
                   window.first * line.source_pitch + channel,
                   x * line.target_pitch + channel,
                   lanes,
                   kWidth,
                   kWidth};
    };
    int64_t channel = 0;
    for (; channel + kMost * kWidth <= line.channels; channel += kMost * kWidth) {
      FetchAhead(ahead, kMost * kWidth * line.ahead_bytes);
      Op::template Run<kMost>(at(channel));
    }
    if (channel == line.channels) continue;
    if constexpr (Op::kTakesFewLanes) {
      if (line.channels < kWidth) {
        Op::template Run<1>(at(0, line.channels));
        continue;
      }
    }
    if constexpr (kMost > 4) {
      if (channel + 4 * kWidth <= line.channels) {
        Op::template Run<4>(at(channel));
        channel += 4 * kWidth;
      }
    }
    if (kMost > 2 && channel + 2 * kWidth <= line.channels) {
      Op::template Run<2>(at(channel));
      channel += 2 * kWidth;
    }
    for (; channel < line.channels; channel += kWidth) {
      Op::template Run<1>(at(Min(channel, line.channels - kWidth)));
    }
  }
}

// The last group of pixels moves back likewise.
template <typename Op>
[[gnu::noinline]] void RunRepetition(const WindowLine& given) {
  WindowLine line = given;
  line.streams = false;
  const auto [pixels, period, shift] = line.repetition;
  const int64_t group = Op::kMostVectors * period;
  const char* ahead = static_cast<const char*>(line.ahead);
  for (int64_t next = pixels.begin; next < pixels.end; next += group) {
    const int64_t first = Min(next, pixels.end - group);
    FetchAhead(ahead, group * line.channels * line.ahead_bytes);
    for (int64_t x = first; x < first + period; ++x) {
      const Window& window = line.windows[x];
      for (int64_t start = 0; start < line.channels; start += Op::kWidth) {
        const int64_t channel = Min(start, line.channels - Op::kWidth);
        Op::template Run<Op::kMostVectors>({line, window,
                                            window.first * line.source_pitch + channel,
                                            x * line.target_pitch + channel, Op::kWidth,
                                            shift * line.source_pitch, period * line.target_pitch});
      }
    }
  }
}

template <typename Op>
void RunLine(const WindowLine& line) {
  Range repeated = {0, 0};
  if constexpr (Op::kWidth > 1) {
    const Range pixels = line.repetition.targets;
    // Four vectors of AVX-512 are enough to pay for a block's taps.
    constexpr int64_t kEnough = kIsa == Isa::kAvx512 ? Min(Op::kMostVectors, 4) : Op::kMostVectors;
    if (line.channels >= Op::kWidth && line.channels < kEnough * Op::kWidth &&
        pixels.size() >= Max(1, Op::kMostVectors * line.repetition.period)) {
      repeated = pixels;
      RunPixels<Op>(line, {0, repeated.begin});
      RunRepetition<Op>(line);
    }
  }
  RunPixels<Op>(line, {repeated.end, line.width});
  if (line.streams) EndStreaming();
}

template <typename Byte>
WindowKernels::Line ChooseForBytes(WindowOp op, int64_t most_taps) {
  if (op == WindowOp::kMax) return &RunLine<LargestByte<Byte>>;
  return most_taps <= 256 ? &RunLine<ByteSum<Byte>> : &RunLine<LongByteSum<Byte>>;
}

template <typename T, typename Label>
WindowKernels::Line ChooseForLabels(WindowOp op) {
  return op == WindowOp::kArgMax ? &RunLine<Largest<T, Label>>
                                 : &RunLine<Sum<T, WindowOp::kSelect, Label>>;
}

template <typename T>
WindowKernels::Line Choose(WindowOp op, [[maybe_unused]] int dtype,
                           [[maybe_unused]] int label_dtype, [[maybe_unused]] int64_t most_taps) {
  if constexpr (!kIsDouble<T>) {
    if (dtype == kInt8) return ChooseForBytes<int8_t>(op, most_taps);
    if (dtype == kUint8) return ChooseForBytes<uint8_t>(op, most_taps);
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
