// Winograd's minimal filtering. F(m, r) gives m outputs of r taps with m + r - 1 products:
//
//   y = A' ((G g) * (B' d))        dg = G' ((A dy) * (B' d))
//
// In two dimensions each transform runs down the columns of a tile, then along its rows, so the
// axes may use different forms. Lanes are channels.
#pragma once

#include <cstdint>

#include "dnnl_ops/settings.h"
#include "kernels/epilogue.h"

namespace dnnl_ops::conv::winograd {

struct Form {
  int outputs;
  int taps;

  [[gnu::always_inline]] constexpr int points() const { return outputs + taps - 1; }
};

// More than six points would lose too many digits in float32. F(1, 1) leaves an axis as it is.
constexpr Form kForms[] = {{1, 1}, {2, 3}, {3, 3}, {4, 3}, {3, 2}, {4, 2}, {5, 2}};
constexpr int kFormCount = sizeof(kForms) / sizeof(Form);
constexpr int kMostPoints = 6;

enum class Transform {
  kInput,           // B'
  kFilter,          // G
  kOutput,          // A'
  kOutputGradient,  // A
  kFilterGradient,  // G'
};

// Where a tile lies. Cells outside the masks read as zero, and are not written.
struct Spot {
  int64_t offset;
  uint32_t row_mask;
  uint32_t column_mask;
};

[[gnu::always_inline]] constexpr uint32_t FirstBits(int count) { return (1U << count) - 1; }

// How many of a form's taps a piece of the filter has on each axis.
struct PieceTaps {
  int rows;
  int columns;
};

// Tiles of cells, each cell a run of floats. Without `spots`, they are whole and `tile_step` apart.
struct Tiles {
  int64_t row_step;
  int64_t column_step;
  const Spot* spots = nullptr;
  int64_t tile_step = 0;
};

struct TransformArgs {
  Transform transform;
  // Indices into kForms.
  int row_form;
  int column_form;
  int64_t count;
  int64_t cell_floats;
  const float* from;
  Tiles from_tiles;
  float* to;
  Tiles to_tiles;
  // Only for kOutput and kFilterGradient: a run to add to every cell, or else the cell's old value.
  const float* bias = nullptr;
  bool accumulate = false;
  // Only for kOutput. Its sum goes with `to`.
  Epilogue epilogue = {};
};

struct TransformKernels {
  void (*run)(const TransformArgs& args);

  template <Isa>
  static const TransformKernels& For();
};

}  // namespace dnnl_ops::conv::winograd
