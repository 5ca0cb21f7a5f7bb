#include "kernels/gemm/gemm.h"

#include <numeric>

#include "runtime/parallel.h"
#include "runtime/scratch.h"
#include "runtime/tune.h"

namespace dnnl_ops::gemm {
namespace {

// Deep enough that adding to C costs little, and shallow enough that a panel stays near the core.
#define kMostChunkDepth TUNE("KC", 384)
// Bounds the packed copy of B that a thread keeps while it goes down the rows.
constexpr int64_t kMostColumnsAtOnce = 2048;

int64_t L2Floats() { return HostCpu().l2_bytes / int64_t{sizeof(float)}; }

int64_t ChooseSplits(const GemmShape& shape, int64_t chunks) {
  constexpr int64_t kMostSplits = 16;
  constexpr int64_t kMostPartialFloats = int64_t{1} << 19;
  constexpr int64_t kLeastChunksPerSplit = 2;
  const int64_t result = shape.batch * shape.m * shape.n;
  int64_t splits = 1;
  while (2 * splits * shape.batch <= kMostSplits && 2 * splits * result <= kMostPartialFloats &&
         2 * splits * kLeastChunksPerSplit <= chunks && shape.k > 2 * Max(shape.m, shape.n)) {
    splits *= 2;
  }
  return splits;
}

}  // namespace

// One thread's share of one product.
struct Gemm::Region {
  int64_t batch;
  Range rows;
  Range panels;
  Range chunks;
  float* c;
  int64_t c_stride;
  const float* bias;
  bool accumulate;
};

// A block of A times a block of packed B. `args` points at the first panel.
struct Gemm::Block {
  TileArgs args;
  int64_t rows;
  Range panels;
  // What follows the last panel, or null if it is in the cache already.
  const float* next_b;
  // Whether A is too large to be in L2 when the first panel reads it.
  bool fetches_a;
};

Gemm::Gemm(const GemmShape& shape, Target target)
    : shape_(shape),
      pack_(KernelsFor<PackKernels>(target.isa)),
      a_column_major_(shape.a.column != 1),
      panels_(target, a_column_major_ ? Addressing::kColumnMajor : Addressing::kRowMajor, shape.n),
      chunk_depth_(RoundUp(CeilDiv(shape.k, CeilDiv(shape.k, kMostChunkDepth)), 16)),
      chunks_(CeilDiv(shape.k, chunk_depth_)),
      splits_(ChooseSplits(shape, chunks_)),
      // A copy does not pay if it is used once, or if the rows are close together as they are.
      reads_b_in_place_(shape.b.column == 1 &&
                        (shape.m <= TUNE("BM", 16) || shape.b.row <= TUNE("BR", 64))) {}

Range Gemm::Chunk(int64_t index) const {
  return {index * chunk_depth_, Min(shape_.k, (index + 1) * chunk_depth_)};
}

// Panel after panel, each `depth` rows of its own width. `b` starts at column 0.
void Gemm::PackBlock(const MatrixView& b, int64_t depth, Range panels, float* packed) const {
  const int64_t last = panels_.count() - 1;
  const int64_t usual = Min(panels.end, last) - panels.begin;
  const int64_t panel_floats = depth * panels_.usual_width();
  pack_.pack_panels(b.From(0, panels_.Begin(panels.begin)), depth, usual, packed, panel_floats);
  if (panels.end > last) {
    pack_.pack(b.From(0, panels_.Begin(last)), depth, panels_[last].columns(),
               packed + usual * panel_floats, panels_[last].width());
  }
}

void Gemm::PackB(const float* b, float* packed) const {
  const int64_t count = panels_.count();
  ParallelFor(count, PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    for (int64_t batch = 0; batch < shape_.batch; ++batch) {
      const MatrixView matrix{b + batch * shape_.b.batch, shape_.b.row, shape_.b.column};
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        const Range depth = Chunk(chunk);
        PackBlock(matrix.From(depth.begin, 0), depth.size(), {begin, end},
                  packed + (batch * shape_.k + depth.begin) * panels_.padded_columns() +
                      panels_.Begin(begin) * depth.size());
      }
    }
  });
}

