#include "kernels/conv/winograd/screen.h"

#include <algorithm>

#include "kernels/dispatch.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv::winograd {
namespace {

// How much larger than the pixels of its own window a result's tile may be. The error is up to 4e-6
// of the outputs times this ratio. Pretrained ResNets on photographs exceed it in 0.2% of the tiles
// of their gradients, and in none of their data.
constexpr float kMostRatio = 12;
// The same for a weight gradient, where one tile's error is lost among the terms of all the others.
constexpr float kMostRatioInWeights = 24;
// Below this, a magnitude leaves room for the transforms and for a sum over any number of channels.
constexpr float kMostMagnitude = 0x1p90f;

// The outputs along one axis of a tile for which each of `taps` reads inside the input.
uint32_t ClearOfPadding(uint32_t input_mask, int taps) {
  return input_mask & input_mask >> (taps / 2) & input_mask >> (taps - 1);
}

// The largest gradient of a tile whose window meets padding, and the median of the others.
struct Border {
  float largest = 0;
  float inner_median = 0;
};

Border BorderOf(const Grid& gradients, const Spot& outputs, uint32_t clear_rows,
                uint32_t clear_columns, Form down, Form across) {
  Border border;
  float inner[kMostPoints * kMostPoints];
  int count = 0;
  for (int row = 0; row < down.outputs && (outputs.row_mask >> row & 1) != 0; ++row) {
    for (int column = 0; column < across.outputs && (outputs.column_mask >> column & 1) != 0;
         ++column) {
      if ((clear_rows >> row & clear_columns >> column & 1) != 0) {
        inner[count++] = gradients.at[row][column];
      } else {
        border.largest = std::max(border.largest, gradients.at[row][column]);
      }
    }
  }
  if (count > 0) {
    std::nth_element(inner, inner + (count - 1) / 2, inner + count);
    border.inner_median = inner[(count - 1) / 2];
  }
  return border;
}

bool HasBlankTap(const float* weights, int64_t filters, int64_t taps) {
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t filter = 0;
    while (filter < filters && weights[filter * taps + tap] == 0) ++filter;
    if (filter == filters) return true;
  }
  return false;
}

}  // namespace

bool AreCounts(const float* values, int64_t count) {
  // Enough for a binomial filter of 9x9, and less than random weights of 16 bits span.
  constexpr int kMostBits = 13;
  constexpr int kBias = 127;
  constexpr int kFractionBits = 23;
  constexpr int64_t kRun = 64;
  // The biased exponents of the highest and the lowest bit that is set in any value.
  int32_t highest = 0;
  int32_t lowest = 2 * kBias;
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t end = Min(count, first + kRun);
#pragma omp simd reduction(max : highest) reduction(min : lowest)
    for (int64_t i = first; i < end; ++i) {
      const int32_t bits = __builtin_bit_cast(int32_t, values[i]) & INT32_MAX;
      // The exponent of the significand's last bit, as a float, counts the zeros that follow it.
      const int32_t significand = bits | 1 << kFractionBits;
      const auto last_bit = static_cast<float>(significand & -significand);
      const auto zeros = __builtin_bit_cast(int32_t, last_bit);
      const int32_t exponent = bits >> kFractionBits;
      const int32_t last = exponent - kFractionBits + (zeros >> kFractionBits) - kBias;
      highest = std::max(highest, exponent);
      lowest = std::min(lowest, bits == 0 ? 2 * kBias : last);
    }
    if (lowest < kBias && highest - lowest >= kMostBits) return false;
  }
  return true;
}

bool WeighChannels(const Correlation& correlation, const float* weights, Isa isa,
                   float* channel_weights) {
  const Correlation& c = correlation;
  const int64_t taps = c.Taps();
  const int64_t filters = c.InChannels() * c.out_per_group;
  if (AreCounts(weights, filters * taps) || HasBlankTap(weights, filters, taps)) return false;
  const auto& kernels = KernelsFor<MagnitudeKernels>(isa);
  ParallelForOuter(c.groups, c.in_per_group, filters * taps / 4, [&](int64_t group, Range ins) {
    // Backward, a channel's weights adjoin. Forward, they come to adjoin as the filters are
    // merged.
    const float* runs = weights + c.WeightOffset(group, ins.begin, 0);
    const int64_t run = c.WeightOffset(0, 1, 0);
    Scratch scratch;
    if (!c.backward) {
      float* merged = scratch.Take<float>(ins.size() * run);
      kernels.largest_in_columns(runs, c.out_per_group, c.WeightOffset(0, 0, 1), ins.size() * run,
                                 merged);
      runs = merged;
    }
    for (int64_t in = ins.begin; in < ins.end; ++in, runs += run) {
      channel_weights[group * c.in_per_group + in] = kernels.largest(runs, run);
    }
  });
  return kernels.largest(channel_weights, c.InChannels()) < kMostMagnitude;
}

