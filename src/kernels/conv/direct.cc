#include "kernels/conv/direct.h"

#include <optional>

#include "kernels/matmul/sinks.h"
#include "runtime/partition.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv {

namespace {

// Channels times taps in one pass over the output.
constexpr int64_t kMostChunkDepth = 1152;
// Each block reads all the weights, and has a table that should stay in L1.
constexpr int64_t kLeastBlockPixels = 56;
constexpr int64_t kMostBlockPixels = 192;
constexpr int64_t kMostTableWords = 1920;

// A fixed count needs no loop. What a lower tile has no use for is overwritten by the next entry.
[[gnu::always_inline]] inline void WriteShifted(const int64_t* __restrict offsets, int64_t shift,
                                                int64_t* __restrict to) {
#pragma GCC unroll 8
  for (int i = 0; i < brgemm::kMostRows; ++i) to[i] = offsets[i] + shift;
}

// Goes through the pixels of some runs. Each knows where its first tap reads, and where it goes.
class Places {
 public:
  Places(const Correlation& c, const Phase& phase, PixelRuns runs)
      : c_(c),
        phase_(phase),
        next_run_(runs.begin()),
        in_step_(phase.axes[2].in_stride * c.InChannels()),
        out_step_(phase.axes[2].out_step * c.OutChannels()) {
    for (int i = 0; i < brgemm::kMostRows; ++i) {
      in_steps_[i] = i * in_step_;
      out_steps_[i] = i * out_step_;
    }
  }

  // Writes the next pixels' offsets, and returns whether none meets any padding. If one does, it
  // also writes the first input of each.
  bool Take(int64_t count, int64_t* in, int64_t* out, Triple* corners) {
    if (left_ == 0) StartRun();
    const int64_t stride = phase_.axes[2].in_stride;
    if (count <= left_ && corner_[2] >= 0 && corner_[2] + (count - 1) * stride < clear_end_) {
      WriteShifted(in_steps_, in_, in);
      WriteShifted(out_steps_, out_, out);
      Advance(count);
      return true;
    }
    bool clear = true;
    for (int64_t i = 0; i < count; ++i, Advance(1)) {
      if (left_ == 0) StartRun();
      in[i] = in_;
      out[i] = out_;
      corners[i] = corner_;
      clear &= Inside(corner_[2], clear_end_);
    }
    return clear;
  }

 private:
  // Windows that start below this lie inside the input.
  int64_t Room(int axis) const {
    return Max(0, c_.in_size[axis] - (phase_.axes[axis].taps - 1) * phase_.axes[axis].dilation);
  }

  void StartRun() {
    while (next_run_->count == 0) ++next_run_;
    const PixelRun& run = *next_run_++;
    for (int axis = 0; axis < 3; ++axis) corner_[axis] = phase_.axes[axis].Input(run.at[axis]);
    in_ = c_.InChannels() * FlatIndex(c_.in_size, run.image, corner_[0], corner_[1], corner_[2]);
    out_ = c_.OutChannels() * c_.OutputPixel(phase_, run.image, run.at);
    left_ = run.count;
    clear_end_ = Inside(corner_[0], Room(0)) && Inside(corner_[1], Room(1)) ? Room(2) : 0;
  }

  void Advance(int64_t pixels) {
    left_ -= pixels;
    corner_[2] += pixels * phase_.axes[2].in_stride;
    in_ += pixels * in_step_;
    out_ += pixels * out_step_;
  }

