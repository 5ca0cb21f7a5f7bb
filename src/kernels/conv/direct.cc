#include "kernels/conv/direct.h"

#include <cstring>

#include "runtime/parallel.h"
#include "runtime/scratch.h"
#include "runtime/tune.h"

namespace dnnl_ops::conv {

struct Direct::Table {
  int64_t* words;
  const int64_t* low_tiles;
};

Direct::Direct(Correlation correlation, Target target)
    : correlation_(std::move(correlation)),
      pack_(KernelsFor<gemm::PackKernels>(target.isa)),
      panels_(target, gemm::Addressing::kTable, correlation_.out_per_group) {}

int64_t Direct::PanelOffset(int64_t group, int64_t panel) const {
  return (group * panels_.padded_columns() + panels_.Begin(panel)) * correlation_.in_per_group *
         correlation_.Taps();
}

int64_t Direct::PackedFloats() const { return PanelOffset(correlation_.groups, 0); }

void Direct::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  ParallelFor(c.groups * panels_.count(), PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t group = unit / panels_.count();
      const int64_t panel = unit % panels_.count();
      const int64_t width = panels_[panel].width();
      pack_.pack_filters(c.Filters(weights, group, {0, c.in_per_group}, panels_.Columns(panel)),
                         packed + PanelOffset(group, panel), c.Taps() * width, width);
    }
  });
}

void Direct::FillTable(const Phase& phase, Range pixels, const gemm::PanelKernel& kernel,
                       int64_t zeros_offset, Table* table) const {
  const Correlation& c = correlation_;
  const auto& [depth, height, width] = phase.axes;
  const int64_t channels = c.InChannels();
  const gemm::RowTiles tiles(pixels.size(), kernel.most_rows());
  GridCursor cursor(phase.Counts(), pixels.begin);
  int64_t* next = table->words;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    if (tile == tiles.taller) table->low_tiles = next;
    const int64_t rows = tiles[tile].size();
    int64_t corners[3][gemm::kMostRows];
    int64_t origins[gemm::kMostRows];
    bool interior = true;
    for (int64_t row = 0; row < rows; ++row, cursor.Advance()) {
      for (int axis = 0; axis < 3; ++axis) {
        const Sweep& sweep = phase.axes[axis];
        corners[axis][row] = sweep.Input(cursor.at[axis]);
        interior &= corners[axis][row] >= 0 &&
                    sweep.Input(cursor.at[axis], sweep.taps - 1) < c.in_size[axis];
      }
      origins[row] = channels * FlatIndex(c.in_size, cursor.image, corners[0][row], corners[1][row],
                                          corners[2][row]);
      *next++ = c.OutChannels() * c.OutputPixel(phase, cursor);
    }
    // Bit i is set if row i reads inside the input on this axis.
    const auto rows_inside = [&](int axis, int64_t tap) {
      if (interior) return ~0U;
      unsigned mask = 0;
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t position = corners[axis][row] + tap * phase.axes[axis].dilation;
        mask |= (Inside(position, c.in_size[axis]) ? 1U : 0U) << row;
      }
      return mask;
    };
    int64_t& taps = *next++ = 0;
    for (int64_t d = 0; d < depth.taps; ++d) {
      const unsigned in_plane = rows_inside(0, d);
      for (int64_t h = 0; h < height.taps && in_plane != 0; ++h) {
        const unsigned in_row = in_plane & rows_inside(1, h);
        for (int64_t w = 0; w < width.taps && in_row != 0; ++w) {
          const unsigned inside = in_row & rows_inside(2, w);
          if (inside == 0) continue;
          const int64_t shift = channels * FlatIndex(c.in_size, 0, d * depth.dilation,
                                                     h * height.dilation, w * width.dilation);
          ++taps;
          *next++ = c.FilterTap(phase, d, h, w) * kernel.width();
          for (int64_t row = 0; row < rows; ++row) {
            *next++ = (inside >> row & 1) != 0 ? origins[row] + shift : zeros_offset;
          }
        }
      }
    }
  }
}

