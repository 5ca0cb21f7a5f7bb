#include "kernels/conv/winograd/weight_gradient.h"

#include <algorithm>
#include <atomic>

#include "kernels/conv/filter_sums.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"
#include "runtime/tune.h"

namespace dnnl_ops::conv::winograd {

using gemm::SpreadStride;

struct WeightGradient::Chunk {
  int64_t tiles;
  bool first;
  // [piece][block][point][tile][channel]
  float* source;
  int64_t source_stride;
  int64_t source_point_stride;
  Tiles outputs;
};

WeightGradient::WeightGradient(Correlation forward, const Tiling& tiling, Target target)
    : correlation_(std::move(forward)),
      tiling_(tiling),
      transforms_(KernelsFor<TransformKernels>(target.isa)),
      pack_(KernelsFor<gemm::PackKernels>(target.isa)),
      panels_(target, gemm::Addressing::kColumnMajor, correlation_.out_per_group),
      strip_panels_(Max(1, TUNE("GF", 64) / panels_.usual_width())),
      strips_(CeilDiv(panels_.count(), strip_panels_)),
      block_channels_(RoundUp(
          CeilDiv(correlation_.in_per_group, CeilDiv(correlation_.in_per_group, TUNE("GC", 64))),
          16)),
      blocks_per_piece_(CeilDiv(correlation_.in_per_group, block_channels_)),
      most_tiles_(TUNE("GT", 128)) {
  constexpr int64_t kMostParts = 16;
  constexpr int64_t kMostPartialFloats = int64_t{1} << 20;
  const int64_t tiles = correlation_.batch * tiling_.tiles_per_image();
  while (2 * parts_ * correlation_.groups <= kMostParts &&
         2 * parts_ * most_tiles_ * 2 / 3 <= tiles &&
         2 * parts_ * SumsOffset(correlation_.groups, 0) <= kMostPartialFloats) {
    parts_ *= 2;
  }
}

Range WeightGradient::StripPanels(int64_t strip) const {
  return {strip * strip_panels_, Min(panels_.count(), (strip + 1) * strip_panels_)};
}

// Each strip has FilterSums of its own.
int64_t WeightGradient::SumsOffset(int64_t group, int64_t strip) const {
  return (group * panels_.padded_columns() + panels_.Begin(strip * strip_panels_)) *
         (correlation_.Taps() * correlation_.in_per_group + 1);
}

void WeightGradient::TransformSource(const float* src, Range tiles, const Chunk& chunk) const {
  const int64_t channels = correlation_.in_per_group;
  Scratch scratch;
  Spot* spots = scratch.Take<Spot>(tiles.size());
  float* to = chunk.source;
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    const Tiles inputs = tiling_.Inputs(correlation_, piece, tiles, spots);
    for (int64_t first = 0; first < channels; first += block_channels_) {
      transforms_.run({Transform::kInput, tiling_.row_form(), tiling_.column_form(), tiles.size(),
                       Min(block_channels_, channels - first), src + first, inputs, to,
                       tiling_.Points(chunk.source_point_stride, chunk.source_stride)});
      to += tiling_.points() * chunk.source_point_stride;
    }
  }
}

// `dst_grad` starts at the group's first channel.
bool WeightGradient::AddStrip(const float* dst_grad, const Chunk& chunk, int64_t strip,
                              float* sums) const {
  const Correlation& c = correlation_;
  const Range panels = StripPanels(strip);
  const int64_t width = panels_.Width(panels);
  const int64_t first_column = panels_.Begin(panels.begin);
  const int64_t columns = panels_.Columns(panels.end - 1).end - first_column;
  const int64_t points = tiling_.points();
  const int64_t gradient_stride = SpreadStride(width);
  const int64_t gradient_point_stride = SpreadStride(chunk.tiles * gradient_stride);
  const int64_t product_point_stride = SpreadStride(block_channels_ * width);
  Scratch scratch;
  float* gradients = scratch.Take<float>(points * gradient_point_stride);
  float* products = scratch.Take<float>(points * product_point_stride);
  if (columns != width) {
    // Products read the gradients' rows in whole vectors, and are transformed with their padding.
    std::fill_n(gradients, points * gradient_point_stride, 0.0f);
    std::fill_n(products, points * product_point_stride, 0.0f);
  }
  transforms_.run({Transform::kOutputGradient, tiling_.row_form(), tiling_.column_form(),
                   chunk.tiles, columns, dst_grad + first_column, chunk.outputs, gradients,
                   tiling_.Points(gradient_point_stride, gradient_stride)});
  pack_.add_parts(gradients + tiling_.SumPoint() * gradient_point_stride, gradient_stride,
                  chunk.tiles, width, nullptr, !chunk.first,
                  sums + c.Taps() * c.in_per_group * width);

  const float* source = chunk.source;
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    Spot spot{};
    const Tiles taps = tiling_.Taps(c, piece, c.in_per_group * width, &spot);
    for (int64_t first = 0; first < c.in_per_group; first += block_channels_) {
      const int64_t channels = Min(block_channels_, c.in_per_group - first);
      for (int64_t point = 0; point < points; ++point, source += chunk.source_point_stride) {
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
          const gemm::PanelKernel& kernel = panels_[panel];
          const int64_t column = panels_.Begin(panel) - first_column;
          gemm::TileArgs tile{source,
                              chunk.source_stride,
                              gradients + point * gradient_point_stride + column,
                              gradient_stride,
                              products + point * product_point_stride + column,
                              width,
                              chunk.tiles};
          // The panels share out the fetching of the next point's operands.
          const int64_t index = panel - panels.begin;
          const int64_t for_source = CeilDiv(panels.size(), 2);
          const Range ahead =
              index < for_source
                  ? EvenPart(chunk.source_point_stride, for_source, index)
                  : EvenPart(gradient_point_stride, panels.size() - for_source, index - for_source);
          tile.prefetch =
              ahead.begin + (index < for_source
                                 ? source + chunk.source_point_stride
                                 : gradients + (point + 1) % points * gradient_point_stride);
          if (TUNE("NOPF", 0)) tile.prefetch = nullptr;
          kernel.RunRows(tile, gemm::RowTiles(channels, kernel.most_rows()), ahead.size());
        }
      }
      const bool finite =
          transforms_.run({Transform::kFilterGradient, tiling_.row_form(), tiling_.column_form(), 1,
                           channels * width, products, tiling_.Points(product_point_stride, 0),
                           sums + first * width, taps, nullptr, !chunk.first});
      if (!finite) return false;
    }
  }
  return true;
}