  const Correlation& c_;
  const Phase& phase_;
  const PixelRun* next_run_;
  const int64_t in_step_;
  const int64_t out_step_;
  int64_t in_steps_[brgemm::kMostRows];
  int64_t out_steps_[brgemm::kMostRows];
  Triple corner_{};
  int64_t in_ = 0;
  int64_t out_ = 0;
  int64_t left_ = 0;
  int64_t clear_end_ = 0;
};

// Equal chunks of the input channels, on whole cache lines.
int64_t ChooseChunkDepth(const Correlation& c) {
  int64_t taps = 2;
  for (const Phase& phase : c.phases) taps = Max(taps, phase.Taps());
  const int64_t most = Max(64, kMostChunkDepth / taps);
  return Min(c.in_per_group, RoundUp(EvenChunk(c.in_per_group, most), 16));
}

PixelRuns RunsOf(const Phase& phase, Range pixels, Scratch& scratch) {
  if (pixels.size() == 0) return {};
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
  brgemm::RowTiles tiles;
  int64_t* words;
  const int64_t* low_tiles = nullptr;
};

Direct::Direct(Correlation correlation, bool paired, Target target)
    : correlation_(paired ? InPairs(std::move(correlation)) : std::move(correlation)),
      paired_(paired),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      chunk_depth_(ChooseChunkDepth(correlation_)),
      format_(target, paired ? brgemm::kPairs : brgemm::kFloats, brgemm::Addressing::kTable,
              {correlation_.groups,
               (paired ? 2 : 1) * CeilDiv(correlation_.in_per_group, chunk_depth_) *
                   correlation_.Taps() * RowsPerTap(),
               correlation_.out_per_group, correlation_.Taps() * RowsPerTap()}) {}

void Direct::Pack(const float* weights, float* packed) const {
  const Correlation& c = correlation_;
  Scratch scratch;
  if (paired_) weights = PairWeights(c, weights, scratch);
  const auto write = [&](int64_t group, int64_t chunk, Range panels, float* to) {
    const Range ins{chunk * chunk_depth_, Min(c.in_per_group, (chunk + 1) * chunk_depth_)};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t width = format_.panels()[panel].width();
      pack_.pack_filters(c.Filters(weights, group, ins, format_.panels().Columns(panel)), to, width,
                         RowsPerTap() * width);
      to += format_.chunk_depth() * width;
    }
  };
  format_.Pack(write, 1, packed);
}

Direct::Table Direct::MakeTable(const Phase& phase, PixelRuns runs, int64_t tile_rows,
                                int64_t panel_width, int64_t zeros_offset, Scratch& room) const {
  const Correlation& c = correlation_;
  const auto& [depth, height, width] = phase.axes;
  const int64_t channels = c.InChannels();
  const int64_t taps = phase.Taps();
  const int64_t pixels = runs.Pixels();
  Table table{{pixels, tile_rows}, room.Take<int64_t>(2 * pixels * (taps + 1) + brgemm::kMostRows)};
  Scratch scratch;
  // For each tap, its offset in the weights and in the input.
  auto* shifts = scratch.Take<std::array<int64_t, 2>>(taps);
  for (int64_t d = 0, tap = 0; d < depth.taps; ++d) {
    for (int64_t h = 0; h < height.taps; ++h) {
      for (int64_t w = 0; w < width.taps; ++w) {
        shifts[tap++] = {c.FilterTap(phase, d, h, w) * RowsPerTap() * panel_width,
                         channels * FlatIndex(c.in_size, 0, d * depth.dilation, h * height.dilation,
                                              w * width.dilation)};
      }
    }
  }

  Places places(c, phase, runs);
  int64_t inputs[brgemm::kMostRows] = {};
  Triple corners[brgemm::kMostRows];
  const brgemm::RowTiles tiles = table.tiles;
  int64_t* next = table.words;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    if (tile == tiles.taller) table.low_tiles = next;
    const int64_t rows = tiles[tile].size();
    const bool clear = places.Take(rows, inputs, next, corners);
    next += rows;
    int64_t& used_taps = *next++ = 0;
    const auto add_tap = [&](int64_t tap, unsigned outside) {
      const auto [weights, shift] = shifts[tap];
      ++used_taps;
      *next++ = weights;
      WriteShifted(inputs, shift, next);
      for (; outside != 0; outside &= outside - 1) next[__builtin_ctz(outside)] = zeros_offset;
      next += rows;
    };
    // Bit i is set if row i reads inside the input on this axis.
    const auto rows_inside = [&](int axis, int64_t tap) {
      unsigned mask = 0;
      for (int64_t row = rows - 1; row >= 0; --row) {
        const int64_t position = corners[row][axis] + tap * phase.axes[axis].dilation;
        mask = 2 * mask + (Inside(position, c.in_size[axis]) ? 1 : 0);
      }
      return mask;
    };
    for (int64_t tap = 0; tap < taps && clear; ++tap) add_tap(tap, 0);
    for (int64_t d = 0; d < depth.taps && !clear; ++d) {
      const unsigned in_plane = rows_inside(0, d);
      for (int64_t h = 0; h < height.taps && in_plane != 0; ++h) {
        const unsigned in_row = in_plane & rows_inside(1, h);
        for (int64_t w = 0; w < width.taps && in_row != 0; ++w) {
          const unsigned inside = in_row & rows_inside(2, w);
          if (inside == 0) continue;
          add_tap((d * height.taps + h) * width.taps + w, ~inside & ((1U << rows) - 1));
        }
      }
    }
  }
  return table;
}

