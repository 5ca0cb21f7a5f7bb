#include "kernels/conv/direct.h"

#include "kernels/conv/pairs.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {

namespace {

// Channels times taps in one pass over the output.
constexpr int64_t kMostChunkDepth = 1152;
// Each block reads all the weights, and has a table that should stay in L1.
constexpr int64_t kLeastBlockPixels = 56;
constexpr int64_t kMostBlockPixels = 192;

// Where an output pixel's first tap reads, and where the pixel goes.
struct Place {
  Triple corner;
  int64_t in;
  int64_t out;
  bool clear;  // Of padding, with all its taps.
};

// Equal chunks of the input channels, on whole cache lines.
int64_t ChooseChunkDepth(const Correlation& c) {
  int64_t taps = 2;
  for (const Phase& phase : c.phases) taps = Max(taps, phase.Taps());
  const int64_t most = Max(64, kMostChunkDepth / taps);
  return Min(c.in_per_group, RoundUp(EvenChunk(c.in_per_group, most), 16));
}

PixelRuns RunsOf(const Phase& phase, Range pixels, Scratch& scratch) {
  const int64_t width = phase.axes[2].count;
  auto* runs = scratch.Take<PixelRun>(pixels.size() / width + 2);
  int64_t count = 0;
  GridCursor cursor(phase.Counts(), pixels.begin);
  for (int64_t left = pixels.size(); left > 0; ++count) {
    runs[count] = {cursor.image, cursor.at, Min(left, width - cursor.at[2])};
    cursor.Advance(runs[count].count);
    left -= runs[count].count;
  }
  return {runs, count};
}

}  // namespace

struct Direct::Table {
  int64_t* words;
  const int64_t* low_tiles;
};

Direct::Direct(Correlation correlation, bool paired, Target target)
    : correlation_(paired ? InPairs(std::move(correlation)) : std::move(correlation)),
      paired_(paired),
      tuning_(*target.tuning),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      panels_(target, brgemm::Addressing::kTable, correlation_.out_per_group,
              paired ? brgemm::kBfloat16Pairs : int{kFloat32}),
      chunk_depth_(ChooseChunkDepth(correlation_)),
      chunks_(CeilDiv(correlation_.in_per_group, chunk_depth_)) {}

int64_t Direct::ChunkOffset(int64_t group, int64_t panel, int64_t chunk) const {
  return ((group * panels_.padded_columns() + panels_.Begin(panel)) * chunks_ +
          chunk * panels_[panel].width()) *
         correlation_.Taps() * RowsPerTap();
}

int64_t Direct::PackedFloats() const { return ChunkOffset(correlation_.groups, 0, 0); }

void Direct::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  if (paired_) weights = PairWeights(c, weights, scratch);
  ParallelFor(c.groups * panels_.count(), PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t group = unit / panels_.count();
      const int64_t panel = unit % panels_.count();
      const int64_t width = panels_[panel].width();
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        const Range ins{chunk * chunk_depth_, Min(c.in_per_group, (chunk + 1) * chunk_depth_)};
        pack_.pack_filters(c.Filters(weights, group, ins, panels_.Columns(panel)),
                           packed + ChunkOffset(group, panel, chunk), width, RowsPerTap() * width);
      }
    }
  });
}

