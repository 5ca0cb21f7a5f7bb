#include "kernels/gemm/gemm.h"

#include <numeric>

#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::brgemm {
namespace {

// Bounds the packed copy of B that a thread keeps while it goes down the rows.
constexpr int64_t kMostPanelsAtOnce = 64;
// Rows of a B that are no further apart than this are as good as packed.
constexpr int64_t kCloseRows = 64;

// A share of L2, in floats.
int64_t L2Share(int64_t percent) {
  return HostCpu().l2_bytes / int64_t{sizeof(float)} * percent / 100;
}

int64_t ChooseSplits(const GemmShape& shape) {
  constexpr int64_t kLeastDepth = 256;
  if (shape.k < 4 * Max(shape.m, shape.n)) return 1;
  return SumParts(shape.k / kLeastDepth / shape.batch, shape.batch * shape.m * shape.n);
}

// Equal chunks, as many in each split, and on whole cache lines.
int64_t ChooseChunkDepth(const GemmShape& shape, int64_t splits) {
  // Deep enough that adding to C costs little. With a column-major A both operands are copied, and
  // the copies share L2 with the next chunk.
  const int64_t most = shape.a.column != 1 ? 128 : 1024;
  return RoundUp(CeilDiv(shape.k, RoundUp(CeilDiv(shape.k, most), splits)), 16);
}

}  // namespace

// Part of one product, for one thread.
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

Gemm::Gemm(const GemmShape& shape, Target target)
    : shape_(shape),
      pack_(KernelsFor<PackKernels>(target.isa)),
      a_column_major_(shape.a.column != 1),
      panels_(target, a_column_major_ ? Addressing::kColumnMajor : Addressing::kRowMajor, shape.n),
      splits_(ChooseSplits(shape)),
      chunk_depth_(ChooseChunkDepth(shape, splits_)),
      chunks_(CeilDiv(shape.k, chunk_depth_)),
      most_depth_(Min(shape.k, chunk_depth_)),
      most_rows_(Clamp(L2Share(45) / most_depth_, kBandRows, 480)),
      cached_columns_(L2Share(25) / most_depth_),
      cycles_(shape.batch * (shape.m + 4) * panels_.padded_columns() * (shape.k + 4) / 16),
      // A copy does not pay if it is used only a few times.
      reads_b_in_place_(shape.b.column == 1 && (shape.m <= 16 || shape.b.row <= kCloseRows)),
      tiny_(cycles_ < 2000 && shape.batch == 1 && chunks_ == 1 && !a_column_major_),
      fetches_chunks_(a_column_major_ && shape.b.column == 1 &&
                      ComesFromMemory(shape.k * (shape.a.column + shape.b.row))),
      fetches_matrices_(chunks_ == 1 && shape.a.batch + shape.b.batch <= L2Share(30) &&
                        ComesFromMemory(shape.batch * (shape.a.batch + shape.b.batch))),
      fetches_a_(!fetches_matrices_ && !a_column_major_ &&
                 ComesFromMemory(shape.batch * shape.m * shape.k)) {}

Range Gemm::Chunk(int64_t index) const {
  return {index * chunk_depth_, Min(shape_.k, (index + 1) * chunk_depth_)};
}

// Panel after panel, each `depth` rows of its own width. `b` starts at column 0.
void Gemm::PackBlock(const MatrixView& b, int64_t depth, Range panels, float* packed) const {
  const Range usual = panels_.Usual(panels);
  const int64_t panel_floats = depth * panels_.usual_width();
  if (usual.size() > 0) {
    pack_.pack_panels(b.From(0, panels_.Begin(usual.begin)), depth, usual.size(), packed,
                      panel_floats);
  }
  if (usual.end < panels.end) {
    pack_.pack(b.From(0, panels_.Begin(usual.end)), depth, panels_[usual.end].columns(),
               packed + usual.size() * panel_floats, panels_[usual.end].width());
  }
}

