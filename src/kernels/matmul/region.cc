#include "kernels/matmul/region.h"

namespace dnnl_ops::brgemm {
namespace {

constexpr int64_t kShallowDepth = 32;
constexpr int64_t kLeastRowsToWiden = 24;

TypedMatrix MatrixOf(const void* first, const MatrixStrides& strides, int dtype, int64_t batch) {
  TypedMatrix matrix{first, strides.row, strides.column, dtype};
  matrix.data = matrix.Advance(batch * strides.batch);
  return matrix;
}

// Adds `count` elements, from `offset` past the matrix's first.
void Expect(const TypedMatrix& matrix, int64_t offset, int64_t count, Upcoming* upcoming) {
  upcoming->Add(static_cast<const float*>(matrix.Advance(offset)),
                count * matrix.element_bytes() / 4);
}

bool CanBeRounded(const Destination& c) {
  return c.dtype == kBfloat16 && c.alpha == 1 && (c.beta == 0 || c.beta == 1) &&
         Epilogue{nullptr, c.activation}.function() == nullptr;
}

}  // namespace

Region::Region(const Gemm& plan, const GemmArgs& args, const Extent& extent, const Destination& c,
               const float* bias)
    : plan_(plan),
      panels_(plan.panels_),
      args_(args),
      extent_(extent),
      a_(MatrixOf(args.a, plan.shape_.a, plan.shape_.a_dtype, extent.batch)),
      b_(MatrixOf(args.b, plan.shape_.b, plan.shape_.b_dtype, extent.batch)),
      c_(c),
      writes_c_(c.IsDirect() || (plan.amx_ != nullptr && plan.chunks_ == 1 && CanBeRounded(c))),
      direct_{nullptr, writes_c_ ? c.activation : nullptr},
      bias_(bias),
      width_(panels_.Width(extent.panels)),
      packs_b_(args.packed_b == nullptr && !plan.reads_b_in_place_),
      widens_b_(args.packed_b != nullptr && plan.narrow_panels_ &&
                plan.tuning_.widens_on_fma_units && extent.rows.size() >= kLeastRowsToWiden) {
  ChooseBlocks();
  TakeBuffers();
}

void Region::ChooseBlocks() {
  const int64_t rows = extent_.rows.size();
  // A shallow product is bound by its stores, which should go along the rows. So should the
  // accesses of a tall one that is narrow, or that writes to memory.
  const bool streams =
      width_ <= kCloseRows || plan_.tuning_.ComesFromMemory(plan_.shape_.m * plan_.shape_.n);
  row_by_row_ = plan_.most_depth_ <= kShallowDepth || (streams && width_ <= plan_.cached_columns_ &&
                                                       rows > width_ && !plan_.fetches_chunks_);
  row_by_row_ &= plan_.amx_ == nullptr;
  // A freshly packed block is used while it is still in L2, and the matrix unit rereads any block.
  block_panels_ = (packs_b_ || plan_.amx_ != nullptr) && !row_by_row_
                      ? Max(1, plan_.cached_columns_ / panels_.usual_width())
                      : extent_.panels.size();
  int64_t most_rows = plan_.most_rows_;
  if (!writes_c_ || direct_.function() != nullptr) {
    // And so is a block of C delivered or activated.
    constexpr int64_t kStagedFloats = 16384;
    if (row_by_row_) {
      most_rows = Clamp(kStagedFloats / width_, kBandRows, most_rows);
    } else {
      block_panels_ = Min(block_panels_, 2 * CeilDiv(kStagedFloats, 2 * Min(rows, most_rows) *
                                                                        panels_.usual_width()));
    }
  }
  block_rows_ = rows <= most_rows ? rows
                                  : RoundUp(EvenChunk(rows, most_rows),
                                            plan_.amx_ != nullptr ? amx::kPanel : kBandRows);
}

void Region::TakeBuffers() {
  const int64_t depth = plan_.most_depth_;
  const auto width_of = [&](int64_t panels) {
    return Min(width_, (panels + 1) * panels_.usual_width());
  };
  if (plan_.StagesA(args_)) {
    staged_a_stride_ = SpreadStride(plan_.a_column_major_ ? block_rows_ + 16 : depth);
    staged_a_ =
        scratch_.Take<float>((plan_.a_column_major_ ? depth : block_rows_) * staged_a_stride_);
  }
  if (args_.packed_b == nullptr || widens_b_) {
    // It is kept if more rows follow.
    const int64_t columns = !packs_b_                           ? width_of(1)
                            : extent_.rows.size() > block_rows_ ? width_
                                                                : width_of(block_panels_);
    own_b_ = scratch_.Take<float>(columns * depth);
  }
  if (!writes_c_) {
    const bool whole = extent_.chunks.size() > 1;
    staged_c_stride_ = SpreadStride(whole ? width_ : width_of(block_panels_));
    staged_c_ =
        scratch_.Take<float>((whole ? extent_.rows.size() : block_rows_) * staged_c_stride_);
  }
}

// What follows a chunk, if it is far away and lies in one piece.
Upcoming Region::FindUpcoming(Range depth) const {
  const GemmShape& shape = plan_.shape_;
  Upcoming upcoming(extent_.rows.size() * width_);
  if (plan_.fetches_matrices_) {
    Expect(a_, shape.a.batch, shape.a.batch, &upcoming);
    Expect(b_, shape.b.batch, shape.b.batch, &upcoming);
  } else if (plan_.fetches_chunks_) {
    if (a_.column_stride <= 2 * extent_.rows.size())
      Expect(a_, depth.end * a_.column_stride, depth.size() * a_.column_stride, &upcoming);
    if (b_.row_stride <= 2 * width_)
      Expect(b_, depth.end * b_.row_stride, depth.size() * b_.row_stride, &upcoming);
  } else if (shape.k <= kShallowDepth && c_.IsDirect() && width_ == c_.row_stride &&
             shape.m * shape.n * int64_t{sizeof(float)} > plan_.tuning_.l2_bytes) {
    // A tile is finished before its own prefetch of C has arrived.
    upcoming.Add(static_cast<const float*>(c_.From(extent_.rows.begin + kBandRows, 0).data),
                 extent_.rows.size() * width_);
  }
  return upcoming;
}

void Region::SetA(Range rows, Range depth, Block* block) const {
  const Range elements = plan_.Elements(depth);
  const TypedMatrix a = a_.From(rows.begin, elements.begin);
  block->args.a = staged_a_;
  block->args.a_stride = staged_a_stride_;
  if (args_.computed_a != nullptr) {
    args_.computed_a->Fill(extent_.batch, rows, depth, staged_a_, staged_a_stride_);
  } else if (staged_a_ == nullptr) {
    block->args.a = a.Floats().data;
    block->args.a_stride =
        (plan_.a_column_major_ ? a.column_stride : a.row_stride) * a.element_bytes() / 4;
  } else if (plan_.a_column_major_) {
    plan_.PackRows(a.Transposed(), elements.size(), rows.size(), staged_a_, staged_a_stride_);
  } else {
    const auto pack = plan_.pairs_ != nullptr ? plan_.pairs_->pair_columns : plan_.widen_.pack;
    pack(a, rows.size(), elements.size(), staged_a_, staged_a_stride_);
  }
  block->a_row_stride = plan_.a_column_major_ ? 1 : block->args.a_stride;
}

void Region::SetC(Range rows, int64_t chunk, Block* block) const {
  const bool first_chunk = chunk == extent_.chunks.begin;
  const int64_t column = panels_.Begin(block->panels.begin);
  TileArgs& args = block->args;
  args.bias = first_chunk && bias_ != nullptr ? bias_ + column : nullptr;
  args.accumulate = !first_chunk || (staged_c_ == nullptr && c_.beta != 0) ? 1 : 0;
  if (staged_c_ == nullptr) {
    args.c = static_cast<float*>(c_.From(rows.begin, column).data);
    args.c_stride = c_.row_stride;
    args.addend_distance = first_chunk ? c_.addend_distance : 0;
    args.bounds = chunk + 1 == extent_.chunks.end ? direct_.bounds() : nullptr;
    return;
  }
  args.c = staged_c_;
  args.c_stride = staged_c_stride_;
  if (extent_.chunks.size() > 1) {
    args.c += (rows.begin - extent_.rows.begin) * staged_c_stride_ + column -
              panels_.Begin(extent_.panels.begin);
  }
}

void Region::Finish(Range rows, const Block& block) const {
  const Range columns{panels_.Begin(block.panels.begin), panels_.Columns(block.panels.end - 1).end};
  if (staged_c_ != nullptr) {
    plan_.widen_.deliver(block.args.c, staged_c_stride_, rows.size(), columns.size(),
                         c_.From(rows.begin, columns.begin));
  } else if (const Activation* function = direct_.function()) {
    function->Apply(block.args.c, rows.size(), columns.size(), c_.row_stride);
  }
}

void Region::RunOnAmx(const Block& block) const {
  TileArgs args = block.args;
  args.columns = panels_.Columns(block.panels.end - 1).end - panels_.Begin(block.panels.begin);
  args.prefetch = block.next_b;
  const int64_t ahead = block.next_b != nullptr
                            ? args.columns * args.depth
                            : block.upcoming->TakeTurn(block.rows * args.columns, &args);
  const auto run =
      staged_c_ == nullptr && c_.dtype == kBfloat16 ? plan_.amx_->run_rounded : plan_.amx_->run;
  run(args, {args.a, args.a_stride, block.rows}, ahead);
}

void Region::RunPacked(const Panels& panels, const Block& block) const {
  if (plan_.amx_ != nullptr) return RunOnAmx(block);
  row_by_row_ ? RunRowByRow(panels, block) : RunPanelByPanel(panels, block);
}

void Region::RunOnKeptB(Block block, Range depth, bool last_rows) const {
  const auto panel_at = [&](int64_t panel) {
    return args_.packed_b + plan_.PackedOffset(extent_.batch, depth, panel);
  };
  block.args.b = panel_at(block.panels.begin);
  if (plan_.PackedFloats() * int64_t{sizeof(float)} > plan_.tuning_.l1_bytes) {
    const int64_t next_chunk = panel_at(panels_.count()) - panel_at(0);
    block.next_b = block.panels.end < extent_.panels.end
                       ? panel_at(block.panels.end)
                       : panel_at(extent_.panels.begin) + (last_rows ? next_chunk : 0);
  }
  widens_b_ ? RunOnWidenedB(block) : RunPacked(plan_.OwnPanels(), block);
}

void Region::RunOnWidenedB(Block block) const {
  for (; block.panels.size() > 0; block.SkipPanels(plan_.OwnPanels(), 1)) {
    const int64_t elements = block.args.depth * panels_[block.panels.begin].width();
    plan_.widen_.pack({block.args.b, 0, 1, b_.dtype}, 1, elements, own_b_, 0);
    Upcoming next(block.rows * panels_[block.panels.begin].width());
    if (block.next_b != nullptr)
      next.Add(block.panels.size() > 1 ? block.args.b + elements / 2 : block.next_b, elements / 2);
    Block one = block;
    one.panels.end = one.panels.begin + 1;
    one.args.b = own_b_;
    one.next_b = nullptr;
    one.upcoming = &next;
    RunPanelByPanel(panels_, one);
  }
}

void Region::RunOnFreshB(Block block, Range depth, bool first_rows) const {
  const bool keeps = extent_.rows.size() > block_rows_;
  float* packed =
      own_b_ +
      (keeps ? panels_.Width({extent_.panels.begin, block.panels.begin}) * depth.size() : 0);
  if (first_rows) plan_.PackBlock(b_, depth, block.panels, packed);
  block.args.b = packed;
  if (!first_rows) block.next_b = packed + panels_.Width(block.panels) * depth.size();
  RunPacked(panels_, block);
}

// Reads a row-major B where it lies. Only a last panel of unusual width is packed.
void Region::RunOnUnpackedB(Block block, Range depth) const {
  const TypedMatrix b = b_.From(depth.begin, 0);
  const Range usual = panels_.Usual(block.panels);
  if (usual.end < block.panels.end) {
    Block odd = block;
    odd.SkipPanels(panels_, usual.size());
    odd.args.b = own_b_;
    plan_.PackBlock(b_, depth, odd.panels, own_b_);
    RunPanelByPanel(panels_, odd);
  }
  // Long rows are streamed a few at a time, since the hardware follows only so many.
  const int64_t step = b.row_stride <= kCloseRows                                     ? depth.size()
                       : plan_.tuning_.ComesFromMemory(plan_.shape_.k * b.row_stride) ? 8
                                                                                      : 32;
  block.panels = usual;
  block.args.b_stride = b.row_stride;
  const float* bounds = block.args.bounds;
  for (int64_t k = 0; k < depth.size() && usual.size() > 0; k += step) {
    block.args.depth = Min(step, depth.size() - k);
    block.args.b = b.From(k, panels_.Begin(usual.begin)).Floats().data;
    block.args.bounds = k + step >= depth.size() ? bounds : nullptr;
    RunRowByRow(plan_.OwnPanels(), block);
    block.args.a += step * (plan_.a_column_major_ ? block.args.a_stride : 1);
    block.args.bias = nullptr;
    block.args.accumulate = 1;
    block.args.addend_distance = 0;
  }
}

void Region::Run() {
  const auto [batch, all_rows, panels, chunks] = extent_;
  for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    const Range depth = plan_.Chunk(chunk);
    Upcoming upcoming = FindUpcoming(plan_.Elements(depth));
    for (int64_t row = all_rows.begin; row < all_rows.end; row += block_rows_) {
      const Range rows{row, Min(all_rows.end, row + block_rows_)};
      Block block{};
      block.args.depth =
          plan_.pairs_ != nullptr ? CeilDiv(plan_.Elements(depth).size(), 2) : depth.size();
      block.rows = rows.size();
      block.upcoming = &upcoming;
      SetA(rows, depth, &block);
      for (int64_t panel = panels.begin; panel < panels.end; panel += block_panels_) {
        block.panels = {panel, Min(panels.end, panel + block_panels_)};
        block.fetches_a = plan_.fetches_a_ && panel == panels.begin;
        SetC(rows, chunk, &block);
        if (args_.packed_b != nullptr) {
          RunOnKeptB(block, depth, rows.end == all_rows.end);
        } else if (packs_b_) {
          RunOnFreshB(block, depth, row == all_rows.begin);
        } else {
          RunOnUnpackedB(block, depth);
        }
        if (chunk + 1 == chunks.end) Finish(rows, block);
      }
    }
  }
}

}  // namespace dnnl_ops::brgemm
