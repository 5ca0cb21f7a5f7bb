#include "kernels/conv/winograd/correlate.h"

#include <algorithm>

#include "runtime/partition.h"
#include "runtime/scratch.h"

namespace dnnl_ops::conv::winograd {

using brgemm::SpreadStride;

// Shorter sums stay in L1, and lose fewer digits.
constexpr int64_t kMostChunkDepth = 256;
constexpr int64_t kShallowDepth = 32;
// Enough that a block's inputs, which may outgrow L2, are seldom read again.
constexpr int64_t kColumnsAtOnce = 128;
constexpr int64_t kMostTilesInOneBlock = 128;

struct Correlate::Block {
  Block Part(Range own, int64_t column) const {
    Block part = *this;
    part.tiles = own.size();
    part.inputs += own.begin * input_stride;
    part.products += own.begin * product_stride + column;
    return part;
  }

  int64_t tiles;
  int64_t input_stride;
  int64_t input_point_stride;
  int64_t product_stride;
  int64_t product_point_stride;
  float* inputs = nullptr;
  float* products = nullptr;
};

Correlate::Correlate(const Correlation& correlation, const Tiling& tiling, Target target)
    : correlation_(correlation),
      tiling_(tiling),
      screen_(tiling, target.isa),
      tuning_(*target.tuning),
      transforms_(KernelsFor<TransformKernels>(target.isa)),
      pack_(KernelsFor<brgemm::PackKernels>(target.isa)),
      panels_(target, brgemm::Addressing::kRowMajor, correlation.out_per_group),
      depth_(tiling.pieces() * correlation.in_per_group),
      groups_at_once_(tiling.GroupsAtOnce(correlation, VectorLanes(target.isa))) {}

// One more row for each point keeps the points from sharing cache sets.
int64_t Correlate::PanelOffset(int64_t group, int64_t panel) const {
  return (group * panels_.padded_columns() + panels_.Begin(panel)) * tiling_.points() *
         (depth_ | 1);
}

void Correlate::PackPanel(const float* weights, int64_t group, int64_t panel, float* to) const {
  const Correlation& c = correlation_;
  constexpr int64_t kMostChannels = 16;  // Their taps stay in L1.
  const int64_t width = panels_[panel].width();
  const int64_t tap_stride = SpreadStride(kMostChannels * width);
  Scratch scratch;
  float* taps = scratch.Take<float>(c.Taps() * tap_stride);
  ForEachPiece({0, c.in_per_group}, kMostChannels, [&](Range ins) {
    pack_.pack_filters(c.Filters(weights, group, ins, panels_.Columns(panel)), taps, width,
                       tap_stride);
    for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
      Spot spot{};
      transforms_.run({Transform::kFilter, tiling_.row_form(), tiling_.column_form(), 1,
                       ins.size() * width, taps, tiling_.Taps(c, piece, tap_stride, &spot),
                       to + (piece * c.in_per_group + ins.begin) * width,
                       tiling_.Points((depth_ | 1) * width, 0)});
    }
  });
}

void Correlate::Pack(const float* weights, float* packed) const {
  ParallelForEach(correlation_.groups * panels_.count(), PackedFloats() / 2, [&](int64_t unit) {
    const int64_t group = unit / panels_.count();
    const int64_t panel = unit % panels_.count();
    PackPanel(weights, group, panel, packed + PanelOffset(group, panel));
  });
}

