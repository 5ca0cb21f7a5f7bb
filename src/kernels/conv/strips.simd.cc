#include "kernels/conv/strips.h"

#include "kernels/simd/vec.h"

namespace dnnl_ops::conv {
namespace {

using namespace simd;

// What is fixed in a kernel. With one tap it is the general kernel: it takes the taps one by one,
// at any stride, and alone copes with fewer channels than lanes.
template <int kTapCount, int kInputStride, bool kHasGroups>
struct Form {
  static constexpr int kTaps = kTapCount;
  static constexpr int kStride = kInputStride;
  static constexpr bool kGroups = kHasGroups;
  static constexpr bool kGeneral = kTapCount == 1;

  static constexpr int Columns(int width) { return (width - 1) * kStride + kTaps; }
  // Only columns near the ends of a strip are tested for padding.
  static constexpr int kGuarded = kTaps - 1;
  static constexpr bool IsGuarded(int width, int column) {
    return kGeneral || width == 1 || column < kGuarded || column >= Columns(width) - kGuarded;
  }
};

template <typename F>
DNNL_OPS_INLINE Vec LoadChannels(const float* from, int64_t channels) {
  return F::kGeneral ? LoadUpTo(from, channels) : Load(from);
}

// For each run of F::kTaps taps: begin(weights), then meet(output, tap, input) for every pair that
// is not in the padding, then end(weights).
template <typename F, int kWidth, typename Begin, typename Meet, typename End>
DNNL_OPS_INLINE void ForEachRun(const StripLine& line, int64_t first, int64_t channel, Begin begin,
                                Meet meet, End end) {
  const int64_t column_step = F::kGeneral ? line.in_step : line.tap_step;
  constexpr int kColumns = F::Columns(kWidth);
  const uintptr_t row_bytes = line.row_floats * sizeof(float);
  for (int64_t r = 0; r < line.row_count; ++r) {
    const float* row = line.rows[r].in + channel;
    for (int64_t run = 0; run < (F::kGeneral ? line.taps : 1); ++run) {
      for (int32_t member = 0; member < (F::kGroups ? line.group_size : 1); ++member) {
        const IntVec pick = (LaneIndices() & (4 - static_cast<int32_t>(line.group_size))) + member;
        const int64_t weights = line.rows[r].weights + run * line.weight_step + member * kLanes;
        const float* at = row + first + run * line.tap_step;
        begin(weights);
        DNNL_OPS_UNROLL
        for (int column = 0; column < kColumns; ++column, at += column_step) {
          // Stops the compiler from keeping every column's offset on the stack.
          asm volatile("" : "+r"(at));
          const uintptr_t position =
              reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(row);
          if (F::IsGuarded(kWidth, column) && __builtin_expect(position >= row_bytes, 0)) continue;
          Vec value = LoadChannels<F>(at, line.channels);
          if (F::kGroups) value = PickInQuads(value, pick);
          KeepInRegister(value);
          DNNL_OPS_UNROLL
          for (int tap = 0; tap < F::kTaps; ++tap) {
            const int from_tap = column - tap;
            if (from_tap >= 0 && from_tap % F::kStride == 0 && from_tap / F::kStride < kWidth) {
              meet(from_tap / F::kStride, tap, value);
            }
          }
        }
        end(weights);
      }
    }
  }
}

// Calls body(first channel, slot's offset). A strip visits its memory in steps that the hardware
// cannot follow, so each slot fetches its share of a later strip, in memory order.
template <typename F, int kWidth, typename Body>
DNNL_OPS_INLINE void ForEachSlot(const StripLine& line, int64_t first, const float* outputs,
                                 Body body) {
  const float* newest =
      line.row_count == 0 ? outputs : line.rows[line.row_count - 1].in + first + line.in_ahead;
  outputs += line.out_ahead;
  for (int64_t next = 0, slot = 0; next < line.channels; next += kLanes, slot += line.slot_floats) {
    DNNL_OPS_UNROLL
    for (int at = 0; at < kWidth * F::kStride * kLanes; at += 16) {
      __builtin_prefetch(newest + at);
      if (F::kStride == 2) __builtin_prefetch(newest - line.row_floats + at);
    }
    DNNL_OPS_UNROLL
    for (int at = 0; at < kWidth * kLanes; at += 16) __builtin_prefetch(outputs + at);
    newest += kWidth * F::kStride * kLanes;
    outputs += kWidth * kLanes;
    body(Max(0, Min(next, line.channels - kLanes)), slot);
  }
}

struct Correlate {
  const float* slots;
  const float* bias;
  float* out;