// [batch][chunk][panel][depth][width]
int64_t Gemm::PackedOffset(int64_t batch, Range depth, int64_t panel) const {
  return (batch * shape_.k + depth.begin) * panels_.padded_columns() +
         panels_.Begin(panel) * depth.size();
}

void Gemm::PackB(const float* b, float* packed) const {
  ParallelFor(panels_.count(), PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    for (int64_t batch = 0; batch < shape_.batch; ++batch) {
      const MatrixView matrix{b + batch * shape_.b.batch, shape_.b.row, shape_.b.column};
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        const Range depth = Chunk(chunk);
        PackBlock(matrix.From(depth.begin, 0), depth.size(), {begin, end},
                  packed + PackedOffset(batch, depth, begin));
      }
    }
  });
}

// Reads a row-major B where it lies. Only a last panel of unusual width is packed.
void Gemm::RunUnpacked(Block block, const MatrixView& b, float* last_panel) const {
  const Range usual = panels_.Usual(block.panels);
  if (usual.end < block.panels.end) {
    Block odd = block;
    odd.SkipPanels(usual.size(), panels_.usual_width());
    odd.args.b = last_panel;
    PackBlock(b, odd.args.depth, odd.panels, last_panel);
    RunPanelByPanel(panels_, odd);
  }
  // Long rows are streamed a few at a time, since the hardware follows only so many.
  const int64_t depth = block.args.depth;
  const int64_t step = b.row_stride <= kCloseRows                 ? depth
                       : ComesFromMemory(shape_.k * b.row_stride) ? 8
                                                                  : 32;
  block.panels = usual;
  block.args.b_stride = b.row_stride;
  for (int64_t k = 0; k < depth && usual.size() > 0; k += step) {
    block.args.depth = Min(step, depth - k);
    block.args.b = b.From(k, panels_.Begin(usual.begin)).data;
    RunRowByRow(panels_, block);
    block.args.a += step * (a_column_major_ ? block.args.a_stride : 1);
    block.args.bias = nullptr;
    block.args.accumulate = 1;
  }
}

bool Gemm::StagesA(const GemmArgs& args) const {
  // Columns that are far apart would each take a cache line and a page for a few elements, and
  // those a multiple of 512 bytes apart would share a few cache sets.
  const bool awkward = shape_.a.column > 256 || shape_.a.column % 128 == 0;
  return args.computed_a != nullptr || (a_column_major_ && awkward);
}

// What follows a chunk of `rows` by `columns`, if it is far away and lies in one piece.
Upcoming Gemm::FindUpcoming(const MatrixView& a, const MatrixView& b, Range depth, int64_t rows,
                            int64_t columns) const {
  Upcoming upcoming(rows * columns);
  if (fetches_matrices_) {
    upcoming.Add(a.data + shape_.a.batch, shape_.a.batch);
    upcoming.Add(b.data + shape_.b.batch, shape_.b.batch);
  } else if (fetches_chunks_) {
    if (a.column_stride <= 2 * rows) {
      upcoming.Add(a.From(0, depth.end).data, depth.size() * a.column_stride);
    }
    if (b.row_stride <= 2 * columns) {
      upcoming.Add(b.From(depth.end, 0).data, depth.size() * b.row_stride);
    }
  }
  return upcoming;
}

