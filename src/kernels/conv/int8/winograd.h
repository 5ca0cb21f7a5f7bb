// Exact 3x3 convolution by Winograd's F(2x2) and F(4x4), in integers.
//
// The filter transform is scaled to whole numbers, so the results are 4 or 576 = 64 * 9 times too
// large. Source and weights are taken as int8, and their transforms then fit int16: they grow by at
// most 100 and 144 times. All later sums wrap modulo 2^32, where 9 has an inverse. What is left is
// the result times 4 or 64, which a shift recovers as long as it fits: for any values, with up to
// 3640 or 227 channels. More channels are taken in chunks.
#pragma once

#include "base/integer.h"
#include "kernels/conv/int8/problem.h"
#include "kernels/matmul/int8/product.h"
#include "runtime/target.h"

namespace dnnl_ops::int8 {

// Transformed arrays have a matrix for each point of a tile, `point_stride` apart.
struct TileTransforms {
  // Each of the tile's pixels can be read up to a whole vector of words.
  void (*source)(const uint8_t* const* pixels, int64_t channels, int flip, Unit* to,
                 int64_t point_stride);
  // Of a filter of 9 taps, each `channels` long. The row is padded with zeros to a whole vector.
  void (*filter)(const uint8_t* taps, int64_t channels, int flip, Unit* to, int64_t point_stride);
  // Products have a row of four vectors for each tile, and sums one for each pixel of a line.
  // Null for `bias` adds to the sums.
  void (*output)(const Sum* products, int64_t point_stride, int64_t tiles, int64_t columns,
                 const Sum* bias, Sum* sums, int64_t line_stride);
};

struct WinogradKernels {
  template <Isa>
  static const WinogradKernels& For();

  TileTransforms two, four;
};

class Winograd {
 public:
  // The side of the output tile that is expected to be fastest, or 0 if Direct is.
  static int64_t ChooseTile(const Problem& problem, Target target);

  Winograd(const Problem& problem, Target target, int64_t tile);

  int64_t PackedBytes() const;
  void Pack(const Operands& operands, void* packed) const;
  void Run(const Operands& operands, const void* packed) const;

 private:
  class Worker;

  int64_t PanelUnits() const;
  // Calls body(point, units, offset of the panels) for a block of columns and a chunk of channels.
  template <typename Body>
  void ForEachPoint(int64_t first_column, int64_t first_unit, const Body& body) const;

  Problem problem_;
  const ProductKernels& product_;
  const UnitKernels& words_;
  const EpilogueKernels& epilogue_;
  const TileTransforms& transforms_;
  int64_t lanes_;
  int64_t panel_width_;
  int64_t block_columns_;
  int64_t tile_;
  int64_t points_;
  int64_t units_;
  int64_t chunk_units_;
  int64_t row_stride_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t block_tiles_;
};

}  // namespace dnnl_ops::int8
