#include "kernels/conv/winograd/weight_gradient.h"

#include <algorithm>
#include <numeric>

#include "kernels/conv/filter_sums.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv::winograd {

using brgemm::SpreadStride;

// Source channels and filters in one block of products.
constexpr int64_t kBlockSide = 64;
// Enough that transforming the sums back costs a few percent.
constexpr int64_t kMostChunkTiles = 128;
// The pixels of one direct product, whose gradients stay in L1.
constexpr int64_t kDirectPixels = 128;

// Transformed tiles, as [point][tile][channel].
struct WeightGradient::Operand {
  Operand(int64_t tiles, int64_t channels)
      : stride(SpreadStride(channels)), point_stride(SpreadStride(tiles * stride)) {}

  float* data = nullptr;
  int64_t stride;
  int64_t point_stride;
};

struct WeightGradient::Chunk {
  // One after another for each piece and block of channels.
  Operand source;
  int64_t groups;
  TilePlaces tiles{};
  bool first = true;
};

WeightGradient::WeightGradient(Correlation forward, const Tiling& tiling, Target target)
    : correlation_(std::move(forward)),
      tiling_(tiling),
      screen_(tiling, target.isa),
      transforms_(KernelsFor<TransformKernels>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      panels_(target, brgemm::Addressing::kColumnMajor, correlation_.out_per_group),
      direct_panels_(target, brgemm::Addressing::kGathered, correlation_.out_per_group),
      groups_at_once_(tiling.GroupsAtOnce(correlation_, VectorLanes(target.isa))),
      strip_panels_(kBlockSide / panels_.usual_width()),
      strips_(CeilDiv(panels_.count(), strip_panels_)),
      block_channels_(RoundUp(EvenChunk(correlation_.in_per_group, kBlockSide), 16)),
      blocks_per_piece_(CeilDiv(correlation_.in_per_group, block_channels_)) {
  // Where there are many strips, threads can share those instead.
  const int64_t tiles = correlation_.batch * tiling_.tiles_per_image();
  const int64_t strips = CeilDiv(correlation_.groups, groups_at_once_) * strips_;
  const int64_t whole_chunks = tiles / (strips < 4 ? kMostChunkTiles * 3 / 4 : 4 * kMostChunkTiles);
  const bool halves = strips == 1 && tiles >= kMostChunkTiles / 4;
  parts_ = SumParts(Max(whole_chunks, halves ? 2 : 1), SumsOffset(correlation_.groups, 0));
}

Range WeightGradient::StripPanels(int64_t strip) const {
  return {strip * strip_panels_, Min(panels_.count(), (strip + 1) * strip_panels_)};
}

// Each strip has FilterSums of its own.
int64_t WeightGradient::SumsOffset(int64_t group, int64_t strip) const {
  return (group * panels_.padded_columns() + panels_.Begin(strip * strip_panels_)) *
         (correlation_.Taps() * correlation_.in_per_group + 1);
}

void WeightGradient::TransformSource(const float* src, const Chunk& chunk) const {
  const int64_t channels = correlation_.in_per_group;
  float* to = chunk.source.data;
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    for (int64_t first = 0; first < channels; first += block_channels_) {
      transforms_.run({Transform::kInput, tiling_.row_form(), tiling_.column_form(),
                       chunk.tiles.count, chunk.groups * Min(block_channels_, channels - first),
                       src + first, chunk.tiles.inputs[piece], to,
                       tiling_.Points(chunk.source.point_stride, chunk.source.stride)});
      to += tiling_.points() * chunk.source.point_stride;
    }
  }
}