void Gemm::RunRegion(const GemmArgs& args, const Region& region) const {
  const int64_t rows = region.rows.size();
  const int64_t block_rows =
      rows <= most_rows_ ? rows : RoundUp(CeilDiv(rows, CeilDiv(rows, most_rows_)), kBandRows);
  const int64_t width = panels_.Width(region.panels);
  const bool packs_b = args.packed_b == nullptr && !reads_b_in_place_;
  // A shallow product is bound by its stores, which should go along the rows. So should the
  // accesses of a tall one that is narrow, or that writes to memory.
  const bool streams = width <= kCloseRows || ComesFromMemory(shape_.m * shape_.n);
  const bool row_by_row = most_depth_ <= 32 ||
                          (streams && width <= cached_columns_ && rows > width && !fetches_chunks_);
  // A freshly packed block is used while it is still in L2, and kept if more rows follow.
  const int64_t block_panels = packs_b && !row_by_row
                                   ? Max(1, cached_columns_ / panels_.usual_width())
                                   : region.panels.size();
  const bool keeps_b = packs_b && rows > block_rows;

  Scratch scratch;
  const int64_t staged_stride = SpreadStride(block_rows + 16);
  float* staged_a = StagesA(args) ? scratch.Take<float>(most_depth_ * staged_stride) : nullptr;
  const int64_t b_columns =
      keeps_b ? width : Min(width, ((packs_b ? block_panels : 1) + 1) * panels_.usual_width());
  float* own_b = args.packed_b == nullptr ? scratch.Take<float>(b_columns * most_depth_) : nullptr;

  const MatrixView a{args.a + region.batch * shape_.a.batch, shape_.a.row, shape_.a.column};
  const MatrixView b{args.b + region.batch * shape_.b.batch, shape_.b.row, shape_.b.column};
  for (int64_t chunk = region.chunks.begin; chunk < region.chunks.end; ++chunk) {
    const Range depth = Chunk(chunk);
    const bool first_chunk = chunk == region.chunks.begin;
    Upcoming upcoming = FindUpcoming(a, b, depth, rows, width);
    for (int64_t row = region.rows.begin; row < region.rows.end; row += block_rows) {
      const int64_t end_row = Min(region.rows.end, row + block_rows);
      Block block{{staged_a, staged_stride, nullptr, 0, nullptr, region.c_stride, depth.size()},
                  end_row - row,
                  {},
                  a_column_major_ ? 1 : a.row_stride};
      block.upcoming = &upcoming;
      block.args.accumulate = region.accumulate || !first_chunk ? 1 : 0;
      if (args.computed_a != nullptr) {
        args.computed_a->Fill(region.batch, {row, end_row}, depth, staged_a, staged_stride);
      } else if (staged_a != nullptr) {
        pack_.pack(a.From(row, depth.begin).Transposed(), depth.size(), block.rows, staged_a,
                   staged_stride);
      } else {
        block.args.a = a.From(row, depth.begin).data;
        block.args.a_stride = a_column_major_ ? a.column_stride : a.row_stride;
      }

      for (int64_t panel = region.panels.begin; panel < region.panels.end; panel += block_panels) {
        const int64_t column = panels_.Begin(panel);
        block.panels = {panel, Min(region.panels.end, panel + block_panels)};
        block.fetches_a = fetches_a_ && panel == region.panels.begin;
        block.args.c = region.c + row * region.c_stride + column;
        block.args.bias = first_chunk && region.bias != nullptr ? region.bias + column : nullptr;
        if (args.packed_b != nullptr) {
          block.args.b = args.packed_b + PackedOffset(region.batch, depth, panel);
          const bool last_rows = end_row == region.rows.end;
          if (PackedFloats() > cached_columns_ * most_depth_) {
            block.next_b = block.args.b + (last_rows ? panels_.padded_columns() * depth.size() : 0);
          }
        } else if (packs_b) {
          float* packed =
              own_b + (keeps_b ? panels_.Width({region.panels.begin, panel}) * depth.size() : 0);
          const bool fresh = row == region.rows.begin;
          if (fresh) PackBlock(b.From(depth.begin, 0), depth.size(), block.panels, packed);
          block.args.b = packed;
          if (!fresh) block.next_b = packed + panels_.Width(block.panels) * depth.size();
        } else {
          RunUnpacked(block, b.From(depth.begin, 0), own_b);
          continue;
        }
        row_by_row ? RunRowByRow(panels_, block) : RunPanelByPanel(panels_, block);
      }
    }
  }
}