// The source of A and the format of B, which the table ties together.
struct Direct::Windows {
  brgemm::Block Load(const brgemm::Step& step) const {
    const int64_t channels = plan.correlation_.in_per_group;
    const int64_t in = step.chunk * plan.chunk_depth_;
    return {{0, 0}, args.in + step.batch * channels + in, 0, Min(plan.chunk_depth_, channels - in)};
  }

  void Multiply(const brgemm::Step& step, const brgemm::Block& block) {
    const Correlation& c = plan.correlation_;
    const brgemm::PanelKernel& kernel = plan.format_.panels()[step.panels.begin];
    const brgemm::Block located =
        brgemm::KeptB{plan.format_, args.packed, true}.Locate(step, block);
    const int64_t ahead = plan.format_.chunk_depth() * kernel.width() / Max(1, phase.Taps());
    int64_t done = 0;
    for (int piece = 0; piece < 2; ++piece) {
      if (pixels[piece] == 0) continue;
      const Table& table = TableFor(piece, kernel);
      brgemm::TileArgs tile = located.args;
      tile.b_stride = kernel.width();
      tile.table = table.words;
      tile.prefetch = located.next_b + done * phase.Taps();
      if (step.first_panels && far_input)
        tile.a_ahead = kernel.most_rows() * phase.axes[2].in_stride * c.InChannels();
      const int64_t share = ahead * pixels[piece] / (pixels[0] + pixels[1]);
      kernel.RunRows(tile, table.tiles, share, table.low_tiles);
      done += share;
    }
  }

  // The last panel needs tables of its own if its width differs.
  const Table& TableFor(int piece, const brgemm::PanelKernel& kernel) {
    std::optional<Table>& table =
        tables[piece][kernel.width() == plan.format_.panels().usual_width() ? 0 : 1];
    int64_t tile_rows = kernel.most_rows();
    while (piece == 0 && brgemm::kBandRows % tile_rows != 0) --tile_rows;
    if (!table)
      table = plan.MakeTable(phase, runs[piece], tile_rows, kernel.width(), zeros_offset, scratch);
    return *table;
  }

  const Direct& plan;
  const CorrelationArgs& args;
  const Phase& phase;
  Scratch& scratch;
  // Whole bands, and the other pixels.
  PixelRuns runs[2];
  int64_t pixels[2] = {runs[0].Pixels(), runs[1].Pixels()};
  int64_t zeros_offset = OffsetOfZeros(args.in, plan.correlation_.InChannels(), scratch);
  bool far_input = plan.format_.target().tuning->ComesFromMemory(plan.correlation_.InputFloats());
  std::optional<Table> tables[2][2] = {};
};

