#include "kernels/conv/strips.h"

#include "kernels/simd/vec.h"
#include "runtime/tune.h"

namespace dnnl_ops::conv {
namespace {

using namespace simd;

enum class Mode {
  kDepthwise,
  kGroups,
  // Any groups, any padding, and fewer channels than lanes.
  kGeneral,
};

// The other modes test only this many columns at either end of a strip for padding.
constexpr int kGuardedColumns = 3;
constexpr int kLineFloats = 16;

template <Mode kMode>
DNNL_OPS_INLINE Vec LoadChannels(const float* from, int64_t channels) {
  return kMode == Mode::kGeneral ? LoadUpTo(from, channels) : Load(from);
}

// One run of a strip, for one channel of the groups.
template <Mode kMode, int kWidth, int kTapCount>
struct Run {
  static constexpr int kTaps = kTapCount;
  static constexpr int kColumns = kWidth + kTaps - 1;

  const float* in;
  Range inside;
  IntVec pick;

  // Calls meet(output, tap, input) for every pair that is not in the padding.
  template <typename Meet>
  [[gnu::always_inline]] void ForEachPair(const StripLine& line, Meet meet) const {
    const float* at = in;
    DNNL_OPS_UNROLL
    for (int column = 0; column < kColumns; ++column, at += line.in_step) {
      // Stops the compiler from keeping every column's offset on the stack.
      asm volatile("" : "+r"(at));
      const bool left = kMode == Mode::kGeneral || column < kGuardedColumns;
      const bool right = kMode == Mode::kGeneral || column >= kColumns - kGuardedColumns;
      if (left && __builtin_expect(column < inside.begin, 0)) continue;
      if (right && __builtin_expect(column >= inside.end, 0)) continue;
      Vec value = LoadChannels<kMode>(at, line.channels);
      if (kMode != Mode::kDepthwise) value = PickInQuads(value, pick);
      KeepInRegister(value);
      DNNL_OPS_UNROLL
      for (int tap = kTaps - 1; tap >= 0; --tap) {
        if (column >= tap && column - tap < kWidth) meet(column - tap, tap, value);
      }
    }
  }
};

// Calls body(run, offset of its first tap's weights).
template <Mode kMode, int kWidth, typename Body>
DNNL_OPS_INLINE void ForEachRun(const StripLine& line, int64_t output, int64_t channel, Body body) {
  const int64_t offset = output * line.in_step + channel;
  const int32_t members = kMode == Mode::kDepthwise ? 1 : static_cast<int32_t>(line.group_size);
  for (const StripRun* run = line.runs; run != line.runs + line.run_count; ++run) {
    const float* in = run->in + offset;
    const Range inside{run->inside.begin - output, run->inside.end - output};
    IntVec pick = LaneIndices() & (4 - members);
    for (int32_t member = 0; member < members; ++member, pick += 1) {
      const int64_t weights = run->weights + member * kLanes;
      if (__builtin_expect(run->taps == 3, 1)) {
        body(Run<kMode, kWidth, 3>{in, inside, pick}, weights);
      } else if (run->taps == 2) {
        body(Run<kMode, kWidth, 2>{in, inside, pick}, weights);
      } else {
        body(Run<kMode, kWidth, 1>{in, inside, pick}, weights);
      }
    }
  }
}

// Calls body(first channel, slot's offset). A strip visits its memory in steps that the hardware
// cannot follow, so each slot fetches its share of the next strip, in memory order.
template <int kWidth, typename Body>
DNNL_OPS_INLINE void ForEachSlot(const StripLine& line, int64_t output, const float* out,
                                 Body body) {
  constexpr int64_t kShare = kWidth * kLanes;
  const int64_t ahead = output + kWidth + TUNE("IA", 0);
  const bool strided = line.fresh_rows[1] != nullptr;
  for (int64_t next = 0, slot = 0; next < line.channels; next += kLanes, slot += line.slot_floats) {
    const auto fetch = [&](const float* from, int64_t shares) __attribute__((always_inline)) {
      DNNL_OPS_UNROLL
      for (int64_t at = 0; at < shares * kShare; at += kLineFloats)
        __builtin_prefetch(from + shares * next * kWidth + at);
    };
    fetch(out + ahead * line.out_step, 1);
    if (strided) {
      fetch(line.fresh_rows[0] + ahead * line.in_step, 2);
      fetch(line.fresh_rows[1] + ahead * line.in_step, 2);
    } else {
      fetch(line.fresh_rows[0] + ahead * line.in_step, 1);
    }
    body(Max(0, Min(next, line.channels - kLanes)), slot);
  }
}

struct Correlate {
  // Beside the sums: three taps, an input, and for groups the pick.
  static constexpr int MostWidth(Mode mode) { return mode == Mode::kDepthwise ? 12 : 10; }

  const float* slots;
  const float* bias;
  float* out;

