#include "kernels/conv/winograd/correlate.h"

#include <atomic>

#include "runtime/parallel.h"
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
  int64_t tiles;
  float* inputs;
  int64_t input_stride;
  int64_t input_point_stride;
  float* products;
  int64_t product_stride;
  int64_t product_point_stride;
};

Correlate::Correlate(const Correlation& correlation, const Tiling& tiling, Target target)
    : correlation_(correlation),
      tiling_(tiling),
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
  for (int64_t in = 0; in < c.in_per_group; in += kMostChannels) {
    const Range ins{in, Min(c.in_per_group, in + kMostChannels)};
    pack_.pack_filters(c.Filters(weights, group, ins, panels_.Columns(panel)), taps, width,
                       tap_stride);
    for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
      Spot spot{};
      transforms_.run({Transform::kFilter, tiling_.row_form(), tiling_.column_form(), 1,
                       ins.size() * width, taps, tiling_.Taps(c, piece, tap_stride, &spot),
                       to + (piece * c.in_per_group + in) * width,
                       tiling_.Points((depth_ | 1) * width, 0)});
    }
  }
}

void Correlate::Pack(const float* weights, float* packed) const {
  ParallelFor(correlation_.groups * panels_.count(), PackedFloats() / 2,
              [&](int64_t begin, int64_t end) {
                for (int64_t unit = begin; unit < end; ++unit) {
                  const int64_t group = unit / panels_.count();
                  const int64_t panel = unit % panels_.count();
                  PackPanel(weights, group, panel, packed + PanelOffset(group, panel));
                }
              });
}

// `filters` is where the first of `panels` starts. Each product fetches the next one's filters, and
// the last panel's also fetches the next inputs.
void Correlate::Multiply(const Block& block, Range panels, const float* filters,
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
      tile.repeats = points;
      tile.a_step = block.input_point_stride;
      tile.b_step = rows_per_point * kernel.width();
      tile.c_step = block.product_point_stride;
      kernel.RunEachTile(tile, tiles, tile.a_stride);
    }
    return;
  }
  for (int64_t point = 0; point < points; ++point) {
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

// A unit is one panel of one group.
bool Correlate::RunBlock(const CorrelationArgs& args, Range tiles, Range units) const {
  const Correlation& c = correlation_;
  const int64_t count = panels_.count();
  const int64_t most_panels = args.packed == nullptr ? 1 : kColumnsAtOnce / panels_.usual_width();
  const int64_t most_columns =
      groups_at_once_ * Min(panels_.padded_columns(), (most_panels + 1) * panels_.usual_width());
  Scratch scratch;
  Block block{};
  block.tiles = tiles.size();
  block.input_stride =
      depth_ % 256 == 0 ? SpreadStride(depth_) : RoundUp(groups_at_once_ * depth_, 16);
  block.input_point_stride = SpreadStride(block.tiles * block.input_stride);
  block.inputs = scratch.Take<float>(tiling_.points() * block.input_point_stride);
  block.products = scratch.Take<float>(tiling_.points() * SpreadStride(block.tiles * most_columns));
  float* own_filters = args.packed == nullptr
                           ? scratch.Take<float>(tiling_.points() * (depth_ | 1) * most_columns)
                           : nullptr;
  Spot* spots = scratch.Take<Spot>((tiling_.pieces() + 1) * block.tiles);
  auto* inputs = scratch.Take<Tiles>(tiling_.pieces());
  const Tiles outputs = tiling_.Outputs(c, tiles, spots);
  for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
    inputs[piece] = tiling_.Inputs(c, piece, tiles, spots + (piece + 1) * block.tiles);
  }

  bool finite = true;
  for (int64_t group = units.begin / count; group * count < units.end; group += groups_at_once_) {
    // Where there are several, each has one panel.
    const int64_t groups = Min(groups_at_once_, CeilDiv(units.end, count) - group);
    for (int64_t piece = 0; piece < tiling_.pieces(); ++piece) {
      transforms_.run({Transform::kInput, tiling_.row_form(), tiling_.column_form(), block.tiles,
                       groups * c.in_per_group, args.in + group * c.in_per_group, inputs[piece],
                       block.inputs + piece * c.in_per_group,
                       tiling_.Points(block.input_point_stride, block.input_stride)});
    }
    const int64_t end = Min(count, units.end - group * count);
    for (int64_t first = Max(0, units.begin - group * count); first < end; first += most_panels) {
      const Range panels{first, Min(end, first + most_panels)};
      block.product_stride = groups * panels_.Width(panels);
      block.product_point_stride = SpreadStride(block.tiles * block.product_stride);
      Block part = block;
      for (int64_t g = group; g < group + groups; ++g) {
        if (args.packed != nullptr) {
          Multiply(part, panels, args.packed + PanelOffset(g, first),
                   args.packed + PanelOffset(g, panels.end));
        } else {
          for (int64_t panel = first; panel < panels.end; ++panel) {
            PackPanel(args.weights, g, panel, own_filters + PanelOffset(0, panel - first));
          }
          Multiply(part, panels, own_filters, nullptr);
        }
        part.inputs += c.in_per_group;
        part.products += c.out_per_group;
      }
      const int64_t out = group * c.out_per_group + panels_.Begin(first);
      Epilogue epilogue = args.epilogue;
      if (epilogue.sum != nullptr) epilogue.sum = static_cast<const float*>(epilogue.sum) + out;
      finite &= transforms_.run(
          {Transform::kOutput, tiling_.row_form(), tiling_.column_form(), block.tiles,
           groups * (panels_.Columns(panels.end - 1).end - panels_.Begin(first)), block.products,
           tiling_.Points(block.product_point_stride, block.product_stride), args.out + out,
           outputs, args.bias == nullptr ? nullptr : args.bias + out, false, epilogue});
    }
  }
  return finite;
}

