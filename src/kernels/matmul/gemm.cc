#include "kernels/matmul/gemm.h"

#include <algorithm>
#include <numeric>

#include "kernels/matmul/region.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::brgemm {
namespace {

// Bounds the packed copy of B that a thread keeps while it goes down the rows.
constexpr int64_t kMostPanelsAtOnce = 64;
// Bounds the float32 sums that a thread keeps of a C in another type.
constexpr int64_t kMostStagedSums = 1 << 20;

// A copy of B does not pay if it is used only so many times.
constexpr int64_t kFewRows = 16;

int64_t ChooseSplits(const GemmShape& shape) {
  constexpr int64_t kLeastDepth = 256;
  // Threads that share the rows of a row-major A copy nothing twice, so a split pays much later.
  if (shape.k < (shape.a.column != 1 ? 4 : 16) * Max(shape.m, shape.n)) return 1;
  return SumParts(shape.k / kLeastDepth / shape.batch, shape.batch * shape.m * shape.n);
}

// Equal chunks, as many in each split, and on whole cache lines.
int64_t ChooseChunkDepth(const GemmShape& shape, bool a_column_major, int64_t splits) {
  // Deep enough that adding to C costs little. With a column-major A both operands are copied, and
  // the copies share L2 with the next chunk.
  const int64_t most = a_column_major ? 128 : 1024;
  return RoundUp(CeilDiv(shape.k, RoundUp(CeilDiv(shape.k, most), splits)), 16);
}

// The hardware follows long rows by itself, unless they come from memory. Short ones are worth
// fetching even from L3, or from the core that has just written them.
bool FetchesRows(const Tuning& tuning, const GemmShape& shape) {
  return tuning.ComesFromMemory(shape.batch * shape.m * shape.k) ||
         (shape.k < 1024 && shape.m * shape.k > tuning.L2Share(12));
}

Addressing AddressingOf(const GemmShape& shape) {
  return shape.a.column != 1 ? Addressing::kColumnMajor : Addressing::kRowMajor;
}

// The matrix unit reads B in whole registers.
GemmShape InPairs(GemmShape shape, Products pairs) {
  shape.k = RoundUp(CeilDiv(shape.k, 2), pairs == Products::kAmxPairs ? amx::kSide : 1);
  return shape;
}

std::optional<Panels> NarrowPanels(const GemmShape& shape, Target target) {
  if (shape.b_dtype == kFloat32) return std::nullopt;
  const Panels panels(target, AddressingOf(shape), shape.n, shape.b_dtype);
  return panels.exist() ? std::optional(panels) : std::nullopt;
}

}  // namespace

bool Gemm::GainsFrom(Products pairs, const GemmShape& shape, Target target) {
  if (shape.a_dtype != kBfloat16 || shape.b_dtype != kBfloat16) return false;
  if (shape.b.column == 1 && shape.m <= kFewRows) return false;
  if (pairs == Products::kPairs) return MultipliesPairs(target, AddressingOf(shape), shape.n);
  // Below this, setting the matrix unit up takes longer than the product.
  constexpr int64_t kLeastDepth = 8;
  constexpr int64_t kLeastProducts = 16384;
  return shape.k >= kLeastDepth && shape.m * shape.n >= kLeastProducts / shape.k &&
         target.UsesAmx();
}

Gemm::Gemm(const GemmShape& shape, Target target, Products products)
    : shape_(products == Products::kFloats ? shape : InPairs(shape, products)),
      tuning_(*target.tuning),
      elements_(shape.k),
      pairs_(products == Products::kFloats ? nullptr : &KernelsFor<PairKernels>(target.isa)),
      amx_(products == Products::kAmxPairs ? &KernelsFor<AmxKernels>(target.isa) : nullptr),
      pack_(KernelsFor<PackKernels>(target.isa)),
      widen_(KernelsFor<WidenKernels>(target.isa)),
      a_column_major_(shape.a.column != 1 && amx_ == nullptr),
      a_fits_(pairs_ != nullptr ? shape.a.column == 1 && shape.k % 2 == 0 && shape.a.row % 2 == 0
                                : shape.a_dtype == kFloat32),
      panels_(amx_ != nullptr ? Panels::ForAmx(target, shape.n)
                              : Panels(target, AddressingOf(shape), shape.n,
                                       pairs_ != nullptr ? kBfloat16Pairs : int{kFloat32})),
      narrow_panels_(pairs_ != nullptr ? std::nullopt : NarrowPanels(shape, target)),
      splits_(ChooseSplits(shape_)),
      chunk_depth_(ChooseChunkDepth(shape_, a_column_major_, splits_)),
      chunks_(CeilDiv(shape_.k, chunk_depth_)),
      most_depth_(Min(shape_.k, chunk_depth_)),
      most_rows_(Clamp(tuning_.L2Share(45) / most_depth_, kBandRows, 480)),
      cached_columns_(amx_ != nullptr ? amx::BlockColumns(tuning_, most_depth_)
                                      : tuning_.L2Share(25) / most_depth_),
      cycles_(shape.batch * (shape.m + 4) * panels_.padded_columns() * (shape_.k + 4) /
              (amx_ != nullptr ? 64 : 16)),
      reads_b_in_place_(shape.b.column == 1 && (shape.m <= kFewRows || shape.b.row <= kCloseRows) &&
                        (shape.b_dtype == kFloat32 || narrow_panels_)),
      tiny_(cycles_ < 2000 && shape.batch == 1 && chunks_ == 1 && !a_column_major_ &&
            shape.a_dtype == kFloat32),
      fetches_chunks_(a_column_major_ && shape.b.column == 1 &&
                      tuning_.ComesFromMemory(shape_.k * (shape.a.column + shape.b.row))),
      fetches_matrices_(chunks_ == 1 && shape.a.batch + shape.b.batch <= tuning_.L2Share(30) &&
                        tuning_.ComesFromMemory(shape.batch * (shape.a.batch + shape.b.batch))),
      fetches_a_(!fetches_matrices_ && !a_column_major_ && a_fits_ &&
                 FetchesRows(tuning_, shape_)) {}

