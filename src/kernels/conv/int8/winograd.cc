#include "kernels/conv/int8/winograd.h"

#include <algorithm>

#include "kernels/dispatch.h"
#include "kernels/matmul/pack.h"
#include "runtime/parallel.h"

namespace dnnl_ops::int8 {
namespace {

using brgemm::SpreadStride;

constexpr int64_t kMostPoints = 36;

// The pairs of channels whose sum, times what a shift has to undo, cannot pass 2^31.
constexpr int64_t MostChunkUnits(int64_t tile) {
  constexpr int64_t kLargestPerUnit = int64_t{2} * 9 * 128 * 128;
  return INT32_MAX / (kLargestPerUnit * (tile == 4 ? 64 : 4));
}

}  // namespace

// Costs are in products of words, and were fitted on Zen 3, Zen 4 and Zen 5.
int64_t Winograd::ChooseTile(const Problem& problem, Target target) {
  const ConvShape& shape = problem.shape;
  const ConvAxis& y = shape.axes[1];
  const ConvAxis& x = shape.axes[2];
  const auto suits = [](const ConvAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const int64_t channels = shape.src_channels;
  if (!problem.IsPlanar() || !suits(y) || !suits(x) || shape.groups > 1 ||
      problem.has_weight_zeros != 0 || channels < int64_t{2} * VectorLanes(target.isa)) {
    return 0;
  }
  // Arm multiplies bytes at least four times as fast as words, which is more than tiles can save.
  if (target.Has(kDotProd)) return 0;

  // VNNI doubles the rate of products of words, and the direct kernel's bytes double that again.
  const int64_t speedup = target.Has(kVnni) ? 2 : 1;
  // At that rate the transforms weigh more, and so does each block's pass over the weights.
  const int64_t rate = target.Has(kVnni) ? target.FmasPerCycle() : 0;
  const int64_t filters = shape.dst_channels;
  int64_t best = 0;
  const int64_t widened =
      shape.batch * shape.DstPixels() * 9 * channels * (filters + (rate > 0 ? 0 : 3));
  auto least = static_cast<int64_t>(static_cast<double>(widened) *
                                    problem.chains.Cost(filters, problem.Depth())) /
               speedup;
  for (const int64_t tile : {2, 4}) {
    const int64_t points = (tile + 2) * (tile + 2);
    const int64_t tiles = shape.batch * CeilDiv(y.dst, tile) * CeilDiv(x.dst, tile);
    const int64_t weights = points * channels * filters;
    // Fetching the weights takes as long as so many tiles, and so does transforming them.
    const bool far = target.tuning->ComesFromMemory(weights / 2);
    const int64_t fetch = (far ? 4 : 2) * (speedup + 1);
    const int64_t transform = problem.keeps_packs != 0 ? 0 : 16 * speedup;
    const int64_t passes = CeilDiv(tiles, 4 * int64_t{kTileRows}) * (far ? 4 : 1) * rate;
    const int64_t cost = weights * (Max(tiles, fetch) + transform + passes) +
                         tiles * points * (5 * channels + 8 * filters) * (1 + rate);
    if (cost >= least) continue;
    least = cost;
    best = tile;
  }
  return best;
}

Winograd::Winograd(const Problem& problem, Target target, int64_t tile)
    : problem_(problem),
      product_(KernelsFor<ProductKernels>(target.isa)),
      words_(target.Has(kVnni) ? product_.vnni_words : product_.words),
      epilogue_(KernelsFor<EpilogueKernels>(target.isa)),
      transforms_(tile == 4 ? KernelsFor<WinogradKernels>(target.isa).four
                            : KernelsFor<WinogradKernels>(target.isa).two),
      lanes_(VectorLanes(target.isa)),
      panel_width_(PanelVectors(target.isa) * lanes_),
      block_columns_(4 * lanes_),
      tile_(tile),
      points_((tile + 2) * (tile + 2)),
      units_(CeilDiv(problem.shape.src_channels, 2)),
      chunk_units_(EvenChunk(units_, MostChunkUnits(tile))),
      row_stride_(RoundUp(units_, lanes_)),
      tiles_down_(CeilDiv(problem.shape.axes[1].dst, tile)),
      tiles_across_(CeilDiv(problem.shape.axes[2].dst, tile)),
      tiles_(problem.shape.batch * tiles_down_ * tiles_across_) {
  // The transformed source and the products share L2 with the weights that stream through it.
  const int64_t tile_bytes = points_ * (row_stride_ + block_columns_) * int64_t{sizeof(Unit)};
  const int64_t groups = Clamp(target.tuning->l2_bytes / 2 / (tile_bytes * kTileRows), 3, 8);
  block_tiles_ = EvenChunk(CeilDiv(tiles_, kTileRows), groups) * kTileRows;
}

int64_t Winograd::PanelUnits() const {
  return RoundUp(problem_.shape.dst_channels, lanes_) * points_ * units_;
}

// The panels in the order of their use, and then the sum of each filter.
int64_t Winograd::PackedBytes() const {
  return (PanelUnits() + problem_.shape.dst_channels) * int64_t{sizeof(Unit)};
}

template <typename Body>
void Winograd::ForEachPoint(int64_t first_column, int64_t first_unit, const Body& body) const {
  const int64_t width =
      Min(block_columns_, RoundUp(problem_.shape.dst_channels, lanes_) - first_column);
  const int64_t units = Min(chunk_units_, units_ - first_unit);
  const int64_t first = (first_column * units_ + first_unit * width) * points_;
  for (int64_t point = 0; point < points_; ++point)
    body(point, units, first + point * units * width);
}

void Winograd::Pack(const Operands& operands, void* packed) const {
  const int64_t filters = problem_.shape.dst_channels;
  const int flip = FlipOf(problem_.weight_dtype);
  auto* panels = static_cast<Unit*>(packed);
  ParallelFor(CeilDiv(filters, lanes_), PackedBytes() / 8, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    const int64_t point_stride = SpreadStride(lanes_ * row_stride_ + 4);
    Unit* rows = scratch.Take<Unit>(points_ * point_stride);
    std::fill_n(rows, points_ * point_stride, 0);
    for (int64_t first = begin * lanes_; first < end * lanes_; first += lanes_) {
      for (int64_t filter = first; filter < Min(filters, first + lanes_); ++filter) {
        const uint8_t* taps = operands.weights + filter * problem_.weight_stride;
        panels[PanelUnits() + filter] = product_.sum_filter(taps, problem_.Depth(), flip);
        transforms_.filter(taps, problem_.shape.src_channels, flip,
                           rows + (filter - first) * row_stride_, point_stride);
      }
      const int64_t block = first / block_columns_ * block_columns_;
      for (int64_t unit = 0; unit < units_; unit += chunk_units_) {
        ForEachPoint(block, unit, [&](int64_t point, int64_t units, int64_t at) {
          const PanelPlace place(first - block, Min(block_columns_, filters - block), units,
                                 panel_width_, lanes_);
          words_.pack(rows + point * point_stride + unit, row_stride_, units, place.width,
                      panels + at + place.offset);
        });
      }
    }
  });
}

class Winograd::Worker {
 public:
  Worker(const Winograd& plan, const Operands& operands, const Unit* panels, const Sum* bias)
      : plan_(plan),
        problem_(plan.problem_),
        operands_(operands),
        panels_(panels),
        bias_(bias),
        source_stride_(SpreadStride(plan.block_tiles_ * plan.row_stride_)),
        product_stride_(SpreadStride(plan.block_tiles_ * plan.block_columns_)),
        line_stride_(SpreadStride(plan.block_tiles_ * plan.tile_ * plan.block_columns_)),
        source_(scratch_.Take<Unit>(plan.points_ * source_stride_)),
        products_(scratch_.Take<Sum>(plan.points_ * product_stride_)),
        sums_(scratch_.Take<Sum>(plan.tile_ * line_stride_)),
        padding_(scratch_.Take<uint8_t>(2 * plan.row_stride_)),
        last_pixel_(operands.src + problem_.SrcBytes() - problem_.shape.src_channels),
        last_pixel_copy_(scratch_.Take<uint8_t>(2 * plan.row_stride_)) {
    std::fill_n(padding_, 2 * plan.row_stride_, operands.src_zero ^ FlipOf(problem_.src_dtype));
    std::copy_n(last_pixel_, problem_.shape.src_channels, last_pixel_copy_);
  }