void Direct::RunPixels(const CorrelationArgs& args, const Phase& phase, PixelRuns runs, Range units,
                       PixelRuns whole_bands, const brgemm::Destination* rounded) const {
  const Correlation& c = correlation_;
  const int64_t count = format_.panels().count();
  Scratch scratch;
  Windows windows{*this, args, phase, scratch, {whole_bands, runs}};
  const brgemm::Destination out{args.out, 0, kFloat32};
  Drive({{0, 1}, units, {0, format_.chunks()}}, {count, 1, 1}, windows, windows,
        brgemm::DirectSink{format_.panels(), out.WithoutFunction(args.epilogue), args.bias,
                           c.out_per_group});
  const Activation* function = args.epilogue.function();
  if (function == nullptr && rounded == nullptr) return;
  const auto channel = [&](int64_t unit) {
    return unit / count * c.out_per_group + format_.panels().Begin(unit % count);
  };
  const Range channels{channel(units.begin), channel(units.end)};
  const int64_t stride = phase.axes[2].out_step * c.OutChannels();
  for (const PixelRuns& piece : windows.runs) {
    for (const PixelRun& run : piece) {
      const int64_t at = c.OutChannels() * c.OutputPixel(phase, run.image, run.at) + channels.begin;
      if (function != nullptr) function->Apply(args.out + at, run.count, channels.size(), stride);
      if (rounded == nullptr) continue;
      brgemm::Destination to = rounded->From(0, at);
      to.row_stride = stride;
      format_.widen().deliver(args.out + at, stride, run.count, channels.size(), to);
    }
  }
}

// A block's inputs stay in L2 while the panels pass.
int64_t Direct::MostBlockPixels() const {
  const auto& [depth, height, width] = correlation_.phases.front().axes;
  const int64_t bytes_per_pixel = correlation_.InChannels() * int64_t{sizeof(float)} *
                                  width.in_stride * Min(height.in_stride, Max(1, height.taps));
  return Clamp(format_.target().tuning->l2_bytes * 2 / 5 / bytes_per_pixel, kLeastBlockPixels,
               Max(kMostBlockPixels, kMostTableWords / (correlation_.Taps() + 1)));
}

// A tile's rows decide which taps it skips, so tiles must follow from the shape alone. Threads
// therefore share bands of whole tiles, of which the last also takes the pixels that are left over.
void Direct::Run(const CorrelationArgs& args, const brgemm::Destination* rounded) const {
  using brgemm::kBandRows;
  const Correlation& c = correlation_;
  const auto bands_of = [&](const Phase& phase) {
    return Max(1, (c.batch * phase.Pixels() + kBandRows / 2) / kBandRows);
  };
  const int64_t bands = bands_of(c.phases.front());
  const auto run_block = [&](Range block, Range units) {
    for (const Phase& phase : c.phases) {
      const int64_t count = bands_of(phase);
      const Range own = count == bands ? block
                                       : Range{ShareOf(count, block.begin, bands),
                                               ShareOf(count, block.end, bands)};
      if (own.size() == 0) continue;
      const int64_t end = own.end == count ? c.batch * phase.Pixels() : own.end * kBandRows;
      const int64_t cut = end == own.end * kBandRows ? end : (own.end - 1) * kBandRows;
      Scratch scratch;
      RunPixels(args, phase, RunsOf(phase, {cut, end}, scratch), units,
                RunsOf(phase, {own.begin * kBandRows, cut}, scratch), rounded);
    }
  };
  const int64_t pixels = c.batch * c.phases.front().Pixels();
  Work work{1, bands, c.groups * format_.panels().count(),
            (pixels + 4) * (PackedFloats() + 128) / 16};
  work.shared_row_cost = 0.02;
  work.row_cost = 16 / static_cast<double>(format_.panels().usual_width());
  work.column_cost = 4.0 / kBandRows;
  ParallelGrid(work, [&](int64_t /*batch*/, Range own, Range units) {
    ForEachPiece(own, EvenChunk(own.size(), CeilDiv(MostBlockPixels(), kBandRows)),
                 [&](Range block) { run_block(block, units); });
  });
}

}  // namespace dnnl_ops::conv
