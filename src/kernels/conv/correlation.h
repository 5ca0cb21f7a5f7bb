// The forward pass and the data gradient in one form, so that each kernel serves both: every output
// gathers from evenly spaced inputs. The gradient of a strided convolution falls apart into phases
// of that form, one for each remainder of the position by the stride, each with some of the taps.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/integer.h"
#include "kernels/conv/shape.h"
#include "kernels/epilogue.h"
#include "kernels/matmul/pack.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {

using Triple = std::array<int64_t, 3>;

// One axis of a phase. Output o, of `count`, lies at out_first + o * out_step. For each t of `taps`
// it reads the input at in_first + o * in_stride + t * dilation, times weight tap_first + t *
// tap_step.
struct Sweep {
  int64_t count;
  int64_t out_first;
  int64_t out_step;
  int64_t in_first;
  int64_t in_stride;
  int64_t dilation;
  int64_t taps;
  int64_t tap_first;
  int64_t tap_step;

  int64_t Input(int64_t o, int64_t t = 0) const { return in_first + o * in_stride + t * dilation; }
  int64_t Output(int64_t o) const { return out_first + o * out_step; }
  int64_t Tap(int64_t t) const { return tap_first + t * tap_step; }
};

struct Phase {
  std::array<Sweep, 3> axes;

  Triple Counts() const { return {axes[0].count, axes[1].count, axes[2].count}; }
  int64_t Pixels() const { return axes[0].count * axes[1].count * axes[2].count; }
  int64_t Taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
};

// Walks the positions of a batch of 3-D grids in row-major order.
struct GridCursor {
  GridCursor(const Triple& grid, int64_t index)
      : size(grid),
        image(index / (grid[0] * grid[1] * grid[2])),
        at{index / (grid[1] * grid[2]) % grid[0], index / grid[2] % grid[1], index % grid[2]} {}

  // Moves on by `steps`, at most to the start of the next row.
  void Advance(int64_t steps = 1) {
    if ((at[2] += steps) < size[2]) return;
    at[2] = 0;
    if (++at[1] < size[1]) return;
    at[1] = 0;
    if (++at[0] < size[0]) return;
    at[0] = 0;
    ++image;
  }

  Triple size;
  int64_t image;
  Triple at;
};

// Outputs of a phase that lie side by side in one row.
struct PixelRun {
  int64_t image;
  Triple at;
  int64_t count;
};

struct PixelRuns {
  const PixelRun* begin() const { return first; }
  const PixelRun* end() const { return first + count; }
  int64_t Pixels() const {
    int64_t pixels = 0;
    for (const PixelRun& run : *this) pixels += run.count;
    return pixels;
  }

  const PixelRun* first;
  int64_t count;
};

inline int64_t FlatIndex(const Triple& size, int64_t image, int64_t d, int64_t h, int64_t w) {
  return ((image * size[0] + d) * size[1] + h) * size[2] + w;
}

inline bool Inside(int64_t position, int64_t size) {
  return static_cast<uint64_t>(position) < static_cast<uint64_t>(size);
}

// The steps i of [0, count) for which first + i * step is inside [0, size).
inline Range StepsInside(int64_t first, int64_t step, int64_t count, int64_t size) {
  const int64_t begin = first >= 0 ? 0 : Min(count, CeilDiv(-first, step));
  const bool all_fit = first + (count - 1) * step < size;
  return {begin, all_fit ? count : Max(begin, CeilDiv(Max(0, size - first), step))};
}

enum class Direction { kForward, kBackward };

// Input and output are channels-last.
struct Correlation {
  Correlation(const ConvShape& shape, Direction direction);

  size_t bytes() const { return phases.capacity() * sizeof(Phase); }
  int64_t InChannels() const { return groups * in_per_group; }
  int64_t OutChannels() const { return groups * out_per_group; }
  int64_t InputFloats() const { return InChannels() * FlatIndex(in_size, batch, 0, 0, 0); }
  int64_t OutputFloats() const { return OutChannels() * FlatIndex(out_size, batch, 0, 0, 0); }
  int64_t Taps() const { return filter_size[0] * filter_size[1] * filter_size[2]; }
  // The index within the filter of a phase's tap.
  int64_t FilterTap(const Phase& phase, int64_t d, int64_t h, int64_t w) const {
    return FlatIndex(filter_size, 0, phase.axes[0].Tap(d), phase.axes[1].Tap(h),
                     phase.axes[2].Tap(w));
  }
  int64_t OutputPixel(const Phase& phase, int64_t image, const Triple& at) const {
    return FlatIndex(out_size, image, phase.axes[0].Output(at[0]), phase.axes[1].Output(at[1]),
                     phase.axes[2].Output(at[2]));
  }
  // The position of tap 0 in the plain weights. Channels count within the group.
  int64_t WeightOffset(int64_t group, int64_t in, int64_t out) const {
    return Taps() * (backward ? (group * in_per_group + in) * out_per_group + out
                              : (group * out_per_group + out) * in_per_group + in);
  }
  brgemm::FilterView Filters(const float* weights, int64_t group, Range ins, Range outs) const {
    const float* first = weights + WeightOffset(group, ins.begin, outs.begin);
    return {first, ins.size(), outs.size(), Taps(), WeightOffset(0, 1, 0), WeightOffset(0, 0, 1)};
  }

  int64_t batch;
  int64_t groups;
  int64_t in_per_group;
  int64_t out_per_group;
  bool backward;
  Triple in_size{};
  Triple out_size{};
  Triple filter_size{};
  std::vector<Phase> phases;
};

// Takes `floats` zeros for kernels to read in place of padding, and says how far they lie from
// `in`.
int64_t OffsetOfZeros(const float* in, int64_t floats, Scratch& scratch);

// A bfloat16 correlation as one of half the input channels, each a pair (matmul/widen.h).
inline Correlation InPairs(Correlation correlation) {
  correlation.in_per_group /= 2;
  return correlation;
}

// The plain weights of a correlation in pairs, from float32 ones that hold bfloat16 values.
const float* PairWeights(const Correlation& c, const float* weights, Scratch& scratch);

// `packed` is what the plan's Pack made, or null. `bias` may be null.
struct CorrelationArgs {
  const float* in;
  const float* weights;
  const float* packed;
  const float* bias;
  float* out;
  Epilogue epilogue = {};
};

// `bias_grad` may be null.
struct WeightGradientArgs {
  const float* src;
  const float* dst_grad;
  float* weights_grad;
  float* bias_grad;
};

}  // namespace dnnl_ops::conv