// `filters` is where the first of `panels` starts. Each product fetches the next one's filters, and
// the last panel's also fetches the next inputs.
void Correlate::Multiply(const Block& block, Range own_points, Range panels, const float* filters,
                         const float* next_filters) const {
  const int64_t chunk = EvenChunk(depth_, kMostChunkDepth);
  const int64_t points = tiling_.points();
  const int64_t rows_per_point = depth_ | 1;
  const brgemm::RowTiles usual_tiles(block.tiles, panels_[panels.begin].most_rows());
  const brgemm::RowTiles last_tiles(block.tiles, panels_[panels.end - 1].most_rows());
  const int64_t first_width = panels_[panels.begin].width();
  if (depth_ <= kShallowDepth) {
    // A call for each point would cost too much, so each goes through all of them.
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const brgemm::PanelKernel& kernel = panels_[panel];
      const brgemm::RowTiles& tiles = panel + 1 == panels.end ? last_tiles : usual_tiles;
      const int64_t column = (panel - panels.begin) * first_width;
      brgemm::TileArgs tile{
          block.inputs,   block.input_stride,      filters + column * points * rows_per_point,
          kernel.width(), block.products + column, block.product_stride,
          depth_};
      tile.repeats = own_points.size();
      tile.a_step = block.input_point_stride;
      tile.b_step = rows_per_point * kernel.width();
      tile.c_step = block.product_point_stride;
      tile.a += own_points.begin * tile.a_step;
      tile.b += own_points.begin * tile.b_step;
      tile.c += own_points.begin * tile.c_step;
      kernel.RunEachTile(tile, tiles, tile.a_stride);
    }
    return;
  }
  for (int64_t point = own_points.begin; point < own_points.end; ++point) {
    for (int64_t k = 0; k < depth_; k += chunk) {
      const int64_t depth = Min(chunk, depth_ - k);
      const auto locate = [&](int64_t panel) {
        return filters + (panel - panels.begin) * first_width * points * rows_per_point +
               (point * rows_per_point + k) * panels_[panel].width();
      };
      const float* after = k + depth < depth_ ? locate(panels.begin) + depth * first_width
                           : point + 1 < points
                               ? filters + (point + 1) * rows_per_point * first_width
                               : next_filters;
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const brgemm::PanelKernel& kernel = panels_[panel];
        const bool last = panel + 1 == panels.end;
        brgemm::TileArgs tile{block.inputs + point * block.input_point_stride + k,
                              block.input_stride,
                              locate(panel),
                              kernel.width(),
                              block.products + point * block.product_point_stride +
                                  (panel - panels.begin) * first_width,
                              block.product_stride,
                              depth};
        tile.accumulate = k == 0 ? 0 : 1;
        tile.prefetch = last ? after : locate(panel + 1);
        if (last) tile.a_ahead = k + depth < depth_ ? depth : block.input_point_stride - k;
        kernel.RunRows(tile, last ? last_tiles : usual_tiles, depth * kernel.width());
      }
    }
  }
}

Correlate::Block Correlate::TakeBlock(int64_t tiles, int64_t groups, int64_t columns,
                                      Scratch& scratch) const {
  const int64_t stride = depth_ % 256 == 0 ? SpreadStride(depth_) : RoundUp(groups * depth_, 16);
  Block block{tiles, stride, SpreadStride(tiles * stride), columns, SpreadStride(tiles * columns)};
  block.inputs = scratch.Take<float>(tiling_.points() * block.input_point_stride);
  block.products = scratch.Take<float>(tiling_.points() * block.product_point_stride);
  return block;
}

void Correlate::TransformInputs(const float* in, const TilePlaces& tiles, Range channels,
                                const Block& block) const {
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    transforms_.run({Transform::kInput, tiling_.row_form(), tiling_.column_form(), tiles.count,
                     channels.size(), in + channels.begin, tiles.inputs[piece],
                     block.inputs + piece * correlation_.in_per_group + channels.begin,
                     tiling_.Points(block.input_point_stride, block.input_stride)});
  }
}

// The block's products start with the first of `channels`.
void Correlate::TransformOutputs(const CorrelationArgs& args, const TilePlaces& tiles,
                                 Range channels, const Block& block) const {
  Epilogue epilogue = args.epilogue;
  if (epilogue.sum != nullptr)
    epilogue.sum = static_cast<const float*>(epilogue.sum) + channels.begin;
  transforms_.run({Transform::kOutput, tiling_.row_form(), tiling_.column_form(), tiles.count,
                   channels.size(), block.products,
                   tiling_.Points(block.product_point_stride, block.product_stride),
                   args.out + channels.begin, tiles.outputs,
                   args.bias == nullptr ? nullptr : args.bias + channels.begin, false, epilogue});
}