  // Arguments are copied, because stores of vectors could alias the originals.
  template <Mode kMode, int kWidth>
  static void Strip(const Correlate& shared_self, const StripLine& shared_line, int64_t output) {
    const Correlate self = shared_self;
    const StripLine line = shared_line;
    ForEachSlot<kWidth>(line, output, self.out, [&](int64_t channel, int64_t slot) {
      const Vec start =
          self.bias == nullptr ? Vec{} : LoadChannels<kMode>(self.bias + channel, line.channels);
      Vec sums[kWidth];
      DNNL_OPS_UNROLL
      for (int o = 0; o < kWidth; ++o) sums[o] = start;
      ForEachRun<kMode, kWidth>(
          line, output, channel, [&](auto run, int64_t weights) __attribute__((always_inline)) {
            constexpr int kTaps = decltype(run)::kTaps;
            Vec taps[kTaps];
            DNNL_OPS_UNROLL
            for (int t = 0; t < kTaps; ++t)
              taps[t] = Load(self.slots + slot + weights + t * line.weight_step);
            run.ForEachPair(
                line, [&](int o, int t, Vec value) { sums[o] = Fma(value, taps[t], sums[o]); });
          });
      float* to = self.out + output * line.out_step + channel;
      DNNL_OPS_UNROLL
      for (int o = 0; o < kWidth; ++o, to += line.out_step) {
        kMode == Mode::kGeneral ? StoreUpTo(to, sums[o], line.channels) : Store(to, sums[o]);
      }
    });
  }
};

struct AddGradient {
  // Beside the output's gradients: two sums for each tap, which hide each other's latency.
  static constexpr int MostWidth(Mode /*mode*/) { return 8; }

  const float* dst_grad;
  float* slots;

  template <Mode kMode, int kWidth>
  static void Strip(const AddGradient& shared_self, const StripLine& shared_line, int64_t output) {
    const AddGradient self = shared_self;
    const StripLine line = shared_line;
    const auto add_to = [](float* total, const Vec* pair) {
      Store(total, Load(total) + (pair[0] + pair[1]));
    };
    ForEachSlot<kWidth>(line, output, self.dst_grad, [&](int64_t channel, int64_t slot) {
      const float* from = self.dst_grad + output * line.out_step + channel;
      Vec gradients[kWidth];
      Vec total[2] = {};
      DNNL_OPS_UNROLL
      for (int o = 0; o < kWidth; ++o, from += line.out_step) {
        gradients[o] = LoadChannels<kMode>(from, line.channels);
        total[o % 2] += gradients[o];
      }
      add_to(self.slots + slot + line.slot_floats - kLanes, total);
      ForEachRun<kMode, kWidth>(
          line, output, channel, [&](auto run, int64_t weights) __attribute__((always_inline)) {
            constexpr int kTaps = decltype(run)::kTaps;
            Vec sums[kTaps][2] = {};
            run.ForEachPair(line, [&](int o, int t, Vec value) {
              sums[t][o % 2] = Fma(value, gradients[o], sums[t][o % 2]);
            });
            DNNL_OPS_UNROLL
            for (int t = 0; t < kTaps; ++t)
              add_to(self.slots + slot + weights + t * line.weight_step, sums[t]);
          });
    });
  }
};

template <typename Pass>
using StripFunction = void (*)(const Pass&, const StripLine&, int64_t);

template <typename Pass, Mode kMode, int kWidth>
StripFunction<Pass> StripOfWidth(int64_t width) {
  if constexpr (kWidth > 1) {
    if (width < kWidth) return StripOfWidth<Pass, kMode, kWidth - 1>(width);
  }
  return &Pass::template Strip<kMode, kWidth>;
}

// In strips of even width.
template <Mode kMode, typename Pass>
void RunStrips(const Pass& pass, const StripLine& line, Range outputs) {
  constexpr int kMost = kMode == Mode::kGeneral ? 4 : Pass::MostWidth(kMode);
  if (outputs.size() <= 0) return;
  const int64_t strips = CeilDiv(outputs.size(), kMost);
  const int64_t narrow = outputs.size() / strips;
  const int64_t wide_end = outputs.begin + outputs.size() % strips * (narrow + 1);
  int64_t output = outputs.begin;
  for (int64_t width = narrow + 1, end = wide_end; width >= narrow; --width, end = outputs.end) {
    const StripFunction<Pass> strip = StripOfWidth<Pass, kMode, kMost>(width);
    for (; output < end; output += width) strip(pass, line, output);
  }
}

template <typename Pass>
void RunLine(const Pass& pass, const StripLine& line) {
  const int64_t begin = Clamp(line.clear.begin - kGuardedColumns, 0, line.outputs);
  const int64_t end =
      line.channels < kLanes ? begin : Clamp(line.clear.end + kGuardedColumns, begin, line.outputs);
  RunStrips<Mode::kGeneral>(pass, line, {0, begin});
  line.group_size == 1 ? RunStrips<Mode::kDepthwise>(pass, line, {begin, end})
                       : RunStrips<Mode::kGroups>(pass, line, {begin, end});
  RunStrips<Mode::kGeneral>(pass, line, {end, line.outputs});
}

}  // namespace

template <>
const StripKernels& StripKernels::For<kIsa>() {
  static constexpr StripKernels kKernels{
      [](const StripLine& line, const float* slots, const float* bias, float* out) {
        RunLine(Correlate{slots, bias, out}, line);
      },
      [](const StripLine& line, const float* dst_grad, float* slots) {
        RunLine(AddGradient{dst_grad, slots}, line);
      }};
  return kKernels;
}

}  // namespace dnnl_ops::conv