  void Run(Range tiles, Range column_blocks) {
    TransformSource(tiles);
    for (int64_t block = column_blocks.begin; block < column_blocks.end; ++block) {
      const int64_t first = block * plan_.block_columns_;
      const int64_t columns = Min(plan_.block_columns_, problem_.shape.dst_channels - first);
      for (int64_t unit = 0; unit < plan_.units_; unit += plan_.chunk_units_) {
        plan_.ForEachPoint(first, unit, [&](int64_t point, int64_t units, int64_t at) {
          static constexpr Sum kZeros[kColumnSlack] = {};
          plan_.words_.multiply({source_ + point * source_stride_ + unit, plan_.row_stride_,
                                 panels_ + at, tiles.size(), columns, units, kZeros, 0,
                                 products_ + point * product_stride_, plan_.block_columns_});
        });
        plan_.transforms_.output(products_, product_stride_, tiles.size(), columns,
                                 unit == 0 ? bias_ + first : nullptr, sums_, line_stride_);
      }
      Finish(tiles, first, columns);
    }
  }

 private:
  void TransformSource(Range tiles) const {
    const ConvAxis& y = problem_.shape.axes[1];
    const ConvAxis& x = problem_.shape.axes[2];
    const int64_t tile = plan_.tile_;
    Unit* to = source_;
    ForEachOuter(tiles.begin, tiles.end, plan_.tiles_across_, [&](int64_t row, Range across) {
      const int64_t first_line = row / plan_.tiles_down_ * y.src;
      const int64_t top = row % plan_.tiles_down_ * tile - y.pad;
      for (int64_t i = across.begin; i < across.end; ++i, to += plan_.row_stride_) {
        const int64_t left = i * tile - x.pad;
        const uint8_t* pixels[kMostPoints];
        const uint8_t** next = pixels;
        for (int64_t src_y = top; src_y < top + tile + 2; ++src_y) {
          for (int64_t src_x = left; src_x < left + tile + 2; ++src_x) {
            const bool inside = src_y >= 0 && src_y < y.src && src_x >= 0 && src_x < x.src;
            *next++ = inside ? Pixel((first_line + src_y) * x.src + src_x) : padding_;
          }
        }
        plan_.transforms_.source(pixels, problem_.shape.src_channels, FlipOf(problem_.src_dtype),
                                 to, source_stride_);
      }
    });
  }