Screen::Screen(const Tiling& tiling, Isa isa)
    : tiling_(tiling), kernels_(KernelsFor<MagnitudeKernels>(isa)) {}

MeasureArgs Screen::InputsToMeasure(const TilePlaces& tiles, int64_t piece, Channels in,
                                    Grid* grids) const {
  const Form across = kForms[tiling_.column_form()];
  const int rows = kForms[tiling_.row_form()].points();
  return {in.first,
          tiles.inputs[piece],
          tiles.count,
          rows,
          across.points(),
          across.outputs,
          in.count,
          nullptr,
          grids};
}

int64_t Screen::MarkForOutputs(const TilePlaces& tiles, const float* in,
                               const float* channel_weights, int64_t channels, bool* uneven) const {
  const int64_t pieces = tiling_.pieces();
  Scratch scratch;
  auto* grids = scratch.Take<Grid>(pieces * tiles.count);
  auto* taps = scratch.Take<PieceTaps>(pieces);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    MeasureArgs inputs = InputsToMeasure(tiles, piece, {in, channels}, grids + piece * tiles.count);
    inputs.weights = channel_weights;
    kernels_.measure(inputs);
    taps[piece] = tiling_.TapsOf(piece);
  }
  auto* windows = scratch.Take<Extremes>(tiles.count);
  kernels_.compare_windows(
      {grids, tiles.count, taps, pieces, tiles.outputs.spots, kForms[tiling_.row_form()].outputs,
       kForms[tiling_.column_form()].outputs},
      windows);
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    uneven[tile] =
        windows[tile].largest > std::min(kMostMagnitude, kMostRatio * windows[tile].least);
  }
  return std::count(uneven, uneven + tiles.count, true);
}

// Here a result's window is all that one tap meets, and the error of a tile reaches every tap. It
// is small beside each tap's own terms if the source's pixels are alike, and if no large gradient
// meets padding, where some taps get no term from it.
int64_t Screen::MarkForWeights(const TilePlaces& tiles, Channels src, Channels dst_grad,
                               bool* uneven) const {
  const Form down = kForms[tiling_.row_form()];
  const Form across = kForms[tiling_.column_form()];
  Scratch scratch;
  auto* gradients = scratch.Take<Grid>(tiles.count);
  auto* sources = scratch.Take<Grid>(tiles.count);
  auto* gradient_extremes = scratch.Take<Extremes>(tiles.count);
  auto* source_extremes = scratch.Take<Extremes>(tiles.count);
  const MeasureArgs outputs{dst_grad.first, tiles.outputs,  tiles.count,
                            down.outputs,   across.outputs, across.outputs,
                            dst_grad.count, nullptr,        gradients};
  kernels_.measure(outputs);
  kernels_.compare_pixels(outputs, gradient_extremes);
  std::fill_n(uneven, tiles.count, false);
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    const MeasureArgs inputs = InputsToMeasure(tiles, piece, src, sources);
    kernels_.measure(inputs);
    kernels_.compare_pixels(inputs, source_extremes);
    const PieceTaps taps = tiling_.TapsOf(piece);
    // The size of a term that every tap has. A tile without one goes by the last that had one.
    float usual_term = 0;
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const Extremes source = source_extremes[tile];
      const Extremes gradient = gradient_extremes[tile];
      const float largest_term = source.largest * gradient.largest;
      if (std::max({source.largest, gradient.largest, largest_term}) > kMostMagnitude ||
          (largest_term > 0 && source.largest > kMostRatioInWeights * source.least)) {
        uneven[tile] = true;
        continue;
      }
      const Spot& in = inputs.tiles.spots[tile];
      const Spot& out = tiles.outputs.spots[tile];
      const uint32_t clear_rows = ClearOfPadding(in.row_mask, taps.rows);
      const uint32_t clear_columns = ClearOfPadding(in.column_mask, taps.columns);
      const bool any_clear = (clear_rows & out.row_mask & FirstBits(down.outputs)) != 0 &&
                             (clear_columns & out.column_mask & FirstBits(across.outputs)) != 0;
      if (any_clear) usual_term = source.largest * gradient.least;
      if (largest_term <= kMostRatioInWeights * usual_term) continue;
      const Border border = BorderOf(gradients[tile], out, clear_rows, clear_columns, down, across);
      if (any_clear) usual_term = source.largest * border.inner_median;
      uneven[tile] |= source.largest * border.largest > kMostRatioInWeights * usual_term;
    }
  }
  return std::count(uneven, uneven + tiles.count, true);
}

}  // namespace dnnl_ops::conv::winograd
