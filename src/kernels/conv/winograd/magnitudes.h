// Kernels that find how large the pixels of tiles are, and the weights that meet them. screen.h
// says what the numbers are for.
#pragma once

#include <cstdint>

#include "kernels/conv/winograd/transforms.h"

namespace dnnl_ops::conv::winograd {

// No transform makes a value this many times as large.
constexpr float kHeadroom = 1024;

constexpr int kGridStride = 8;

// The magnitude of each pixel of a tile, by row and column. It is infinite where the pixel holds a
// NaN, and 0 outside the masks and past the tile's side.
struct alignas(32) Grid {
  float at[kMostPoints][kGridStride];
};

struct MeasureArgs {
  const float* data;
  // With spots.
  Tiles tiles;
  int64_t count;
  int rows;
  int columns;
  // A tile that lies this many columns past the one before shares the rest of that one's pixels.
  int advance;
  int64_t channels;
  // A pixel's magnitude is its largest |x|, or with these its largest |x| * kHeadroom * weight.
  const float* weights;
  Grid* grids;
};

struct WindowsArgs {
  // [piece][tile]
  const Grid* grids;
  int64_t tiles;
  const PieceTaps* taps;
  int64_t pieces;
  // The outputs of each tile, and the most that a tile has on each axis.
  const Spot* outputs;
  int rows;
  int columns;
};

struct Extremes {
  float least;
  float largest;
};

struct MagnitudeKernels {
  void (*measure)(const MeasureArgs& args);
  // For each tile: its largest pixel, and the least among the largest pixels of its outputs'
  // windows.
  void (*compare_windows)(const WindowsArgs& args, Extremes* extremes);
  // For each tile of `args`: its least and its largest pixel within the masks.
  void (*compare_pixels)(const MeasureArgs& args, Extremes* extremes);
  // The largest |x| of a run, and of each column of a matrix. A NaN counts as infinite.
  float (*largest)(const float* from, int64_t count);
  void (*largest_in_columns)(const float* from, int64_t rows, int64_t stride, int64_t columns,
                             float* to);

  template <Isa>
  static const MagnitudeKernels& For();
};

}  // namespace dnnl_ops::conv::winograd