void WeightGradient::AddProducts(const Chunk& chunk, Range panels, const Operand& gradients,
                                 float* sums) const {
  const Correlation& c = correlation_;
  const int64_t width = panels_.Width(panels);
  const int64_t points = tiling_.points();
  const int64_t product_point_stride = SpreadStride(block_channels_ * width);
  Scratch scratch;
  float* products = scratch.Take<float>(points * product_point_stride);
  // Rows are transformed with their padding, which no kernel writes.
  if (panels_.Columns(panels).end != panels_.Begin(panels.end)) {
    std::fill_n(products, points * product_point_stride, 0.0f);
  }
  const float* source = chunk.source.data;
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    Spot spot{};
    const Tiles taps = tiling_.Taps(c, piece, c.in_per_group * width, &spot);
    for (int64_t first = 0; first < c.in_per_group; first += block_channels_) {
      const int64_t channels = Min(block_channels_, c.in_per_group - first);
      for (int64_t point = 0; point < points; ++point, source += chunk.source.point_stride) {
        for (int64_t index = 0; index < panels.size(); ++index) {
          const brgemm::PanelKernel& kernel = panels_[panels.begin + index];
          const int64_t column = index * panels_.usual_width();
          brgemm::TileArgs tile{source,
                                chunk.source.stride,
                                gradients.data + point * gradients.point_stride + column,
                                gradients.stride,
                                products + point * product_point_stride + column,
                                width,
                                chunk.tiles.count};
          // The panels share out the fetching of the next point's operands.
          const int64_t for_source = CeilDiv(panels.size(), 2);
          const Range ahead = index < for_source
                                  ? EvenPart(chunk.source.point_stride, for_source, index)
                                  : EvenPart(gradients.point_stride, panels.size() - for_source,
                                             index - for_source);
          tile.prefetch =
              ahead.begin + (index < for_source
                                 ? source + chunk.source.point_stride
                                 : gradients.data + (point + 1) % points * gradients.point_stride);
          if (chunk.groups > 1) tile.prefetch = nullptr;
          kernel.RunRows(tile, brgemm::RowTiles(channels, kernel.most_rows()), ahead.size());
        }
      }
      transforms_.run({Transform::kFilterGradient, tiling_.row_form(), tiling_.column_form(), 1,
                       channels * width, products, tiling_.Points(product_point_stride, 0),
                       sums + first * width, taps, nullptr, !chunk.first});
    }
  }
}

// `dst_grad` starts at the first group's first channel.
void WeightGradient::AddStrip(const float* dst_grad, const Chunk& chunk, int64_t strip,
                              float* sums) const {
  const Correlation& c = correlation_;
  const Range panels = StripPanels(strip);
  const int64_t width = panels_.Width(panels);
  const int64_t first_column = panels_.Begin(panels.begin);
  const int64_t columns = panels_.Columns(panels).size();
  Scratch scratch;
  Operand gradients(chunk.tiles.count, chunk.groups * width);
  gradients.data = scratch.Take<float>(tiling_.points() * gradients.point_stride);
  // Kernels read whole vectors, and stale subnormal numbers there would slow them down.
  if (columns != width) {
    std::fill_n(gradients.data, tiling_.points() * gradients.point_stride, 0.0f);
  }
  transforms_.run({Transform::kOutputGradient, tiling_.row_form(), tiling_.column_form(),
                   chunk.tiles.count, chunk.groups * columns, dst_grad + first_column,
                   chunk.tiles.outputs, gradients.data,
                   tiling_.Points(gradients.point_stride, gradients.stride)});
  Chunk own = chunk;
  for (int64_t group = 0; group < chunk.groups; ++group) {
    pack_.add_parts(gradients.data + tiling_.SumPoint() * gradients.point_stride, gradients.stride,
                    chunk.tiles.count, width, nullptr, !chunk.first,
                    sums + c.Taps() * c.in_per_group * width);
    AddProducts(own, panels, gradients, sums);
    own.source.data += c.in_per_group;
    gradients.data += width;
    sums += SumsOffset(1, 0);
  }
}