// A unit is one panel of one group.
void Direct::RunBlock(const CorrelationArgs& args, int64_t block, int64_t blocks,
                      Range units) const {
  const Correlation& c = correlation_;
  const int64_t count = panels_.count();
  Scratch scratch;
  float* zeros = scratch.Take<float>(c.InChannels());
  std::memset(zeros, 0, c.InChannels() * sizeof(float));
  const int64_t zeros_offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(zeros) -
                                                    reinterpret_cast<uintptr_t>(args.in)) /
                               int64_t{sizeof(float)};

  for (const Phase& phase : c.phases) {
    const Range pixels = EvenPart(c.batch * phase.Pixels(), blocks, block);
    if (pixels.size() == 0) continue;
    // The last panel needs a table of its own if its width differs.
    Scratch phase_scratch;
    Table tables[2] = {};
    const auto table_for = [&](const gemm::PanelKernel& kernel) -> const Table& {
      Table& table = tables[kernel.width() == panels_.usual_width() ? 0 : 1];
      if (table.words == nullptr) {
        table.words = phase_scratch.Take<int64_t>(2 * pixels.size() * (phase.Taps() + 1));
        FillTable(phase, pixels, kernel, zeros_offset, &table);
      }
      return table;
    };
    const int64_t most_depth = Max(64, TUNE("DK", 1024) / Max(2, phase.Taps()));
    const int64_t chunk = RoundUp(CeilDiv(c.in_per_group, CeilDiv(c.in_per_group, most_depth)), 16);

    for (int64_t group = units.begin / count; group * count < units.end; ++group) {
      const Range panels{Max(0, units.begin - group * count),
                         Min(count, units.end - group * count)};
      for (int64_t in = 0; in < c.in_per_group; in += chunk) {
        const auto weights = [&](int64_t panel, int64_t first_in) {
          return args.packed + PanelOffset(group, panel) +
                 first_in * c.Taps() * panels_[panel].width();
        };
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
          const gemm::PanelKernel& kernel = panels_[panel];
          const Table& table = table_for(kernel);
          const int64_t out = group * c.out_per_group + panels_.Begin(panel);
          gemm::TileArgs tile{args.in + group * c.in_per_group + in,
                              0,
                              weights(panel, in),
                              c.Taps() * kernel.width(),
                              args.out + out,
                              0,
                              Min(chunk, c.in_per_group - in)};
          tile.bias = in == 0 && args.bias != nullptr ? args.bias + out : nullptr;
          tile.accumulate = in == 0 ? 0 : 1;
          tile.table = table.words;
          tile.prefetch = panel + 1 < panels.end
                              ? weights(panel + 1, in)
                              : weights(panels.begin, in + chunk < c.in_per_group ? in + chunk : 0);
          if (TUNE("NOPF", 0)) tile.prefetch = nullptr;
          kernel.RunRows(tile, gemm::RowTiles(pixels.size(), kernel.most_rows()),
                         tile.depth * tile.b_stride / Max(1, phase.Taps()), table.low_tiles);
        }
      }
    }
  }
}

void Direct::Run(const CorrelationArgs& args) const {
  const Correlation& c = correlation_;
  const Phase& largest = c.phases.front();
  const int64_t pixels = c.batch * largest.Pixels();
  const int64_t units = c.groups * panels_.count();
  // A block's inputs stay in L2 while the panels pass. The blocks depend on the shape alone, since
  // a tile's rows decide which taps it skips.
  const int64_t bytes_per_pixel = c.InChannels() * int64_t{sizeof(float)} *
                                  largest.axes[2].in_stride *
                                  Min(largest.axes[1].in_stride, Max(1, largest.axes[1].taps));
  const int64_t most_pixels =
      Clamp(HostCpu().l2_bytes * TUNE("DM", 40) / 100 / bytes_per_pixel, TUNE("DL", 56), 192);
  const int64_t blocks = CeilDiv(pixels, most_pixels);
  ParallelFor(blocks * units, (pixels + 4) * PackedFloats() / 16, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin / units; block * units < end; ++block) {
      RunBlock(args, block, blocks,
               {Max(0, begin - block * units), Min(units, end - block * units)});
    }
  });
}

}  // namespace dnnl_ops::conv