void Direct::FillTable(const Phase& phase, PixelRuns runs, const brgemm::PanelKernel& kernel,
                       int64_t zeros_offset, Table* table) const {
  const Correlation& c = correlation_;
  const auto& [depth, height, width] = phase.axes;
  const int64_t channels = c.InChannels();
  const int64_t taps = phase.Taps();
  Scratch scratch;
  // For each tap, its offset in the weights and in the input.
  auto* shifts = scratch.Take<std::array<int64_t, 2>>(taps);
  for (int64_t d = 0, tap = 0; d < depth.taps; ++d) {
    for (int64_t h = 0; h < height.taps; ++h) {
      for (int64_t w = 0; w < width.taps; ++w) {
        shifts[tap++] = {c.FilterTap(phase, d, h, w) * RowsPerTap() * kernel.width(),
                         channels * FlatIndex(c.in_size, 0, d * depth.dilation, h * height.dilation,
                                              w * width.dilation)};
      }
    }
  }

  // First each pixel's place, row by row.
  const int64_t pixels = runs.Pixels();
  Place* places = scratch.Take<Place>(pixels);
  const auto clear_of_padding = [&](int axis, int64_t corner) {
    return corner >= 0 &&
           corner + (phase.axes[axis].taps - 1) * phase.axes[axis].dilation < c.in_size[axis];
  };
  int64_t done = 0;
  for (const PixelRun& run : runs) {
    Place place{{depth.Input(run.at[0]), height.Input(run.at[1]), width.Input(run.at[2])},
                0,
                c.OutChannels() * c.OutputPixel(phase, run.image, run.at),
                false};
    place.in = channels *
               FlatIndex(c.in_size, run.image, place.corner[0], place.corner[1], place.corner[2]);
    const bool clear_row =
        clear_of_padding(0, place.corner[0]) && clear_of_padding(1, place.corner[1]);
    const int64_t stride = width.in_stride;
    const int64_t out_step = width.out_step * c.OutChannels();
    const int64_t clear_end =
        clear_row ? Max(0, c.in_size[2] - (width.taps - 1) * width.dilation) : 0;
    for (int64_t i = 0, count = run.count; i < count; ++i) {
      place.clear = Inside(place.corner[2], clear_end);
      places[done++] = place;
      place.corner[2] += stride;
      place.in += stride * channels;
      place.out += out_step;
    }
  }

  const brgemm::RowTiles tiles(pixels, kernel.most_rows());
  int64_t* next = table->words;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    if (tile == tiles.taller) table->low_tiles = next;
    const int64_t rows = tiles[tile].size();
    bool clear = true;
    for (int64_t row = 0; row < rows; ++row) {
      *next++ = places[row].out;
      clear &= places[row].clear;
    }
    int64_t& used_taps = *next++ = 0;
    const auto add_tap = [&](int64_t tap, auto is_inside) {
      const auto [weights, shift] = shifts[tap];
      ++used_taps;
      *next++ = weights;
      for (int64_t row = 0; row < rows; ++row) {
        *next++ = is_inside(row) ? places[row].in + shift : zeros_offset;
      }
    };
    // Bit i is set if row i reads inside the input on this axis.
    const auto rows_inside = [&](int axis, int64_t tap) {
      unsigned mask = 0;
      for (int64_t row = rows - 1; row >= 0; --row) {
        const int64_t position = places[row].corner[axis] + tap * phase.axes[axis].dilation;
        mask = 2 * mask + (Inside(position, c.in_size[axis]) ? 1 : 0);
      }
      return mask;
    };
    for (int64_t tap = 0; tap < taps && clear; ++tap) add_tap(tap, [](int64_t) { return true; });
    for (int64_t d = 0; d < depth.taps && !clear; ++d) {
      const unsigned in_plane = rows_inside(0, d);
      for (int64_t h = 0; h < height.taps && in_plane != 0; ++h) {
        const unsigned in_row = in_plane & rows_inside(1, h);
        for (int64_t w = 0; w < width.taps && in_row != 0; ++w) {
          const unsigned inside = in_row & rows_inside(2, w);
          if (inside == 0) continue;
          add_tap((d * height.taps + h) * width.taps + w,
                  [&](int64_t row) { return (inside >> row & 1) != 0; });
        }
      }
    }
    places += rows;
  }
}