bool Correlate::Run(CorrelationArgs args) const {
  const Correlation& c = correlation_;
  const int64_t tiles = c.batch * tiling_.tiles_per_image();
  const int64_t units = c.groups * panels_.count();
  // A block's transformed inputs should stay in L2, but each block reads all the filters.
  const int64_t tile_bytes = tiling_.points() * groups_at_once_ * depth_ * int64_t{sizeof(float)};
  const bool filters_cached = PackedFloats() * int64_t{sizeof(float)} <= HostCpu().l3_bytes / 4;
  int64_t most_tiles =
      Clamp(HostCpu().l2_bytes / 4 / tile_bytes / 6 * 6, filters_cached ? 24 : 48, 96);

  Scratch scratch;
  if (args.packed == nullptr) {
    if (!filters_cached && tiles <= kMostTilesInOneBlock) {
      most_tiles = tiles;  // One block, which transforms each panel just before its only use.
    } else {
      float* packed = scratch.Take<float>(PackedFloats());
      Pack(args.weights, packed);
      args.packed = packed;
    }
  }
  const int64_t cycles = (tiles + 4) * PackedFloats() / 12;
  const int workers = WorkersFor(cycles);
  int64_t blocks = Max(1, (tiles + most_tiles * 3 / 4) / most_tiles);
  if (units < 4 && args.packed != nullptr) {
    blocks = Max(blocks, Min(RoundUp(blocks, workers), tiles / 2));
  }
  std::atomic<bool> finite{true};
  // Each part of a block transforms all of the block's inputs again.
  const int64_t grain = c.groups > 1 ? panels_.count() * groups_at_once_
                        : blocks > 2 ? units
                                     : Min(units, kColumnsAtOnce / panels_.usual_width());
  BalancedFor(blocks * units, cycles, grain, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, units, [&](int64_t block, Range own) {
      if (!RunBlock(args, EvenPart(tiles, blocks, block), own)) finite = false;
    });
  });
  return finite;
}

}  // namespace dnnl_ops::conv::winograd
