// The precompiled depthwise kernels, which take every shape a tap at a time.
#include "kernels/conv/depthwise/strip.h"

#include "kernels/simd/pack.h"

namespace dnnl_ops::conv::depthwise {
namespace {

using namespace simd;

// Calls body(offset of the tap's weights, each), where each(meet) calls meet(output, input) for the
// outputs that the tap does not find in the padding.
template <int kWidth, typename Body>
DNNL_OPS_INLINE void ForEachTap(const StripArgs& args, int64_t channel, Body body) {
  const StripAxis axis = args.shape->columns;
  const auto group_size = static_cast<int32_t>(args.shape->group_size);
  const int64_t column_step = args.column_step / int64_t{sizeof(float)};
  const int64_t step = axis.stride * column_step;
  for (const StripBlock* row = args.blocks; row != args.blocks_end; ++row) {
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t column = tap * axis.dilation;
      const float* in =
          reinterpret_cast<const float*>(args.in + row->in) + column * column_step + channel;
      const int64_t weights = row->weights + tap * axis.tap_step * group_size * kLanes;
      if (group_size == 1 && args.channels >= kLanes && column >= axis.first &&
          column + (kWidth - 1) * axis.stride < axis.end) {
        body(weights, [&](auto meet) {
          DNNL_OPS_UNROLL
          for (int o = 0; o < kWidth; ++o) meet(o, Load(in + o * step));
        });
        continue;
      }
      for (int32_t member = 0; member < group_size; ++member) {
        const IntVec pick = (LaneIndices() & (4 - group_size)) + member;
        body(weights + member * kLanes, [&](auto meet) {
          DNNL_OPS_UNROLL
          for (int o = 0; o < kWidth; ++o) {
            const int64_t at = column + o * axis.stride;
            if (at < axis.first || at >= axis.end) continue;
            const Vec value = LoadUpTo(in + o * step, args.channels);
            meet(o, group_size == 1 ? value : PickInQuads(value, pick));
          }
        });
      }
    }
  }
}

DNNL_OPS_INLINE float* Output(const StripArgs& args, int64_t output) {
  return reinterpret_cast<float*>(args.out + output * args.out_column_step);
}

DNNL_OPS_INLINE void Finish(const StripArgs& args, Vec value, float* out) {
  if (args.accumulate != 0) value += LoadUpTo(AtDistance(out, args.addend_distance), args.channels);
  StoreUpTo(out, args.bounds != nullptr ? Clamped(value, args.bounds) : value, args.channels);
}

template <int kWidth>
void Correlate(const StripArgs* shared) {
  const StripArgs args = *shared;  // Stores of vectors could alias the original.
  const float* slot = args.slots;
  for (int64_t next = 0; next < args.channels; next += kLanes, slot += args.slot_floats) {
    const int64_t channel = Max(0, Min(next, args.channels - kLanes));
    const Vec start = args.bias == nullptr ? Vec{} : LoadUpTo(args.bias + channel, args.channels);
    Vec sums[kWidth];
    DNNL_OPS_UNROLL
    for (int o = 0; o < kWidth; ++o) sums[o] = start;
    ForEachTap<kWidth>(
        args, channel, [&](int64_t weights, auto each) __attribute__((always_inline)) {
          const Vec weight = Load(slot + weights);
          each([&](int o, Vec value) { sums[o] = Fma(value, weight, sums[o]); });
        });
    DNNL_OPS_UNROLL
    for (int o = 0; o < kWidth; ++o) {
      Finish(args, sums[o], Output(args, o) + channel);
    }
  }
}

template <int kWidth>
void AddGradient(const StripArgs* shared) {
  const StripArgs args = *shared;
  float* slot = args.slots;
  for (int64_t next = 0; next < args.channels; next += kLanes, slot += args.slot_floats) {
    const int64_t channel = Max(0, Min(next, args.channels - kLanes));
    Vec gradients[kWidth];
    Vec total{};
    DNNL_OPS_UNROLL
    for (int o = 0; o < kWidth; ++o) {
      gradients[o] = LoadUpTo(Output(args, o) + channel, args.channels);
      total += gradients[o];
    }
    const auto add_to = [slot](int64_t at, Vec value) {
      Store(slot + at, Load(slot + at) + value);
    };
    add_to(args.slot_floats - kLanes, total);
    ForEachTap<kWidth>(
        args, channel, [&](int64_t weights, auto each) __attribute__((always_inline)) {
          Vec sum{};
          each([&](int o, Vec value) { sum = Fma(value, gradients[o], sum); });
          add_to(weights, sum);
        });
  }
}

template <int kWidth>
StripFunction Find(const StripShape& shape) {
  if constexpr (kWidth > 1) {
    if (shape.columns.outputs < kWidth) return Find<kWidth - 1>(shape);
  }
  return shape.gradient != 0 ? &AddGradient<kWidth> : &Correlate<kWidth>;
}

}  // namespace

DNNL_OPS_EXPORT_KERNELS(PrecompiledStrips, &Find<kMostWidth>)

}  // namespace dnnl_ops::conv::depthwise