  // A pixel has at least a vector of channels, so reading whole ones can overrun only the last.
  const uint8_t* Pixel(int64_t index) const {
    const uint8_t* pixel = operands_.src + index * problem_.src_stride;
    return pixel == last_pixel_ ? last_pixel_copy_ : pixel;
  }

  void Finish(Range tiles, int64_t first_column, int64_t columns) const {
    const ConvAxis& y = problem_.shape.axes[1];
    const ConvAxis& x = problem_.shape.axes[2];
    const int64_t tile = plan_.tile_;
    const Sum* sums = sums_;
    ForEachOuter(tiles.begin, tiles.end, plan_.tiles_across_, [&](int64_t row, Range across) {
      const int64_t top = row % plan_.tiles_down_ * tile;
      const int64_t first_line = row / plan_.tiles_down_ * y.dst + top;
      const int64_t left = across.begin * tile;
      const int64_t pixels = Min(x.dst, across.end * tile) - left;
      for (int64_t i = 0; i < Min(tile, y.dst - top); ++i) {
        plan_.epilogue_.finish(
            operands_.epilogue,
            {sums + i * line_stride_, plan_.block_columns_, pixels, first_column, columns},
            operands_.dst, (first_line + i) * x.dst + left, problem_.dst_stride);
      }
      sums += across.size() * tile * plan_.block_columns_;
    });
  }

  const Winograd& plan_;
  const Problem& problem_;
  const Operands& operands_;
  const Unit* panels_;
  const Sum* bias_;
  int64_t source_stride_;
  int64_t product_stride_;
  int64_t line_stride_;
  Scratch scratch_;
  Unit* source_;
  Sum* products_;
  Sum* sums_;
  uint8_t* padding_;
  const uint8_t* last_pixel_;
  uint8_t* last_pixel_copy_;
};

void Winograd::Run(const Operands& operands, const void* packed) const {
  const auto* panels = static_cast<const Unit*>(packed);
  Scratch scratch;
  const Sum* bias = BiasWithoutZero(scratch, problem_, operands, operands.src_zero - kByteSign,
                                    panels + PanelUnits());
  const int64_t column_blocks = CeilDiv(problem_.shape.dst_channels, block_columns_);
  const int64_t tasks = CeilDiv(tiles_, block_tiles_) * column_blocks;
  const int64_t cycles = tiles_ * PanelUnits() / (2 * lanes_);
  BalancedFor(tasks, cycles, Min(column_blocks, 4), [&](int64_t begin, int64_t end) {
    Worker worker(*this, operands, panels, bias);
    ForEachOuter(begin, end, column_blocks, [&](int64_t block, Range columns) {
      worker.Run({block * block_tiles_, Min(tiles_, (block + 1) * block_tiles_)}, columns);
    });
  });
}

}  // namespace dnnl_ops::int8