void WeightGradient::StoreStrip(const WeightGradientArgs& args, int64_t group, int64_t strip,
                                const float* sums) const {
  const Range panels = StripPanels(strip);
  const int64_t first = group * correlation_.out_per_group;
  StoreFilterSums(
      pack_, {sums, panels_.Width(panels), correlation_.Taps(), correlation_.in_per_group},
      {first + panels_.Begin(panels.begin), first + panels_.Columns(panels.end - 1).end}, args);
}

// Without `sums` there is one part, and each strip is stored as soon as it is complete.
bool WeightGradient::RunGroup(const WeightGradientArgs& args, Range tiles, int64_t group,
                              Range strips, float* sums) const {
  const Correlation& c = correlation_;
  const int64_t chunks = CeilDiv(tiles.size(), most_tiles_);
  const int64_t most_tiles = CeilDiv(tiles.size(), chunks);
  Scratch scratch;
  Chunk chunk{};
  chunk.source_stride = SpreadStride(block_channels_);
  chunk.source_point_stride = SpreadStride(most_tiles * chunk.source_stride);
  chunk.source = scratch.Take<float>(tiling_.pieces() * blocks_per_piece_ * tiling_.points() *
                                     chunk.source_point_stride);
  Spot* spots = scratch.Take<Spot>(most_tiles);
  const bool stores = sums == nullptr;
  const bool reuses = stores && chunks == 1;
  if (stores) {
    sums = scratch.Take<float>(reuses ? SumsOffset(0, 2)
                                      : SumsOffset(0, strips.end) - SumsOffset(0, strips.begin));
  }

  for (int64_t index = 0; index < chunks; ++index) {
    const Range part = EvenPart(tiles.size(), chunks, index);
    const Range own{tiles.begin + part.begin, tiles.begin + part.end};
    chunk.tiles = own.size();
    chunk.first = index == 0;
    chunk.outputs = tiling_.Outputs(c, own, spots);
    TransformSource(args.src + group * c.in_per_group, own, chunk);
    for (int64_t strip = strips.begin; strip < strips.end; ++strip) {
      float* strip_sums = reuses ? sums : sums + SumsOffset(0, strip) - SumsOffset(0, strips.begin);
      if (!AddStrip(args.dst_grad + group * c.out_per_group, chunk, strip, strip_sums))
        return false;
      if (stores && index + 1 == chunks) StoreStrip(args, group, strip, strip_sums);
    }
  }
  return true;
}

bool WeightGradient::Run(const WeightGradientArgs& args) const {
  const int64_t groups = correlation_.groups;
  const int64_t tiles = correlation_.batch * tiling_.tiles_per_image();
  const int64_t part_floats = SumsOffset(groups, 0);
  Scratch scratch;
  float* sums = parts_ > 1 ? scratch.Take<float>(parts_ * part_floats) : nullptr;
  std::atomic<bool> finite{true};
  ParallelFor(
      parts_ * groups * strips_, (tiles + 4) * part_floats / 4, [&](int64_t begin, int64_t end) {
        for (int64_t unit = begin / strips_; unit * strips_ < end && finite; ++unit) {
          const int64_t part = unit / groups;
          const int64_t group = unit % groups;
          const Range strips{Max(0, begin - unit * strips_), Min(strips_, end - unit * strips_)};
          float* own = sums == nullptr
                           ? nullptr
                           : sums + part * part_floats + SumsOffset(group, strips.begin);
          if (!RunGroup(args, EvenPart(tiles, parts_, part), group, strips, own)) finite = false;
        }
      });
  if (!finite || parts_ == 1) return finite;

  ParallelFor(groups * strips_, parts_ * part_floats / 4, [&](int64_t begin, int64_t end) {
    for (int64_t unit = begin; unit < end; ++unit) {
      const int64_t group = unit / strips_;
      const int64_t strip = unit % strips_;
      float* total = sums + SumsOffset(group, strip);
      pack_.add_parts(total, part_floats, parts_,
                      SumsOffset(group, strip + 1) - SumsOffset(group, strip), nullptr, false,
                      total);
      StoreStrip(args, group, strip, total);
    }
  });
  return true;
}

}  // namespace dnnl_ops::conv::winograd
