// B is cut into panels one tile wide. These classes run microkernels down a panel.
#pragma once

#include <cstdint>

#include "base/integer.h"
#include "dnnl_ops/types.h"
#include "kernels/dispatch.h"
#include "kernels/matmul/tile.h"

namespace dnnl_ops::brgemm {

// A multiple of the heights of the usual tiles.
constexpr int64_t kBandRows = 24;

// Rows in tiles whose heights differ by at most one, since a very low tile runs slowly.
struct RowTiles {
  RowTiles(int64_t rows, int64_t most_rows) : low(rows) {
    if (rows <= most_rows) return;
    count = CeilDiv(rows, most_rows);
    low = rows / count;
    taller = rows % count;
  }

  Range operator[](int64_t tile) const {
    const int64_t begin = tile * low + Min(tile, taller);
    return {begin, begin + low + (tile < taller ? 1 : 0)};
  }

  int64_t count = 1;
  int64_t low;
  // This many come first and have low + 1 rows.
  int64_t taller = 0;
};

// The microkernels for one width of panel. All heights are made at once, and serve every problem.
class PanelKernel {
 public:
  // A B that is widened is not for kTable. Only float32 does without generated code: see exists().
  PanelKernel(Target target, Addressing addressing, int64_t columns, int b_dtype = kFloat32);

  bool exists() const { return tiles_.by_rows[0] != nullptr; }

  int64_t columns() const { return columns_; }
  // The columns rounded up to whole vectors.
  int64_t width() const { return width_; }
  int64_t most_rows() const { return most_rows_; }

  // Runs args.repeats tiles of `rows` rows.
  void RunTiles(TileArgs& args, int64_t rows) const {
    args.columns = columns_;
    tiles_.by_rows[rows - 1](&args);
  }

  // The same for each of `tiles` in turn, which share the fetching of `prefetch_floats`.
  void RunEachTile(TileArgs& args, const RowTiles& tiles, int64_t a_row_stride,
                   int64_t prefetch_floats = 0) const;

  // Runs down all `tiles`, and spreads the fetching of `prefetch_floats` from args.prefetch over
  // them. It uses up `args`. For kTable, `low_table` is where the low tiles
  // start.
  void RunRows(TileArgs& args, const RowTiles& tiles, int64_t prefetch_floats = 0,
               const int64_t* low_table = nullptr) const;

 private:
  TileFamily tiles_;
  Addressing addressing_;
  int64_t columns_;
  int64_t width_;
  int64_t most_rows_;
};

// The panels of a matrix with `columns` columns. All but the last have the usual width.
class Panels {
 public:
  // One more vector in the last panel spares a panel of a single vector, which runs slowly.
  enum class Last { kMayBeWider, kNoWider };
  Panels(Target target, Addressing addressing, int64_t columns, int b_dtype = kFloat32,
         Last last = Last::kMayBeWider);
  // Panels that give only their sizes, since AmxKernels does the work.
  static Panels ForAmx(Target target, int64_t columns);

  bool exist() const { return usual_.exists() && last_.exists(); }
  // The room that an even number of B's elements take.
  int64_t FloatsOfB(int64_t elements) const { return narrow_ ? elements / 2 : elements; }

  int64_t count() const { return count_; }
  int64_t usual_width() const { return usual_width_; }
  // The sum of all widths.
  int64_t padded_columns() const { return Begin(count_); }
  // The first column of a panel. For count() it is padded_columns().
  int64_t Begin(int64_t panel) const {
    return panel < count_ ? panel * usual_width_ : (count_ - 1) * usual_width_ + last_.width();
  }
  // Without a last panel that has more columns than the usual, or fewer.
  Range Usual(Range panels) const {
    return {panels.begin, Min(panels.end, last_.columns() == usual_width_ ? count_ : count_ - 1)};
  }
  Range Columns(int64_t panel) const {
    return {Begin(panel), Begin(panel) + (*this)[panel].columns()};
  }
  Range Columns(Range panels) const { return {Begin(panels.begin), Columns(panels.end - 1).end}; }
  int64_t Width(Range panels) const { return Begin(panels.end) - Begin(panels.begin); }
  const PanelKernel& operator[](int64_t panel) const { return panel + 1 < count_ ? usual_ : last_; }

 private:
  // The last panel may be wider than the others by `excess`.
  Panels(Target target, Addressing addressing, int64_t columns, int b_dtype, int64_t usual_width,
         int64_t excess);

  bool narrow_;
  int64_t usual_width_;
  int64_t count_;
  PanelKernel last_;
  PanelKernel usual_;
};

// Whether panels of kBfloat16Pairs exist, and are the fastest way.
bool MultipliesPairs(Target target, Addressing addressing, int64_t columns);

}  // namespace dnnl_ops::brgemm