// A stays in L2 while B streams past it, each panel fetched during the one before.
void Gemm::RunPanelByPanel(const Block& block) const {
  TileArgs args = block.args;
  for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
    const PanelKernel& kernel = panels_[panel];
    const int64_t panel_floats = kernel.width() * args.depth;
    args.b_stride = kernel.width();
    if (block.next_b != nullptr) {
      args.prefetch = panel + 1 < block.panels.end ? args.b + panel_floats : block.next_b;
    }
    const bool fetches_a = block.fetches_a && panel == block.panels.begin;
    args.a_ahead = fetches_a ? TUNE("AA", 1) * kernel.most_rows() * args.a_stride : 0;
    if (block.next_b == nullptr) args.prefetch = fetches_a ? args.b : nullptr;
    kernel.RunRows(args, RowTiles(block.rows, kernel.most_rows()),
                   block.next_b == nullptr ? 0 : panel_floats);
    args.b += panel_floats;
    args.c += kernel.columns();
    if (args.bias != nullptr) args.bias += kernel.columns();
  }
}

// B stays in the cache while A and C stream, both along their rows.
void Gemm::RunRowByRow(const Block& block) const {
  const int64_t width = panels_.usual_width();
  const bool odd_last =
      block.panels.end == panels_.count() && panels_[panels_.count() - 1].columns() != width;
  const int64_t usual = block.panels.size() - (odd_last ? 1 : 0);
  const PanelKernel& kernel = panels_[block.panels.begin];
  const int64_t a_row_stride = a_column_major_ ? 1 : block.args.a_stride;
  // A band has whole tiles for both kernels.
  constexpr int64_t kBandRows = 24;
  for (int64_t first = 0; first < block.rows; first += kBandRows) {
    Block band = block;
    band.rows = Min(kBandRows, block.rows - first);
    band.args.a += first * a_row_stride;
    band.args.c += first * band.args.c_stride;
    const RowTiles tiles(band.rows, kernel.most_rows());
    TileArgs args = band.args;
    args.repeats = usual;
    args.b_step = args.b_stride == 0 ? width * args.depth : width;
    args.b_stride = args.b_stride == 0 ? width : args.b_stride;
    args.c_step = args.bias_step = width;
    if (block.fetches_a) {
      args.prefetch = args.b;
      args.a_ahead = TUNE("AA", 1) * kernel.most_rows() * args.a_stride;
    }
    for (int64_t tile = 0; tile < tiles.count && usual > 0; ++tile) {
      const int64_t rows = tiles[tile].size();
      kernel.RunTiles(args, rows);
      args.a += rows * a_row_stride;
      args.c += rows * args.c_stride;
    }
    if (!odd_last) continue;
    band.panels.begin += usual;
    band.args.b += usual * args.b_step;
    band.args.c += usual * width;
    if (band.args.bias != nullptr) band.args.bias += usual * width;
    band.next_b = nullptr;
    band.fetches_a = block.fetches_a && usual == 0;
    RunPanelByPanel(band);
  }
}

// Reads a row-major B where it lies. Only a last panel of unusual width is packed.
void Gemm::RunUnpacked(const Block& block, const MatrixView& b, float* last_panel) const {
  Block usual = block;
  const int64_t last = panels_.count() - 1;
  if (block.panels.end > last && panels_[last].columns() != panels_.usual_width()) {
    usual.panels.end = last;
    Block odd = block;
    odd.panels.begin = last;
    odd.args.b = last_panel;
    odd.args.c += panels_.Width(usual.panels);
    if (odd.args.bias != nullptr) odd.args.bias += panels_.Width(usual.panels);
    PackBlock(b, block.args.depth, odd.panels, last_panel);
    RunPanelByPanel(odd);
    if (usual.panels.size() == 0) return;
  }
  // Long rows are streamed a few at a time, since the hardware follows only so many.
  const int64_t step = b.row_stride <= TUNE("BR", 64) ? block.args.depth : TUNE("BS", 16);
  usual.args.b_stride = b.row_stride;
  for (int64_t k = 0; k < block.args.depth; k += step) {
    usual.args.depth = Min(step, block.args.depth - k);
    usual.args.a = block.args.a + k * (a_column_major_ ? block.args.a_stride : 1);
    usual.args.b = b.From(k, panels_.Begin(usual.panels.begin)).data;
    RunRowByRow(usual);
    usual.args.bias = nullptr;
    usual.args.accumulate = 1;
  }
}