void Direct::RunPixels(const CorrelationArgs& args, const Phase& phase, PixelRuns runs,
                       Range units) const {
  const Correlation& c = correlation_;
  const int64_t count = panels_.count();
  const bool far_input = tuning_.ComesFromMemory(c.InputFloats());
  Scratch scratch;
  const int64_t zeros_offset = OffsetOfZeros(args.in, c.InChannels(), scratch);
  const int64_t pixels = runs.Pixels();
  // The last panel needs a table of its own if its width differs.
  Table tables[2] = {};
  const auto table_for = [&](const brgemm::PanelKernel& kernel) -> const Table& {
    Table& table = tables[kernel.width() == panels_.usual_width() ? 0 : 1];
    if (table.words == nullptr) {
      table.words = scratch.Take<int64_t>(2 * pixels * (phase.Taps() + 1));
      FillTable(phase, runs, kernel, zeros_offset, &table);
    }
    return table;
  };

  ForEachOuter(units.begin, units.end, count, [&](int64_t group, Range panels) {
    const auto weights = [&](int64_t panel, int64_t chunk) {
      return args.packed + ChunkOffset(group, panel, chunk);
    };
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const int64_t in = chunk * chunk_depth_;
      const bool last_chunk = chunk + 1 == chunks_;
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const brgemm::PanelKernel& kernel = panels_[panel];
        const Table& table = table_for(kernel);
        const int64_t out = group * c.out_per_group + panels_.Begin(panel);
        brgemm::TileArgs tile{args.in + group * c.in_per_group + in,
                              0,
                              weights(panel, chunk),
                              kernel.width(),
                              args.out + out,
                              0,
                              Min(chunk_depth_, c.in_per_group - in)};
        tile.bias = in == 0 && args.bias != nullptr ? args.bias + out : nullptr;
        tile.accumulate = in > 0 || args.epilogue.sum != nullptr ? 1 : 0;
        tile.addend_distance = in == 0 ? args.epilogue.SumDistance(args.out) : 0;
        tile.bounds = last_chunk ? args.epilogue.bounds() : nullptr;
        tile.table = table.words;
        tile.prefetch = panel + 1 < panels.end ? weights(panel + 1, chunk)
                        : !last_chunk          ? weights(panels.begin, chunk + 1)
                                               : weights(panels.end < count ? panels.end : 0, 0);
        if (panel == panels.begin && far_input) {
          tile.a_ahead = kernel.most_rows() * phase.axes[2].in_stride * c.InChannels();
        }

        kernel.RunRows(tile, brgemm::RowTiles(pixels, kernel.most_rows()),
                       c.Taps() * RowsPerTap() * kernel.width() / Max(1, phase.Taps()),
                       table.low_tiles);
      }
    }
  });
  if (const Activation* function = args.epilogue.function()) {
    const auto channel = [&](int64_t unit) {
      return unit / count * c.out_per_group + panels_.Begin(unit % count);
    };
    const Range channels{channel(units.begin), channel(units.end)};
    for (const PixelRun& run : runs) {
      function->Apply(
          args.out + c.OutChannels() * c.OutputPixel(phase, run.image, run.at) + channels.begin,
          run.count, channels.size(), phase.axes[2].out_step * c.OutChannels());
    }
  }
}

// A block's inputs stay in L2 while the panels pass.
int64_t Direct::MostBlockPixels() const {
  const auto& [depth, height, width] = correlation_.phases.front().axes;
  const int64_t bytes_per_pixel = correlation_.InChannels() * int64_t{sizeof(float)} *
                                  width.in_stride * Min(height.in_stride, Max(1, height.taps));
  return Clamp(tuning_.l2_bytes * 2 / 5 / bytes_per_pixel, kLeastBlockPixels, kMostBlockPixels);
}

void Direct::Run(const CorrelationArgs& args) const {
  const Correlation& c = correlation_;
  const int64_t pixels = c.batch * c.phases.front().Pixels();
  const int64_t units = c.groups * panels_.count();
  // The blocks depend on the shape alone, since a tile's rows decide which taps it skips. With few
  // panels, threads need an even number of blocks to share.
  const int64_t least_blocks = CeilDiv(pixels, MostBlockPixels());
  const int64_t blocks = units < 4 && pixels >= 16 ? RoundUp(least_blocks, 2) : least_blocks;
  const auto run_block = [&](int64_t block, Range own) {
    for (const Phase& phase : c.phases) {
      const Range part = EvenPart(c.batch * phase.Pixels(), blocks, block);
      Scratch scratch;
      if (part.size() > 0) RunPixels(args, phase, RunsOf(phase, part, scratch), own);
    }
  };
  BalancedFor(blocks * units, (pixels + 4) * (PackedFloats() + 128) / 16, Min(units, 4),
              [&](int64_t begin, int64_t end) { ForEachOuter(begin, end, units, run_block); });
}

}  // namespace dnnl_ops::conv