// For each tap, a product whose rows are the source's channels and whose depth is the pixels.
void WeightGradient::AddDirectly(const WeightGradientArgs& args, PixelRuns runs, int64_t group,
                                 int64_t strip, float* sums) const {
  const Correlation& c = correlation_;
  const Phase& phase = c.phases.front();
  const Range panels = StripPanels(strip);
  const int64_t width = panels_.Width(panels);
  const int64_t first_column = panels_.Begin(panels.begin);
  const int64_t pixels = runs.Pixels();
  Scratch scratch;
  const int64_t stride = SpreadStride(width);
  float* gradients = scratch.Take<float>(pixels * stride);
  float* row = gradients;
  for (const PixelRun& run : runs) {
    const float* first = args.dst_grad + c.OutChannels() * c.OutputPixel(phase, run.image, run.at) +
                         group * c.out_per_group + first_column;
    pack_.pack({first, c.OutChannels(), 1}, run.count, panels_.Columns(panels).size(), row, stride);
    row += run.count * stride;
  }
  pack_.add_parts(gradients, stride, pixels, width, nullptr, true,
                  sums + c.Taps() * c.in_per_group * width);

  const float* src = args.src + group * c.in_per_group;
  const int64_t zeros_offset = OffsetOfZeros(src, c.in_per_group, scratch);
  auto* channels = scratch.Take<int64_t>(block_channels_);
  std::iota(channels, channels + block_channels_, 0);
  auto* offsets = scratch.Take<int64_t>(pixels);
  const auto& [depth, height, along] = phase.axes;
  for (GridCursor tap(c.filter_size, 0); tap.image == 0; tap.Advance()) {
    int64_t* next = offsets;
    for (const PixelRun& run : runs) {
      const int64_t d = depth.Input(run.at[0], tap.at[0]);
      const int64_t h = height.Input(run.at[1], tap.at[1]);
      const int64_t line = FlatIndex(c.in_size, run.image, d, h, 0);
      const int64_t length = Inside(d, c.in_size[0]) && Inside(h, c.in_size[1]) ? c.in_size[2] : 0;
      for (int64_t i = 0; i < run.count; ++i) {
        const int64_t w = along.Input(run.at[2] + i, tap.at[2]);
        *next++ = Inside(w, length) ? (line + w) * c.InChannels() : zeros_offset;
      }
    }
    for (int64_t first = 0; first < c.in_per_group; first += block_channels_) {
      const int64_t rows = Min(block_channels_, c.in_per_group - first);
      for (int64_t index = 0; index < panels.size(); ++index) {
        const brgemm::PanelKernel& kernel = direct_panels_[panels.begin + index];
        const int64_t column = index * panels_.usual_width();
        brgemm::TileArgs tile{src + first, 0,     gradients + column, stride, sums + column,
                              width,       pixels};
        tile.accumulate = 1;
        tile.table = channels;
        tile.depth_offsets = offsets;
        kernel.RunRows(tile, brgemm::RowTiles(rows, kernel.most_rows()));
      }
      sums += rows * width;
    }
  }
}

void WeightGradient::StoreStrip(const WeightGradientArgs& args, int64_t group, int64_t strip,
                                const float* sums) const {
  const Range panels = StripPanels(strip);
  const int64_t first = group * correlation_.out_per_group;
  StoreFilterSums(pack_,
                  {sums, panels_.Width(panels), correlation_.Taps(), correlation_.in_per_group},
                  {first + panels_.Begin(panels.begin), first + panels_.Columns(panels).end}, args);
}