// Several groups have one panel each.
void Correlate::RunGroups(const CorrelationArgs& args, const TilePlaces& tiles, Range groups,
                          Range all_panels) const {
  const Correlation& c = correlation_;
  const Range points{0, tiling_.points()};
  const int64_t most_panels = args.packed == nullptr ? 1 : kColumnsAtOnce / panels_.usual_width();
  const int64_t most_columns =
      groups.size() * Min(panels_.padded_columns(), (most_panels + 1) * panels_.usual_width());
  Scratch scratch;
  Block block = TakeBlock(tiles.count, groups.size(), most_columns, scratch);
  float* own_filters = args.packed == nullptr
                           ? scratch.Take<float>(points.end * (depth_ | 1) * most_columns)
                           : nullptr;
  TransformInputs(args.in + groups.begin * c.in_per_group, tiles,
                  {0, groups.size() * c.in_per_group}, block);
  ForEachPiece(all_panels, most_panels, [&](Range panels) {
    block.product_stride = groups.size() * panels_.Width(panels);
    block.product_point_stride = SpreadStride(block.tiles * block.product_stride);
    Block part = block;
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      if (args.packed != nullptr) {
        Multiply(part, points, panels, args.packed + PanelOffset(group, panels.begin),
                 args.packed + PanelOffset(group, panels.end));
      } else {
        PackPanel(args.weights, group, panels.begin, own_filters);
        Multiply(part, points, panels, own_filters, nullptr);
      }
      part.inputs += c.in_per_group;
      part.products += c.out_per_group;
    }
    const int64_t out = groups.begin * c.out_per_group + panels_.Begin(panels.begin);
    TransformOutputs(args, tiles, {out, out + groups.size() * panels_.Columns(panels).size()},
                     block);
  });
}

// For one group and a whole pack. Uneven tiles are multiplied with the rest, and not stored.
void Correlate::RunStepByStep(const CorrelationArgs& args, const float* channel_weights,
                              int64_t cycles, bool* uneven) const {
  constexpr int64_t kChannels = 64;
  constexpr int64_t kMostTiles = 48;
  const Correlation& c = correlation_;
  const int64_t tiles = TileCount();
  Scratch shared;
  const Block block = TakeBlock(tiles, 1, SpreadStride(panels_.padded_columns()), shared);
  // The columns are runs of channels, after `screens` of them whose owner screens the tiles.
  const auto transform = [&](int64_t channels, int64_t pieces, int64_t screens, const auto& body) {
    const Work work{1, tiles, screens + CeilDiv(channels, kChannels),
                    2 * tiles * tiling_.points() * pieces * channels};
    ParallelGrid(work, [&](int64_t /*batch*/, Range own, Range columns) {
      Scratch scratch;
      const TilePlaces places = tiling_.Places(c, own, scratch);
      if (columns.begin == 0 && screens > 0)
        screen_.MarkForOutputs(places, args.in, channel_weights, channels, uneven + own.begin);
      if (columns.end <= screens) return;
      body(own, places,
           Range{Max(0, columns.begin - screens) * kChannels,
                 Min(channels, (columns.end - screens) * kChannels)});
    });
  };
  transform(c.in_per_group, tiling_.pieces(), Max(1, c.in_per_group / (4 * kChannels)),
            [&](Range own, const TilePlaces& places, Range channels) {
              TransformInputs(args.in, places, channels, block.Part(own, 0));
            });
  if (std::count(uneven, uneven + tiles, false) == 0) return;

  Work products{CeilDiv(tiles, kMostTiles), tiling_.points(), panels_.count(), cycles};
  products.row_cost = 0.25;
  ParallelGrid(products, [&](int64_t part, Range points, Range panels) {
    Multiply(block.Part(EvenPart(tiles, products.batches, part), panels_.Begin(panels.begin)),
             points, panels, args.packed + PanelOffset(0, panels.begin), nullptr);
  });

  transform(c.out_per_group, 1, 0, [&](Range own, TilePlaces places, Range channels) {
    Scratch scratch;
    Spot* spots = scratch.Take<Spot>(own.size());
    for (int64_t i = 0; i < own.size(); ++i)
      spots[i] = uneven[own.begin + i] ? Spot{} : places.outputs.spots[i];
    places.outputs.spots = spots;
    TransformOutputs(args, places, channels, block.Part(own, channels.begin));
  });
}

