// How a phase of a correlation is cut into tiles, and its filter into pieces that a form can take.
//
// A piece is up to r taps on each axis that move in step with the outputs: neighbours at stride 1,
// and otherwise taps a stride apart. Each piece has its own tile of inputs, and the pieces are
// summed like further input channels. That covers long, strided and 3-D filters. Under dilation, a
// tile's cells are a dilation apart.
#pragma once

#include <vector>

#include "kernels/conv/correlation.h"
#include "kernels/conv/winograd/transforms.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv::winograd {

struct AxisTiling {
  static bool Fits(const Sweep& sweep, Form form);
  AxisTiling(const Sweep& along, int form_number);

  int64_t FirstOutput(int64_t tile) const {
    return spacing == 1 ? tile * form.outputs
                        : tile / spacing * form.outputs * spacing + tile % spacing;
  }
  // From a tile's first output to past its last.
  Range OutputSpan(int64_t tile) const {
    const int64_t first = FirstOutput(tile);
    return {first, Min(sweep.count, first + form.outputs * spacing)};
  }
  int64_t FirstTap(int64_t piece) const {
    return piece / tap_spacing * form.taps * tap_spacing + piece % tap_spacing;
  }
  int64_t InputSpacing() const { return tap_spacing * sweep.dilation; }

  Sweep sweep;
  int form_index;
  Form form;
  // Between a tile's outputs, and between a piece's taps.
  int64_t spacing;
  int64_t tap_spacing;
  int64_t tiles;
  int64_t pieces;
};

// Where some tiles lie: their outputs, and their inputs for each piece of the filter.
struct TilePlaces {
  int64_t count;
  Tiles outputs;
  const Tiles* inputs;
};

class Tiling {
 public:
  Tiling(const Phase& phase, int row_form, int column_form);

  Phase phase() const { return {{axes_[0].sweep, axes_[1].sweep, axes_[2].sweep}}; }
  int row_form() const { return axes_[1].form_index; }
  int column_form() const { return axes_[2].form_index; }
  int64_t points() const { return int64_t{axes_[1].form.points()} * axes_[2].form.points(); }
  int64_t outputs() const { return int64_t{axes_[1].form.outputs} * axes_[2].form.outputs; }
  int64_t pieces() const { return axes_[0].pieces * axes_[1].pieces * axes_[2].pieces; }
  int64_t tiles_per_image() const { return axes_[0].tiles * axes_[1].tiles * axes_[2].tiles; }
  // How many narrow groups are transformed together, so that cells are not too short.
  int64_t GroupsAtOnce(const Correlation& correlation, int64_t lanes) const;
  // The point at which kOutputGradient gives the sum of a tile.
  int64_t SumPoint() const;

  // Appends all that decides which taps go where in the transformed filters.
  void DescribeFilters(std::vector<int64_t>* details) const;

  TilePlaces Places(const Correlation& correlation, Range tiles, Scratch& scratch) const;
  // The same without the tiles that are `left_out`.
  TilePlaces Without(const TilePlaces& places, const bool* left_out, Scratch& scratch) const;
  // The outputs of the tiles with these numbers.
  PixelRuns PixelsOf(const int64_t* tiles, int64_t count, Scratch& scratch) const;

  PieceTaps TapsOf(int64_t piece) const;
  // Fills `spot`, and describes a piece within filters whose taps are `tap_stride` apart.
  Tiles Taps(const Correlation& correlation, int64_t piece, int64_t tap_stride, Spot* spot) const;
  // Transformed tiles.
  Tiles Points(int64_t point_stride, int64_t tile_stride) const {
    return {axes_[2].form.points() * point_stride, point_stride, nullptr, tile_stride};
  }

 private:
  Triple FirstTaps(int64_t piece) const;
  Tiles Inputs(const Correlation& correlation, int64_t piece, Range tiles, Spot* spots) const;
  Tiles Outputs(const Correlation& correlation, Range tiles, Spot* spots) const;

  std::array<AxisTiling, 3> axes_;
};

}  // namespace dnnl_ops::conv::winograd