// Without `sums` there is one part, and each strip is stored as soon as it is complete.
void WeightGradient::RunGroups(const WeightGradientArgs& args, Range tiles, Range groups,
                               Range strips, float* sums) const {
  const Correlation& c = correlation_;
  const int64_t chunks = CeilDiv(tiles.size(), kMostChunkTiles);
  const int64_t most_tiles = CeilDiv(tiles.size(), chunks);
  Scratch scratch;
  Chunk chunk{{most_tiles, groups.size() == 1 ? block_channels_ : groups.size() * c.in_per_group},
              groups.size()};
  chunk.source.data = scratch.Take<float>(tiling_.pieces() * blocks_per_piece_ * tiling_.points() *
                                          chunk.source.point_stride);
  bool* uneven = scratch.Take<bool>(most_tiles);
  auto* left_out = scratch.Take<int64_t>(most_tiles);
  const bool stores = sums == nullptr;
  const bool reuses = stores && chunks == 1 && strips.size() > 2;
  if (stores) {
    sums = scratch.Take<float>(reuses ? SumsOffset(0, 2)
                                      : SumsOffset(groups.size() - 1, strips.end) -
                                            SumsOffset(0, strips.begin));
  }

  for (int64_t index = 0; index < chunks; ++index) {
    const Range part = EvenPart(tiles.size(), chunks, index);
    const Range own{tiles.begin + part.begin, tiles.begin + part.end};
    const float* src = args.src + groups.begin * c.in_per_group;
    const float* dst_grad = args.dst_grad + groups.begin * c.out_per_group;
    Scratch chunk_scratch;
    chunk.first = index == 0;
    chunk.tiles = tiling_.Places(c, own, chunk_scratch);
    screen_.MarkForWeights(chunk.tiles, {src, groups.size() * c.in_per_group},
                           {dst_grad, groups.size() * c.out_per_group}, uneven);
    int64_t direct_tiles = 0;
    for (int64_t tile = own.begin; tile < own.end; ++tile) {
      if (uneven[tile - own.begin]) left_out[direct_tiles++] = tile;
    }
    if (direct_tiles > 0) chunk.tiles = tiling_.Without(chunk.tiles, uneven, chunk_scratch);
    const int64_t products = CeilDiv(direct_tiles * tiling_.outputs(), kDirectPixels);
    TransformSource(src, chunk);
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      float* strip_sums = reuses ? sums : sums + SumsOffset(0, strip) - SumsOffset(0, strips.begin);
      if (chunk.tiles.count > 0) AddStrip(dst_grad, chunk, strip, strip_sums);
      for (int64_t i = 0; i < groups.size() && chunk.tiles.count == 0 && chunk.first; ++i) {
        std::fill_n(strip_sums + SumsOffset(i, 0), SumsOffset(0, strip + 1) - SumsOffset(0, strip),
                    0.0f);
      }
      for (int64_t product = 0; product < products; ++product) {
        const Range some = EvenPart(direct_tiles, products, product);
        Scratch product_scratch;
        const PixelRuns runs =
            tiling_.PixelsOf(left_out + some.begin, some.size(), product_scratch);
        for (int64_t i = 0; i < groups.size(); ++i) {
          AddDirectly(args, runs, groups.begin + i, strip, strip_sums + SumsOffset(i, 0));
        }
      }
      for (int64_t i = 0; i < groups.size() && stores && index + 1 == chunks; ++i) {
        StoreStrip(args, groups.begin + i, strip, strip_sums + SumsOffset(i, 0));
      }
    }
  }
}

bool WeightGradient::Run(const WeightGradientArgs& args) const {
  const Correlation& c = correlation_;
  if (AreCounts(args.src, c.InputFloats()) && AreCounts(args.dst_grad, c.OutputFloats()))
    return false;
  const int64_t groups = correlation_.groups;
  const int64_t tiles = correlation_.batch * tiling_.tiles_per_image();
  const int64_t part_floats = SumsOffset(groups, 0);
  Scratch scratch;
  float* sums = parts_ > 1 ? scratch.Take<float>(parts_ * part_floats) : nullptr;
  const int64_t bundles = CeilDiv(groups, groups_at_once_);
  // Each range of strips transforms the source again.
  BalancedForOuter(parts_ * bundles, strips_, (tiles + 4) * part_floats / 4, strips_,
                   [&](int64_t unit, Range strips) {
                     const int64_t part = unit / bundles;
                     const int64_t group = unit % bundles * groups_at_once_;
                     float* own = sums == nullptr
                                      ? nullptr
                                      : sums + part * part_floats + SumsOffset(group, strips.begin);
                     RunGroups(args, EvenPart(tiles, parts_, part),
                               {group, Min(groups, group + groups_at_once_)}, strips, own);
                   });
  if (parts_ == 1) return true;

  ParallelForEach(groups * strips_, parts_ * part_floats / 4, [&](int64_t unit) {
    const int64_t group = unit / strips_;
    const int64_t strip = unit % strips_;
    float* total = sums + SumsOffset(group, strip);
    pack_.add_parts(total, part_floats, parts_,
                    SumsOffset(group, strip + 1) - SumsOffset(group, strip), nullptr, false, total);
    StoreStrip(args, group, strip, total);
  });
  return true;
}

}  // namespace dnnl_ops::conv::winograd