// A product is one split of one matrix of the batch.
void Gemm::RunPart(const GemmArgs& args, int64_t product, Range rows, Range panels,
                   float* partial) const {
  Region region{
      product,   rows,           {}, {0, chunks_}, args.c + product * shape_.c.batch, shape_.c.row,
      args.bias, args.accumulate};
  if (splits_ > 1) {
    region = {product / splits_,
              rows,
              {},
              EvenPart(chunks_, splits_, product % splits_),
              partial + product * shape_.m * shape_.n,
              shape_.n,
              nullptr,
              false};
  }

  for (int64_t panel = panels.begin; panel < panels.end && rows.size() > 0;
       panel += kMostPanelsAtOnce) {
    region.panels = {panel, Min(panels.end, panel + kMostPanelsAtOnce)};
    RunRegion(args, region);
  }
}

// Of the ways to cut C into `parts` rectangles, the number across the rows of the cheapest.
int64_t Gemm::RowParts(int64_t parts, const GemmArgs& args) const {
  // What a thread pays for each row of A and column of B that it reads, in multiply-adds.
  const int64_t row_cost = StagesA(args) ? 16 : 8;
  const int64_t column_cost = args.packed_b != nullptr ? 4 : 16;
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

// Each product is cut evenly one way, and the workers balance their shares along the other.
void Gemm::RunOnWorkers(const GemmArgs& args, int workers, float* partial) const {
  const int64_t products = shape_.batch * splits_;
  const int64_t parts = workers / std::gcd(products, workers);
  const int64_t row_parts = RowParts(parts, args);
  const bool along_rows = row_parts * row_parts > parts || (parts == 1 && shape_.m >= shape_.n);
  const int64_t across = along_rows ? parts / row_parts : row_parts;
  const int64_t lines = along_rows ? shape_.m : panels_.count();
  // A piece must be worth reading the other operand again, or copying it.
  const bool copies = along_rows ? args.packed_b == nullptr : StagesA(args);
  const int64_t least = copies ? 192 : 48;
  const int64_t grain =
      products >= 4 * int64_t{workers}
          ? lines
          : Min(lines, along_rows ? least : CeilDiv(least, panels_.usual_width()));
  BalancedFor(products * across * lines, cycles_, grain, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, lines, [&](int64_t strip, Range own) {
      const Range other = EvenPart(along_rows ? panels_.count() : shape_.m, across, strip % across);
      RunPart(args, strip / across, along_rows ? own : other, along_rows ? other : own, partial);
    });
  });
}

void Gemm::Run(const GemmArgs& args) const {
  if (tiny_ && args.packed_b != nullptr) {
    // Planning the blocks would take longer than the product.
    TileArgs tile{args.a,   shape_.a.row, args.packed_b,          0, args.c, shape_.c.row,
                  shape_.k, args.bias,    args.accumulate ? 1 : 0};
    return RunPanelByPanel(panels_, {tile, shape_.m, {0, panels_.count()}, shape_.a.row});
  }
  const int64_t result = shape_.m * shape_.n;
  const int64_t products = shape_.batch * splits_;
  const auto run = [&](float* partial) {
    if (const int workers = WorkersFor(cycles_); workers > 1) {
      return RunOnWorkers(args, workers, partial);
    }
    for (int64_t i = 0; i < products; ++i) {
      RunPart(args, i, {0, shape_.m}, {0, panels_.count()}, partial);
    }
  };
  if (splits_ == 1) return run(nullptr);

  Scratch scratch;
  float* partial = scratch.Take<float>(products * result);
  run(partial);
  ParallelFor(shape_.batch * shape_.m, products * result / 4, [&](int64_t begin, int64_t end) {
    ForEachOuter(begin, end, shape_.m, [&](int64_t batch, Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        pack_.add_parts(partial + batch * splits_ * result + row * shape_.n, result, splits_,
                        shape_.n, args.bias, args.accumulate,
                        args.c + batch * shape_.c.batch + row * shape_.c.row);
      }
    });
  });
}

}  // namespace dnnl_ops::brgemm