  template <typename F, int kWidth>
  [[gnu::noinline]] void Strip(const StripLine& shared, int64_t output) const {
    const StripLine line = shared;  // Copies, because stores of vectors could alias the originals.
    const Correlate self = *this;
    const int64_t first = line.first + output * line.in_step;
    ForEachSlot<F, kWidth>(
        line, first, self.out + output * line.out_step, [&](int64_t channel, int64_t slot) {
          const Vec start =
              self.bias == nullptr ? Vec{} : LoadChannels<F>(self.bias + channel, line.channels);
          Vec sums[kWidth];
          DNNL_OPS_UNROLL
          for (int o = 0; o < kWidth; ++o) sums[o] = start;
          Vec taps[F::kTaps];
          ForEachRun<F, kWidth>(
              line, first, channel,
              [&](int64_t weights) {
                DNNL_OPS_UNROLL
                for (int t = 0; t < F::kTaps; ++t)
                  taps[t] = Load(self.slots + slot + weights + t * line.weight_step);
              },
              [&](int o, int t, Vec value) { sums[o] = Fma(value, taps[t], sums[o]); },
              [](int64_t) {});
          float* to = self.out + output * line.out_step + channel;
          DNNL_OPS_UNROLL
          for (int o = 0; o < kWidth; ++o, to += line.out_step) {
            F::kGeneral ? StoreUpTo(to, sums[o], line.channels) : Store(to, sums[o]);
          }
        });
  }
};

struct AddGradient {
  const float* dst_grad;
  float* slots;

  template <typename F, int kWidth>
  [[gnu::noinline]] void Strip(const StripLine& shared, int64_t output) const {
    const StripLine line = shared;
    const AddGradient self = *this;
    const int64_t first = line.first + output * line.in_step;
    const auto add_to = [](float* total, Vec value) { Store(total, Load(total) + value); };
    ForEachSlot<F, kWidth>(
        line, first, self.dst_grad + output * line.out_step, [&](int64_t channel, int64_t slot) {
          const float* from = self.dst_grad + output * line.out_step + channel;
          Vec gradients[kWidth];
          Vec total{};
          DNNL_OPS_UNROLL
          for (int o = 0; o < kWidth; ++o, from += line.out_step) {
            gradients[o] = LoadChannels<F>(from, line.channels);
            total += gradients[o];
          }
          add_to(self.slots + slot + line.slot_floats - kLanes, total);
          Vec sums[F::kTaps];
          ForEachRun<F, kWidth>(
              line, first, channel,
              [&](int64_t) {
                DNNL_OPS_UNROLL
                for (int t = 0; t < F::kTaps; ++t) sums[t] = Vec{};
              },
              [&](int o, int t, Vec value) { sums[t] = Fma(value, gradients[o], sums[t]); },
              [&](int64_t weights) {
                DNNL_OPS_UNROLL
                for (int t = 0; t < F::kTaps; ++t)
                  add_to(self.slots + slot + weights + t * line.weight_step, sums[t]);
              });
        });
  }
};

template <typename F, typename Pass>
void RunStrips(const StripLine& line, const Pass& pass) {
  for (int64_t output = 0; output < line.outputs;) {
    const int64_t left = line.outputs - output;
    const int64_t first = line.first + output * line.in_step;
    const auto fits = [&](int width) {
      return width <= left &&
             (F::kGeneral ||
              (first + F::kGuarded * line.tap_step >= 0 &&
               first + (F::Columns(width) - F::kGuarded - 1) * line.tap_step < line.row_floats));
    };
    // Strips of seven take up the slack, if there are enough strips for that.
    const bool slack = left % 8 != 0 && 8 - left % 8 <= CeilDiv(left, 8);
    if (!slack && fits(8)) {
      pass.template Strip<F, 8>(line, output);
      output += 8;
    } else if (fits(7)) {
      pass.template Strip<F, 7>(line, output);
      output += 7;
    } else if (fits(3)) {
      pass.template Strip<F, 3>(line, output);
      output += 3;
    } else {
      pass.template Strip<F, 1>(line, output);
      output += 1;
    }
  }
}

template <typename Pass>
void RunLine(const StripLine& line, const Pass& pass) {
  const bool whole = line.channels >= kLanes;
  const int64_t unit_stride_taps = whole && line.in_step == line.tap_step ? line.taps : 0;
  const int64_t double_stride_taps = whole && line.in_step == 2 * line.tap_step ? line.taps : 0;
  if (line.group_size > 1) {
    if (unit_stride_taps == 3) return RunStrips<Form<3, 1, true>>(line, pass);
    return RunStrips<Form<1, 1, true>>(line, pass);
  }
  if (unit_stride_taps == 2) return RunStrips<Form<2, 1, false>>(line, pass);
  if (unit_stride_taps == 3) return RunStrips<Form<3, 1, false>>(line, pass);
  if (unit_stride_taps == 5) return RunStrips<Form<5, 1, false>>(line, pass);
  if (unit_stride_taps == 7) return RunStrips<Form<7, 1, false>>(line, pass);
  if (double_stride_taps == 3) return RunStrips<Form<3, 2, false>>(line, pass);
  if (double_stride_taps == 5) return RunStrips<Form<5, 2, false>>(line, pass);
  RunStrips<Form<1, 1, false>>(line, pass);
}

}  // namespace

template <>
const StripKernels& StripKernels::For<kIsa>() {
  static constexpr StripKernels kKernels{
      [](const StripLine& line, const float* slots, const float* bias, float* out) {
        RunLine(line, Correlate{slots, bias, out});
      },
      [](const StripLine& line, const float* dst_grad, float* slots) {
        RunLine(line, AddGradient{dst_grad, slots});
      }};
  return kKernels;
}

}  // namespace dnnl_ops::conv