// A unit is one panel of one group.
void Correlate::RunBlock(const CorrelationArgs& args, const float* channel_weights, Range tiles,
                         Range units, bool* uneven) const {
  const Correlation& c = correlation_;
  const int64_t count = panels_.count();
  Scratch scratch;
  const TilePlaces places = tiling_.Places(c, tiles, scratch);
  bool* flags = scratch.Take<bool>(groups_at_once_ * places.count);
  for (int64_t first = units.begin / count; first * count < units.end; first += groups_at_once_) {
    const Range groups{first, Min(first + groups_at_once_, CeilDiv(units.end, count))};
    const Range panels{Max(0, units.begin - first * count), Min(count, units.end - first * count)};
    const auto flags_of = [&](int64_t group) { return flags + (group - first) * places.count; };
    int64_t left_out = 0;
    for (int64_t group = first; group < groups.end; ++group) {
      const int64_t in = group * c.in_per_group;
      left_out += screen_.MarkForOutputs(places, args.in + in, channel_weights + in, c.in_per_group,
                                         flags_of(group));
      // Workers that share a group's panels come to the same verdicts, and one reports them.
      if (panels.begin == 0) {
        std::copy_n(flags_of(group), places.count, uneven + group * TileCount() + tiles.begin);
      }
    }
    if (left_out == 0) {
      RunGroups(args, places, groups, panels);
      continue;
    }
    for (int64_t group = first; group < groups.end; ++group) {
      Scratch group_scratch;
      const TilePlaces even = tiling_.Without(places, flags_of(group), group_scratch);
      if (even.count > 0) RunGroups(args, even, {group, group + 1}, panels);
    }
  }
}

bool Correlate::Run(CorrelationArgs args, const float* channel_weights, bool* uneven) const {
  const Correlation& c = correlation_;
  const int64_t tiles = TileCount();
  // A block's transformed inputs should stay in L2, but each block reads all the filters.
  const int64_t tile_bytes = tiling_.points() * groups_at_once_ * depth_ * int64_t{sizeof(float)};
  const bool filters_cached = PackedFloats() * int64_t{sizeof(float)} <= tuning_.l3_bytes / 4;
  int64_t most_tiles =
      Clamp(tuning_.l2_bytes / 4 / tile_bytes / 6 * 6, filters_cached ? 24 : 48, 96);

  Scratch scratch;
  if (args.packed == nullptr) {
    if (tiles <= (filters_cached ? most_tiles : kMostTilesInOneBlock)) {
      // One block, which transforms each panel just before its only use, on the core that uses it.
      most_tiles = tiles;
    } else {
      float* packed = scratch.Take<float>(PackedFloats());
      Pack(args.weights, packed);
      args.packed = packed;
    }
  }
  // Workers share the panels of one group, or else bundles of groups.
  const int64_t units = c.groups * panels_.count();
  const int64_t step = c.groups == 1 ? 1 : groups_at_once_ * panels_.count();
  Work work{1, tiles, CeilDiv(units, step), (tiles + 4) * PackedFloats() / 12};
  work.row_cost = c.groups == 1 ? 8 / static_cast<double>(panels_.usual_width()) : 0;
  work.column_cost = args.packed == nullptr ? 24 : 2;
  work.shared_row_cost = 0.02;
  work.least_rows = 4;
  const int workers = WorkersFor(work.cycles);
  const Partition fused = Divide(work, workers);
  // The steps take two more regions, and hand each input and each product from core to core. That
  // costs as much as so many multiply-adds.
  constexpr double kCostOfHandover = 25;
  constexpr double kCyclesOfRegions = 6000;
  constexpr int64_t kMostTilesPerWorker = 8;
  const double handover = kCostOfHandover / static_cast<double>(depth_) +
                          kCostOfHandover / static_cast<double>(c.out_per_group);
  const double in_steps =
      Divide(work, 1).cost *
      ((1 + handover) / workers + kCyclesOfRegions / static_cast<double>(work.cycles));
  if (c.groups == 1 && args.packed != nullptr && tiles <= kMostTilesPerWorker * workers &&
      in_steps < fused.cost) {
    RunStepByStep(args, channel_weights, work.cycles, uneven);
  } else {
    RunPartition(work, fused, [&](int64_t /*batch*/, Range own, Range columns) {
      const int64_t blocks = Max(1, (own.size() + most_tiles * 3 / 4) / most_tiles);
      for (int64_t index = 0; index < blocks; ++index) {
        const Range block = EvenPart(own.size(), blocks, index);
        RunBlock(args, channel_weights, {own.begin + block.begin, own.begin + block.end},
                 {columns.begin * step, Min(units, columns.end * step)}, uneven);
      }
    });
  }
  return std::find(uneven, uneven + FlagCount(), true) != uneven + FlagCount();
}