void Gemm::RunRegion(const GemmArgs& args, const Region& region) const {
  const int64_t most_depth = Min(shape_.k, chunk_depth_);
  const int64_t most_rows = Clamp(L2Floats() * TUNE("MC", 40) / 100 / most_depth, 24, 480);
  const int64_t row_blocks = CeilDiv(region.rows.size(), most_rows);
  const int64_t block_rows = RoundUp(CeilDiv(region.rows.size(), row_blocks), 24);
  const int64_t width = panels_.Width(region.panels);
  const bool packs_b = args.packed_b == nullptr;
  const bool in_place = packs_b && reads_b_in_place_;
  const bool row_by_row =
      most_depth <= TUNE("RK", 32) ||
      (width * most_depth <= L2Floats() * TUNE("RR", 25) / 100 && region.rows.size() > width);
  // A freshly packed block is used while it is still in L2.
  const int64_t block_panels =
      packs_b && !in_place && !row_by_row
          ? Max(1, L2Floats() * TUNE("NC", 25) / 100 / most_depth / panels_.usual_width())
          : region.panels.size();

  Scratch scratch;
  const bool stages_a = args.computed_a != nullptr || (a_column_major_ && shape_.a.column > 256);
  const int64_t a_stride = SpreadStride(block_rows + 16);
  float* staged_a = stages_a ? scratch.Take<float>(most_depth * a_stride) : nullptr;
  const bool keeps_b = row_blocks > 1 && !in_place;
  const int64_t b_columns =
      keeps_b ? width : Min(width, ((in_place ? 1 : block_panels) + 1) * panels_.usual_width());
  float* own_b = packs_b ? scratch.Take<float>(b_columns * most_depth) : nullptr;

  const MatrixView a{args.a + region.batch * shape_.a.batch, shape_.a.row, shape_.a.column};
  const MatrixView b{args.b + region.batch * shape_.b.batch, shape_.b.row, shape_.b.column};
  for (int64_t chunk = region.chunks.begin; chunk < region.chunks.end; ++chunk) {
    const Range depth = Chunk(chunk);
    const bool first_chunk = chunk == region.chunks.begin;
    for (int64_t row = region.rows.begin; row < region.rows.end; row += block_rows) {
      const Range rows{row, Min(region.rows.end, row + block_rows)};
      Block block{{staged_a, a_stride, nullptr, 0, nullptr, region.c_stride, depth.size()},
                  rows.size(),
                  {},
                  nullptr,
                  false};
      block.args.accumulate = region.accumulate || !first_chunk ? 1 : 0;
      if (args.computed_a != nullptr) {
        args.computed_a->Fill(region.batch, rows, depth, staged_a, a_stride);
      } else if (stages_a) {
        pack_.pack(a.From(row, depth.begin).Transposed(), depth.size(), rows.size(), staged_a,
                   a_stride);
      } else {
        block.args.a = a.From(row, depth.begin).data;
        block.args.a_stride = a_column_major_ ? a.column_stride : a.row_stride;
      }

      for (int64_t panel = region.panels.begin; panel < region.panels.end; panel += block_panels) {
        block.panels = {panel, Min(region.panels.end, panel + block_panels)};
        const int64_t column = panels_.Begin(panel);
        block.fetches_a = panel == region.panels.begin && !stages_a && !a_column_major_ &&
                          shape_.batch * shape_.m * shape_.k > L2Floats() / 2 && TUNE("AA", 1);
        block.args.c = region.c + row * region.c_stride + column;
        block.args.bias = first_chunk && region.bias != nullptr ? region.bias + column : nullptr;
        if (in_place) {
          RunUnpacked(block, b.From(depth.begin, 0), own_b);
          continue;
        }
        if (packs_b) {
          float* packed =
              own_b + (keeps_b ? panels_.Width({region.panels.begin, panel}) * depth.size() : 0);
          const bool fresh = row == region.rows.begin;
          if (fresh) PackBlock(b.From(depth.begin, 0), depth.size(), block.panels, packed);
          block.args.b = packed;
          block.next_b = fresh ? nullptr : packed + panels_.Width(block.panels) * depth.size();
        } else {
          block.args.b = args.packed_b + column * depth.size() +
                         (region.batch * shape_.k + depth.begin) * panels_.padded_columns();
          const bool last_rows = rows.end == region.rows.end;
          block.next_b = block.args.b + (last_rows ? panels_.padded_columns() * depth.size() : 0);
        }
        if (TUNE("NOPF", 0)) block.next_b = nullptr;
        row_by_row ? RunRowByRow(block) : RunPanelByPanel(block);
      }
    }
  }
}

