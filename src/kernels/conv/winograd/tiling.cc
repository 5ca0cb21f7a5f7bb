#include "kernels/conv/winograd/tiling.h"

#include <algorithm>

namespace dnnl_ops::conv::winograd {
namespace {

// How many runs of `length`, with their members `spacing` apart, it takes to cover `count` places.
int64_t InterleavedRuns(int64_t count, int64_t length, int64_t spacing) {
  return count / (length * spacing) * spacing + Min(spacing, count % (length * spacing));
}

// Bit i is set if first + i * step is inside [0, size).
uint32_t MaskInside(int64_t first, int64_t step, int64_t size) {
  uint32_t mask = 0;
  for (int i = 0; i < kMostPoints; ++i) mask |= (Inside(first + i * step, size) ? 1U : 0U) << i;
  return mask;
}

}  // namespace

bool AxisTiling::Fits(const Sweep& sweep, Form form) {
  return form.taps == 1 ||
         ((sweep.in_stride == 1 || sweep.dilation == 1) && sweep.taps > sweep.in_stride);
}

AxisTiling::AxisTiling(const Sweep& along, int form_number)
    : sweep(along),
      form_index(form_number),
      form(kForms[form_number]),
      spacing(form.taps == 1 ? 1 : sweep.dilation),
      tap_spacing(form.taps == 1 ? 1 : sweep.in_stride),
      tiles(InterleavedRuns(sweep.count, form.outputs, spacing)),
      pieces(InterleavedRuns(sweep.taps, form.taps, tap_spacing)) {}

Tiling::Tiling(const Phase& phase, int row_form, int column_form)
    : axes_{AxisTiling(phase.axes[0], 0), AxisTiling(phase.axes[1], row_form),
            AxisTiling(phase.axes[2], column_form)} {}

int64_t Tiling::GroupsAtOnce(const Correlation& correlation, int64_t lanes) const {
  const int64_t outs = correlation.out_per_group;
  if (pieces() > 1 || outs % lanes != 0 || outs > 3 * lanes) return 1;
  return Clamp(64 / Max(correlation.in_per_group, outs), 1, correlation.groups);
}

int64_t Tiling::SumPoint() const {
  const auto index_of_one = [](Form form) { return form.points() == 1 ? 0 : 1; };
  return index_of_one(axes_[1].form) * axes_[2].form.points() + index_of_one(axes_[2].form);
}

void Tiling::DescribeFilters(std::vector<int64_t>* details) const {
  for (const AxisTiling& axis : axes_) {
    details->insert(details->end(), {axis.form_index, axis.tap_spacing, axis.sweep.taps,
                                     axis.sweep.tap_first, axis.sweep.tap_step});
  }
}

Triple Tiling::FirstTaps(int64_t piece) const {
  const GridCursor cursor({axes_[0].pieces, axes_[1].pieces, axes_[2].pieces}, piece);
  return {axes_[0].FirstTap(cursor.at[0]), axes_[1].FirstTap(cursor.at[1]),
          axes_[2].FirstTap(cursor.at[2])};
}

Tiles Tiling::Inputs(const Correlation& correlation, int64_t piece, Range tiles,
                     Spot* spots) const {
  const Triple& size = correlation.in_size;
  const int64_t channels = correlation.InChannels();
  const Triple taps = FirstTaps(piece);
  GridCursor tile({axes_[0].tiles, axes_[1].tiles, axes_[2].tiles}, tiles.begin);
  for (int64_t i = 0; i < tiles.size(); ++i, tile.Advance()) {
    Triple at;
    for (int axis = 0; axis < 3; ++axis) {
      at[axis] = axes_[axis].sweep.Input(axes_[axis].FirstOutput(tile.at[axis]), taps[axis]);
    }
    spots[i] = {channels * FlatIndex(size, tile.image, at[0], at[1], at[2]),
                Inside(at[0], size[0]) ? MaskInside(at[1], axes_[1].InputSpacing(), size[1]) : 0,
                MaskInside(at[2], axes_[2].InputSpacing(), size[2])};
  }
  return {axes_[1].InputSpacing() * size[2] * channels, axes_[2].InputSpacing() * channels, spots};
}

Tiles Tiling::Outputs(const Correlation& correlation, Range tiles, Spot* spots) const {
  const auto& [depth, height, width] = axes_;
  const int64_t channels = correlation.OutChannels();
  GridCursor tile({depth.tiles, height.tiles, width.tiles}, tiles.begin);
  for (int64_t i = 0; i < tiles.size(); ++i, tile.Advance()) {
    const int64_t y = height.FirstOutput(tile.at[1]);
    const int64_t x = width.FirstOutput(tile.at[2]);
    spots[i] = {
        channels * FlatIndex(correlation.out_size, tile.image, depth.sweep.Output(tile.at[0]),
                             height.sweep.Output(y), width.sweep.Output(x)),
        MaskInside(y, height.spacing, height.sweep.count),
        MaskInside(x, width.spacing, width.sweep.count)};
  }
  return {height.spacing * height.sweep.out_step * correlation.out_size[2] * channels,
          width.spacing * width.sweep.out_step * channels, spots};
}

TilePlaces Tiling::Places(const Correlation& correlation, Range tiles, Scratch& scratch) const {
  Spot* spots = scratch.Take<Spot>((pieces() + 1) * tiles.size());
  auto* inputs = scratch.Take<Tiles>(pieces());
  for (int64_t piece = 0; piece < pieces(); ++piece) {
    inputs[piece] = Inputs(correlation, piece, tiles, spots + (piece + 1) * tiles.size());
  }
  return {tiles.size(), Outputs(correlation, tiles, spots), inputs};
}

TilePlaces Tiling::Without(const TilePlaces& places, const bool* left_out, Scratch& scratch) const {
  int64_t kept = 0;
  const auto thinned = [&](Tiles tiles) {
    Spot* spots = scratch.Take<Spot>(places.count);
    kept = 0;
    for (int64_t tile = 0; tile < places.count; ++tile) {
      if (!left_out[tile]) spots[kept++] = tiles.spots[tile];
    }
    tiles.spots = spots;
    return tiles;
  };
  auto* inputs = scratch.Take<Tiles>(pieces());
  std::transform(places.inputs, places.inputs + pieces(), inputs, thinned);
  const Tiles outputs = thinned(places.outputs);
  return {kept, outputs, inputs};
}

PixelRuns Tiling::PixelsOf(const int64_t* tiles, int64_t count, Scratch& scratch) const {
  const auto& [depth, height, width] = axes_;
  auto* runs = scratch.Take<PixelRun>(count * outputs());
  PixelRun* next = runs;
  // Under dilation a tile's outputs do not adjoin.
  const int64_t longest = width.spacing == 1 ? width.form.outputs : 1;
  for (int64_t i = 0; i < count; ++i) {
    const GridCursor tile({depth.tiles, height.tiles, width.tiles}, tiles[i]);
    const Range rows = height.OutputSpan(tile.at[1]);
    const Range columns = width.OutputSpan(tile.at[2]);
    for (int64_t y = rows.begin; y < rows.end; y += height.spacing) {
      for (int64_t x = columns.begin; x < columns.end; x += longest * width.spacing) {
        *next++ = {tile.image, {tile.at[0], y, x}, Min(longest, columns.end - x)};
      }
    }
  }
  return {runs, next - runs};
}

PieceTaps Tiling::TapsOf(int64_t piece) const {
  const Triple first = FirstTaps(piece);
  const auto along = [&](int axis) {
    const AxisTiling& tiling = axes_[axis];
    return static_cast<int>(
        Min(tiling.form.taps, CeilDiv(tiling.sweep.taps - first[axis], tiling.tap_spacing)));
  };
  return {along(1), along(2)};
}

Tiles Tiling::Taps(const Correlation& correlation, int64_t piece, int64_t tap_stride,
                   Spot* spot) const {
  const auto& [depth, height, width] = axes_;
  const Triple taps = FirstTaps(piece);
  *spot = {tap_stride * FlatIndex(correlation.filter_size, 0, depth.sweep.Tap(taps[0]),
                                  height.sweep.Tap(taps[1]), width.sweep.Tap(taps[2])),
           MaskInside(taps[1], height.tap_spacing, height.sweep.taps),
           MaskInside(taps[2], width.tap_spacing, width.sweep.taps)};
  return {height.tap_spacing * height.sweep.tap_step * correlation.filter_size[2] * tap_stride,
          width.tap_spacing * width.sweep.tap_step * tap_stride, spot};
}

}  // namespace dnnl_ops::conv::winograd