void Correlate::RunUneven(const Direct& direct, const CorrelationArgs& args,
                          const bool* uneven) const {
  const int64_t groups = correlation_.groups;
  const auto is_uneven = [&](int64_t group, int64_t tile) {
    return uneven[group * TileCount() + tile];
  };
  Scratch scratch;
  auto* listed = scratch.Take<int64_t>(TileCount());
  int64_t count = 0;
  for (int64_t tile = 0; tile < TileCount(); ++tile) {
    int64_t group = 0;
    while (group < groups && !is_uneven(group, tile)) ++group;
    if (group < groups) listed[count++] = tile;
  }
  if (count == 0) return;

  const Phase phase = tiling_.phase();
  const int64_t panels = direct.panels_per_group();
  const int64_t units = groups * panels;
  // Tiles at the edges are not full, so the pixels are those of an average one.
  const int64_t pixels = ShareOf(phase.Pixels(), count, tiling_.tiles_per_image());
  const int64_t blocks = Clamp(pixels / direct.MostBlockPixels(), 1, count);
  const auto run_block = [&](int64_t block, Range own) {
    const Range part = EvenPart(count, blocks, block);
    const int64_t* begin = listed + part.begin;
    const int64_t* end = listed + part.end;
    // Groups that have the same uneven tiles share the direct kernel's table.
    for (int64_t group = own.begin / panels, next = 0; group * panels < own.end; group = next) {
      const auto agrees = [&](int64_t tile) {
        return is_uneven(next, tile) == is_uneven(group, tile);
      };
      next = group + 1;
      while (next * panels < own.end && std::all_of(begin, end, agrees)) ++next;
      Scratch group_scratch;
      auto* tiles = group_scratch.Take<int64_t>(part.size());
      const int64_t found =
          std::copy_if(begin, end, tiles, [&](int64_t tile) { return is_uneven(group, tile); }) -
          tiles;
      if (found == 0) continue;
      direct.RunPixels(args, phase, tiling_.PixelsOf(tiles, found, group_scratch),
                       {Max(own.begin, group * panels), Min(own.end, next * panels)});
    }
  };
  ParallelGrid({1, blocks, units, (pixels + 4) * direct.PackedFloats() / 16, 0.5},
               [&](int64_t /*batch*/, Range own, Range columns) {
                 for (int64_t block = own.begin; block < own.end; ++block)
                   run_block(block, columns);
               });
}

}  // namespace dnnl_ops::conv::winograd