Range Gemm::Chunk(int64_t index) const {
  return {index * chunk_depth_, Min(shape_.k, (index + 1) * chunk_depth_)};
}

// Panel after panel, each with the rows of `depth` at its own width. `b` is the whole matrix.
void Gemm::PackBlock(const TypedMatrix& b, Range depth, Range panels, float* packed) const {
  const Range rows = Elements(depth);
  const Range usual = panels_.Usual(panels);
  const int64_t width = panels_.usual_width();
  const int64_t panel_floats = depth.size() * width;
  if (usual.size() > 0) {
    const TypedMatrix from = b.From(rows.begin, panels_.Begin(usual.begin));
    pairs_ != nullptr
        ? pairs_->pair_rows(from, rows.size(), width, packed, width, usual.size(), panel_floats)
        : widen_.pack_panels(from, rows.size(), usual.size(), packed, panel_floats);
  }
  if (usual.end < panels.end) {
    const PanelKernel& last = panels_[usual.end];
    PackRows(b.From(rows.begin, panels_.Begin(usual.end)), rows.size(), last.columns(),
             packed + usual.size() * panel_floats, last.width());
  }
  const int64_t filled = CeilDiv(rows.size(), 2);
  for (int64_t panel = panels.begin; amx_ != nullptr && panel < panels.end; ++panel) {
    const int64_t own_width = panels_[panel].width();
    std::fill_n(packed + (panel - panels.begin) * panel_floats + filled * own_width,
                (depth.size() - filled) * own_width, 0.0f);
  }
}

void Gemm::PackRows(const TypedMatrix& from, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride) const {
  pairs_ != nullptr ? pairs_->pair_rows(from, rows, columns, to, to_stride, 1, 0)
                    : widen_.pack(from, rows, columns, to, to_stride);
}

// [batch][chunk][panel][depth][width]
int64_t Gemm::PackedOffset(int64_t batch, Range depth, int64_t panel) const {
  return OwnPanels().FloatsOfB((batch * shape_.k + depth.begin) * panels_.padded_columns() +
                               panels_.Begin(panel) * depth.size());
}

void Gemm::PackB(const void* b, float* packed) const {
  const TypedMatrix first{b, shape_.b.row, shape_.b.column, shape_.b_dtype};
  ParallelFor(panels_.count(), PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    Scratch scratch;
    float* wide =
        narrow_panels_ ? scratch.Take<float>(2 * panels_.usual_width() * most_depth_) : nullptr;
    for (int64_t index = 0; index < shape_.batch * chunks_; ++index) {
      const int64_t batch = index / chunks_;
      const Range depth = Chunk(index % chunks_);
      TypedMatrix matrix = first;
      matrix.data = matrix.Advance(batch * shape_.b.batch);
      if (wide == nullptr) {
        PackBlock(matrix, depth, {begin, end}, packed + PackedOffset(batch, depth, begin));
        continue;
      }
      for (int64_t panel = begin; panel < end; ++panel) {
        PackBlock(matrix, depth, {panel, panel + 1}, wide);
        widen_.deliver(wide, 0, 1, depth.size() * panels_[panel].width(),
                       {packed + PackedOffset(batch, depth, panel), 0, shape_.b_dtype});
      }
    }
  });
}

bool Gemm::StagesA(const GemmArgs& args) const {
  // Columns that are far apart would each take a cache line and a page for a few elements, and
  // those a multiple of 512 bytes apart would share a few cache sets.
  const bool awkward = shape_.a.column > 256 || shape_.a.column % 128 == 0;
  return args.computed_a != nullptr || !a_fits_ || (a_column_major_ && awkward);
}

