#include "kernels/matmul/format.h"

#include <algorithm>

#include "base/element_type.h"
#include "kernels/matmul/amx.h"
#include "runtime/parallel.h"
#include "runtime/scratch.h"

namespace dnnl_ops::brgemm {
namespace {

template <int kDtype>
Panels VectorPanels(Target target, Addressing addressing, int64_t columns, Panels::Last last) {
  return {target, addressing, columns, kDtype, last};
}

Panels AmxPanels(Target target, Addressing /*addressing*/, int64_t columns, Panels::Last /*last*/) {
  return Panels::ForAmx(target, columns);
}

int64_t QuarterOfL2(const Tuning& tuning, int64_t depth) { return tuning.L2Share(25) / depth; }

void MultiplyInVectors(Isa /*isa*/, const Panels& panels, const Block& block) {
  block.row_by_row ? RunRowByRow(panels, block) : RunPanelByPanel(panels, block);
}

void MultiplyOnAmx(Isa isa, const Panels& panels, const Block& block) {
  TileArgs args = block.args;
  args.columns = panels.Columns(block.panels).size();
  args.prefetch = block.next_b;
  const int64_t ahead = block.next_b != nullptr ? args.columns * args.depth
                        : block.upcoming != nullptr
                            ? block.upcoming->TakeTurn(block.rows * args.columns, &args)
                            : 0;
  const auto& kernels = KernelsFor<AmxKernels>(isa);
  (args.c_bytes == 2 ? kernels.run_rounded : kernels.run)(
      args, block.lines != nullptr ? *block.lines : amx::Rows{args.a, args.a_stride, block.rows},
      ahead);
}

}  // namespace

// clang-format off
const Multiplier kFloats = {
    0, kFloat32, 1, 1, kBandRows, 16, true, -1, &VectorPanels<kFloat32>, &QuarterOfL2,
    &WidenKernels::floats, &MultiplyInVectors};
const Multiplier kPairs = {
    1, kBfloat16, 2, 1, kBandRows, 16, true, kBfloat16, &VectorPanels<kBfloat16Pairs>, &QuarterOfL2,
    &WidenKernels::pairs, &MultiplyInVectors};
const Multiplier kAmxPairs = {
    2, kBfloat16, 2, amx::kSide, amx::kPanel, 64, false, kBfloat16, &AmxPanels, &amx::BlockColumns,
    &WidenKernels::pairs, &MultiplyOnAmx};
// clang-format on

Format::Format(Target target, const Multiplier& multiplier, Addressing addressing,
               const ShapeOfB& shape)
    : target_(target),
      multiplier_(&multiplier),
      widen_(&KernelsFor<WidenKernels>(target.isa)),
      shape_(shape),
      depth_(multiplier.Units(shape.elements)),
      chunk_depth_(shape.chunk_depth > 0 ? shape.chunk_depth : Max(1, depth_)),
      chunks_(Max(1, CeilDiv(depth_, chunk_depth_))),
      panels_(multiplier.panels(target, addressing, shape.columns, shape.last)),
      kept_panels_(panels_) {
  if (multiplier.dtype == kFloat32 && IsHalf(shape.dtype)) {
    if (const Panels narrow(target, addressing, shape.columns, shape.dtype, shape.last);
        narrow.exist()) {
      kept_panels_ = narrow;
      kept_dtype_ = shape.dtype;
    }
  }
  if (target.isa == Isa::kAvx512 && multiplier.has_vector_tiles &&
      addressing == Addressing::kRowMajor && panels_.count() > 1) {
    const PanelKernel half(target, addressing, panels_.usual_width() / 2,
                           multiplier.dtype == kFloat32 ? kept_dtype_ : kBfloat16Pairs);
    if (half.exists()) half_panel_ = half;
  }
  if (multiplier.dtype != kFloat32) return;
  for (int rows = 1; rows <= kMostLowRows && addressing == Addressing::kRowMajor; ++rows) {
    low_[rows - 1] = KernelsFor<LowTileKernels>(target.isa).find(rows, kept_dtype_);
  }
}

const float* Format::At(const float* pack, int64_t batch, int64_t chunk, int64_t panel) const {
  if (chunk == chunks_) return At(pack, batch + 1 < shape_.batch ? batch + 1 : 0, 0, panel);
  return AtDistance(pack, Offset(batch, chunk, panel));
}

void Format::PackBlock(const TypedMatrix& b, int64_t chunk, Range panels, float* to) const {
  const Range rows = Elements(chunk);
  const Range usual = panels_.Usual(panels);
  const int64_t width = panels_.usual_width();
  const int64_t depth = Chunk(chunk).size();
  if (usual.size() > 0) {
    packer().rows(b.From(rows.begin, panels_.Begin(usual.begin)), rows.size(), width, to, width,
                  usual.size(), depth * width);
  }
  if (usual.end < panels.end) {
    const PanelKernel& last = panels_[usual.end];
    packer().rows(b.From(rows.begin, panels_.Begin(usual.end)), rows.size(), last.columns(),
                  to + usual.size() * depth * width, last.width(), 1, 0);
  }
  const int64_t filled = FilledDepth(chunk);
  for (int64_t panel = panels.begin; filled < depth && panel < panels.end;
       ++panel, to += depth * width) {
    std::fill(to + filled * panels_[panel].width(), to + depth * panels_[panel].width(), 0.0f);
  }
}

void Format::Pack(BlockWriter write, int64_t panel_multiple, float* pack) const {
  const int64_t count = panels_.count();
  ParallelFor(CeilDiv(count, panel_multiple), PackedFloats() / 2, [&](int64_t begin, int64_t end) {
    const Range own{begin * panel_multiple, Min(count, end * panel_multiple)};
    Scratch scratch;
    float* wide =
        kept_dtype_ == kFloat32
            ? nullptr
            : scratch.Take<float>((panel_multiple + 1) * panels_.usual_width() * Chunk(0).size());
    const int64_t step = wide == nullptr ? own.size() : panel_multiple;
    for (int64_t index = 0; index < shape_.batch * chunks_; ++index) {
      const int64_t batch = index / chunks_;
      const int64_t chunk = index % chunks_;
      ForEachPiece(own, step, [&](Range panels) {
        auto* to = const_cast<float*>(At(pack, batch, chunk, panels.begin));
        write(batch, chunk, panels, wide == nullptr ? to : wide);
        if (wide == nullptr) return;
        widen_->deliver(wide, 0, 1, Chunk(chunk).size() * panels_.Width(panels),
                        {to, 0, kept_dtype_});
      });
    }
  });
}

void Format::Pack(const TypedMatrix& first, int64_t batch_stride, float* pack) const {
  const auto write = [&](int64_t batch, int64_t chunk, Range panels, float* to) {
    PackBlock(first.Shifted(batch * batch_stride), chunk, panels, to);
  };
  Pack(write, 1, pack);
}

// Two low tiles would each read the whole panel, which is more than L2 gives in their time.
void Format::MultiplyInHalves(int64_t panels, Block* block) const {
  for (; panels > 0; --panels, block->SkipPanels(kept_panels_, 1)) {
    TileArgs args = block->args;
    args.b_stride = kept_panels_.usual_width();
    args.repeats = 2;
    args.b_step = args.c_step = args.bias_step = half_panel_->width();
    const int64_t ahead =
        block->next_b == nullptr ? 0 : kept_panels_.FloatsOfB(args.b_stride * args.depth);
    if (ahead > 0) args.prefetch = block->panels.size() > 1 ? args.b + ahead : block->next_b;
    half_panel_->RunEachTile(args, RowTiles(block->rows, block->rows), 0, ahead);
  }
}

void Format::MultiplyKept(Block block) const {
  const int64_t usual = panels_.Usual(block.panels).size();
  if (PanelsAtOnce(block.rows) > 1 && usual > 0) {
    const LowTiles& low = low_[block.rows - 1];
    const RowTiles sets(usual, low.most_panels);
    block.args.b_step = block.args.depth * panels_.usual_width();
    for (int64_t set = 0; set < sets.count; ++set) {
      low.by_panels[sets[set].size() - 1](&block.args);
      block.SkipPanels(kept_panels_, sets[set].size());
    }
    block.args.b_step = 0;
  }
  const int64_t tile_rows = kept_panels_[0].most_rows();
  if (half_panel_ && block.rows > tile_rows && block.rows <= half_panel_->most_rows())
    MultiplyInHalves(usual, &block);
  // On Zen 5 a single tile of 512 bits reads L3 half as fast again without fetching, and memory as
  // fast.
  if (block.rows <= tile_rows && target_.isa == Isa::kAvx512 && multiplier_->has_vector_tiles &&
      target_.tuning->streams_weights)
    block.next_b = nullptr;
  if (block.panels.size() > 0) multiplier_->multiply(target_.isa, kept_panels_, block);
}

}  // namespace dnnl_ops::brgemm