// Of the ways to cut C into `parts` rectangles, the number across the rows of the cheapest.
int64_t Gemm::RowParts(int64_t parts, bool packed) const {
  // What a thread pays for each row of A and column of B that it reads, in multiply-adds.
  const int64_t row_cost = TUNE("RC", 8);
  const int64_t column_cost = packed ? 4 : 16;
  int64_t best = 1;
  int64_t best_cost = INT64_MAX;
  for (int64_t across = 1; across <= parts; ++across) {
    if (parts % across != 0) continue;
    const int64_t rows = CeilDiv(shape_.m, across);
    const int64_t columns = Max(panels_.Width(EvenPart(panels_.count(), parts / across, 0)),
                                CeilDiv(panels_.padded_columns(), parts / across));
    const int64_t cost = Max(rows, 4) * columns + rows * row_cost + columns * column_cost;
    if (cost < best_cost) {
      best = across;
      best_cost = cost;
    }
  }
  return best;
}

void Gemm::Run(const GemmArgs& args) const {
  const int64_t result = shape_.m * shape_.n;
  Scratch scratch;
  float* partial = splits_ > 1 ? scratch.Take<float>(shape_.batch * splits_ * result) : nullptr;

  const int64_t products = shape_.batch * splits_;
  const int workers =
      WorkersFor(shape_.batch * (shape_.m + 4) * panels_.padded_columns() * (shape_.k + 4) / 16);
  const int64_t parts =
      products >= 8 * int64_t{workers} ? 1 : workers / std::gcd(products, workers);
  const int64_t row_parts = parts == 1 ? 1 : RowParts(parts, args.packed_b != nullptr);
  const int64_t most_panels = kMostColumnsAtOnce / panels_.usual_width();
  RunWorkers(workers, [&](int worker) {
    const Range tasks = EvenPart(products * parts, workers, worker);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t product = task / parts;
      const int64_t batch = product / splits_;
      const Range panels = EvenPart(panels_.count(), parts / row_parts, task % parts / row_parts);
      Region region{batch,   EvenPart(shape_.m, row_parts, task % row_parts),
                    {},      EvenPart(chunks_, splits_, product % splits_),
                    nullptr, shape_.n,
                    nullptr, false};
      if (region.rows.size() == 0) continue;
      if (splits_ > 1) {
        region.c = partial + product * result;
      } else {
        region.c = args.c + batch * shape_.c.batch;
        region.c_stride = shape_.c.row;
        region.bias = args.bias == nullptr ? nullptr : args.bias + batch * args.bias_batch_stride;
        region.accumulate = args.accumulate;
      }
      for (int64_t panel = panels.begin; panel < panels.end; panel += most_panels) {
        region.panels = {panel, Min(panels.end, panel + most_panels)};
        RunRegion(args, region);
      }
    }
  });
  if (splits_ == 1) return;

  ParallelFor(shape_.batch * shape_.m, products * result / 4, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t batch = line / shape_.m;
      const int64_t row = line % shape_.m;
      pack_.add_parts(partial + batch * splits_ * result + row * shape_.n, result, splits_,
                      shape_.n,
                      args.bias == nullptr ? nullptr : args.bias + batch * args.bias_batch_stride,
                      args.accumulate, args.c + batch * shape_.c.batch + row * shape_.c.row);
    }
  });
}

}  // namespace dnnl_ops::gemm