Destination Gemm::DestinationOf(const GemmArgs& args, int64_t batch) const {
  const Destination first{args.c, shape_.c.row, shape_.c_dtype, args.alpha,
                          args.accumulate ? args.beta : 0};
  return first.With(args.epilogue).From(0, batch * shape_.c.batch);
}

// A product is one split of one matrix of the batch.
void Gemm::RunPart(const GemmArgs& args, int64_t product, Range rows, Range panels,
                   float* partial) const {
  const bool split = splits_ > 1;
  Extent extent{product, {}, {}, {0, chunks_}};
  if (split) extent = {product / splits_, {}, {}, EvenPart(chunks_, splits_, product % splits_)};
  const Destination c =
      split ? Destination{partial + product * shape_.m * shape_.n, shape_.n, kFloat32}
            : DestinationOf(args, product);
  for (int64_t panel = panels.begin; panel < panels.end && rows.size() > 0;
       panel += kMostPanelsAtOnce) {
    extent.panels = {panel, Min(panels.end, panel + kMostPanelsAtOnce)};
    const int64_t step =
        c.IsDirect() || chunks_ == 1
            ? rows.size()
            : EvenChunk(rows.size(), kMostStagedSums / panels_.Width(extent.panels));
    for (int64_t row = rows.begin; row < rows.end; row += step) {
      extent.rows = {row, Min(rows.end, row + step)};
      Region(*this, args, extent, c, split ? nullptr : args.bias).Run();
    }
  }
}

// Of the ways to cut C into `parts` rectangles, the number across the rows of the cheapest.
int64_t Gemm::RowParts(int64_t parts, const GemmArgs& args) const {
  // What a thread pays for each row of A and column of B that it reads, in multiply-adds.
  // Beside kept weights, A is what the layer before has just written, partly on other cores.
  const bool far_rows = args.packed_b != nullptr && amx_ == nullptr;
  const int64_t row_cost = Max(far_rows ? tuning_.handover_cost : 0, StagesA(args) ? 16 : 8);
  const int64_t column_cost = args.packed_b != nullptr ? 4 : 16;
  int64_t best = 1;
  int64_t best_cost = INT64_MAX;
  for (int64_t across = 1; across <= parts; ++across) {
    if (parts % across != 0) continue;
    const int64_t rows = CeilDiv(shape_.m, across);
    const int64_t columns = Max(panels_.Width(EvenPart(panels_.count(), parts / across, 0)),
                                CeilDiv(panels_.padded_columns(), parts / across));
    // The next layer of a network will read C by rows, and so half of it from other cores.
    const int64_t handover = across < parts ? 2 * rows * columns / shape_.k : 0;
    const int64_t cost =
        Max(rows, 4) * columns + rows * row_cost + columns * column_cost + handover;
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

void Gemm::AddSplits(const GemmArgs& args, float* partial) const {
  const int64_t result = shape_.m * shape_.n;
  ParallelFor(shape_.batch * shape_.m, shape_.batch * splits_ * result / 4,
              [&](int64_t begin, int64_t end) {
                ForEachOuter(begin, end, shape_.m, [&](int64_t batch, Range rows) {
                  float* sums = partial + batch * splits_ * result + rows.begin * shape_.n;
                  for (int64_t at = 0; at < rows.size() * shape_.n; at += shape_.n) {
                    pack_.add_parts(sums + at, result, splits_, shape_.n, args.bias, false,
                                    sums + at);
                  }
                  widen_.deliver(sums, shape_.n, rows.size(), shape_.n,
                                 DestinationOf(args, batch).From(rows.begin, 0));
                });
              });
}

void Gemm::Run(const GemmArgs& args) const {
  const Destination c = DestinationOf(args, 0);
  if (tiny_ && args.packed_b != nullptr && c.IsDirect() && args.epilogue.function() == nullptr) {
    // Planning the blocks would take longer than the product.
    TileArgs tile{static_cast<const float*>(args.a),
                  shape_.a.row,
                  args.packed_b,
                  0,
                  static_cast<float*>(args.c),
                  shape_.c.row,
                  shape_.k,
                  args.bias,
                  c.beta != 0 ? 1 : 0};
    tile.addend_distance = c.addend_distance;
    tile.bounds = args.epilogue.bounds();
    return RunPanelByPanel(OwnPanels(), {tile, shape_.m, {0, panels_.count()}, shape_.a.row});
  }
  const int64_t products = shape_.batch * splits_;
  const auto run = [&](float* partial) {
    if (const int workers = WorkersFor(CyclesToShare(cycles_)); workers > 1) {
      return RunOnWorkers(args, workers, partial);
    }
    for (int64_t i = 0; i < products; ++i) {
      RunPart(args, i, {0, shape_.m}, {0, panels_.count()}, partial);
    }
  };
  if (splits_ == 1) return run(nullptr);

  Scratch scratch;
  float* partial = scratch.Take<float>(products * shape_.m * shape_.n);
  run(partial);
  AddSplits(args, partial);
}

}  // namespace dnnl_ops::brgemm
