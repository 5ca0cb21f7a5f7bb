// An 8-bit convolution on VNNI that copies no windows. The source under a block of outputs is
// copied once into a band, with its padding. Each row of a tile then points at a window's corner
// there, and all rows follow one list of runs through their windows.
//
// Where the source's zero point is 0, padding adds nothing. The outputs along each edge then have
// tiles of their own, whose lists leave it out.
//
// A panel has filters of one group, and a unit of A is broadcast. Narrow groups would leave most of
// such a tile empty. For those a vector of A is adjacent channels as they lie, and filter 4 * l + j
// of a panel is lane l of its vector j. The lanes of a group then take turns at its channels.
#pragma once

#include "kernels/conv/int8/problem.h"
#include "kernels/matmul/int8/product.h"
#include "runtime/target.h"

namespace dnnl_ops::int8 {

// Adjacent bytes of a window, and the rows of a panel that they meet.
struct WindowRun {
  int64_t byte;
  int64_t first_unit;
  int64_t units;
};

struct BandedPixel {
  // Of its window in the band.
  int64_t corner;
  // Of the block's outputs.
  int64_t row;
};

// Some outputs of one panel.
struct BandedArgs {
  // From the first channel that the panel reads.
  const uint8_t* band;
  // The units of a tap if the groups are narrow, and otherwise 0.
  int64_t turns;
  const BandedPixel* pixels;
  int64_t pixel_count;
  const WindowRun* runs;
  int64_t run_count;
  const Unit* panel;
  int64_t columns;
  const Sum* start;
  // Rows are kBlockColumns apart.
  Sum* sums;
  // Unless null, the sums go through it to the 8-bit `dst` instead.
  const Epilogue* epilogue;
  int64_t first_column;
  uint8_t* dst;
  int64_t dst_stride;
  // Fetched at `prefetch_step` bytes for each unit that a tile takes.
  const char* prefetch;
  int64_t prefetch_step;
};

struct BandedKernels {
  template <Isa>
  static const BandedKernels& For();

  // It moves args->prefetch on. Null without x86's vectors.
  void (*multiply)(BandedArgs* args);
};

class Banded {
 public:
  // The reason, or null.
  static const char* Objection(const Problem& problem, Target target);

  Banded(const Problem& problem, Target target);

  // The panels, and then the sum of each filter.
  int64_t PackedBytes() const;
  void Pack(const Operands& operands, void* packed) const;
  void Run(const Operands& operands, const void* packed) const;

  // What else than the weights' shape and the groups a pack depends on.
  bool joins_taps() const { return joins_taps_; }

 private:
  class Worker;

  Range FiltersOf(int64_t panel) const;
  int64_t WidthOf(int64_t panel) const;
  int64_t OffsetOf(int64_t panel) const;
  void PackPanel(const Operands& operands, int64_t panel, Unit* to) const;
  void PackNarrowPanel(const Operands& operands, int64_t panel, Unit* to) const;
  // Of the band under so many outputs.
  int64_t LineBytes(int64_t columns) const;
  int64_t BandBytes(int64_t lines, int64_t columns) const;
  void ChooseBlocks(const Tuning& tuning);

  Problem problem_;
  const BandedKernels& kernels_;
  const ProductKernels& product_;
  const EpilogueKernels& epilogue_;
  int64_t lanes_;
  bool narrow_;
  int64_t panel_width_;
  int64_t tap_units_;
  // Whether the taps of a line adjoin in the band.
  bool joins_taps_;
  int64_t line_units_;
  int64_t units_;
  int64_t panels_per_group_;
  int64_t panels_;
  // A block is some whole images, some lines of one, or a piece of a line.
  int64_t block_images_ = 1;
  int64_t block_lines_ = 1;
  int64_t block_columns_ = 1;
};

}  // namespace dnnl_ops::int8
