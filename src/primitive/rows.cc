#include "primitive/rows.h"

#include <cstring>

#include "base/element_type.h"
#include "kernels/movement/kernels.h"
#include "primitive/elements.h"
#include "primitive/kernel_table.h"
#include "primitive/movement/sum.h"
#include "runtime/scratch.h"

namespace dnnl_ops {
namespace {

// The thresholds in this file were measured on Zen 3.
constexpr int64_t kBlockElements = 4096;

enum class Staging {
  kNone,
  kShortRows,   // (rows, axis, 1) goes to the kernel as (1, axis, rows).
  kFewColumns,  // (outer, axis, inner) goes to the kernel as (outer * inner, axis, 1).
};

Staging ChooseStaging(const RowJob& job) {
  const auto [outer, axis, inner] = job.shape;
  if (job.dtype == kFloat64) return Staging::kNone;
  if (inner == 1) {
    // However few the rows are, since a row must keep its bits among any others.
    const int64_t short_row = job.reduces_rows ? 20 : 4;
    return axis < short_row ? Staging::kShortRows : Staging::kNone;
  }
  const bool sparse = inner < 4 || outer * inner < 24;
  return sparse && axis >= 32 ? Staging::kFewColumns : Staging::kNone;
}

class RowRunner {
 public:
  RowRunner(const RowJob& job, RowKernel kernel)
      : job_(job),
        kernel_(kernel),
        bytes_(ElementBytes(job.dtype)),
        computed_bytes_(ElementBytes(ComputeType(job.dtype))),
        staging_(ChooseStaging(job)),
        slices_(job.shape.outer),
        width_(job.shape.inner) {
    if (staging_ != Staging::kNone) reorder_ = &GetKernels<ReorderKernels>();
    if (IsHalf(job.dtype)) cast_ = &GetKernels<CastKernels>();
    if (job.shape.size() > kBlockElements) CutIntoBlocks();
  }

  int64_t blocks() const { return blocks_; }

  // `totals` holds job.total_count arrays, `total_bytes` apart.
  void Run(Range blocks, void* totals, int64_t total_bytes) const {
    const auto [outer, axis, inner] = job_.shape;
    Scratch scratch;
    RowTask task;
    task.totals[0] = totals;
    task.totals[1] = Advance(totals, total_bytes);
    const int64_t inputs = job_.inputs[1] != nullptr ? 2 : 1;
    const bool across = staging_ == Staging::kNone ? inner > 1 : staging_ == Staging::kShortRows;
    task.block.strips =
        across ? scratch.Take<float>(inputs * axis * RowBlock::kStripRows) : nullptr;
    float* stage = reorder_ != nullptr ? scratch.Take<float>(inputs * BlockFloats()) : nullptr;
    float* tile = cast_ != nullptr ? scratch.Take<float>(inputs * BlockFloats()) : nullptr;

    for (int64_t index = blocks.begin; index < blocks.end; ++index) {
      const int64_t slice = index / blocks_per_slice_ * slices_;
      const int64_t column = index % blocks_per_slice_ * width_;
      const int64_t offset = (slice * axis * inner + column) * bytes_;
      task.row_offset_bytes = (slice * inner + column) * computed_bytes_;
      task.block = {Min(slices_, outer - slice),
                    axis,
                    inner,
                    Min(width_, inner - column),
                    {Advance(job_.inputs[0], offset), Advance(job_.inputs[1], offset)},
                    Advance(job_.output, offset),
                    task.block.strips};
      tile == nullptr ? RunBlock(task, stage) : RunWidened(task, tile, stage);
    }
  }

 private:
  int64_t BlockFloats() const { return RoundUp(slices_ * job_.shape.axis * width_, 16); }

  void CutIntoBlocks() {
    const auto [outer, axis, inner] = job_.shape;
    const int64_t rows = CeilDiv(kBlockElements, axis);
    if (inner > 1 && staging_ == Staging::kNone) {
      width_ = Min(inner, RoundUp(rows, RowBlock::kStripRows));
    }
    if (width_ < inner) {
      slices_ = 1;
    } else if (staging_ == Staging::kShortRows) {
      slices_ = RoundUp(rows, RowBlock::kStripRows);
    } else {
      // Kernels take four slices at a time, unless one gives them enough to do.
      const bool one_will_do = inner == 1
                                   ? axis >= RowBlock::kLongRow
                                   : inner >= RowBlock::kStripRows || staging_ != Staging::kNone;
      slices_ = RoundUp(CeilDiv(rows, inner), one_will_do ? 1 : 4);
    }
    blocks_per_slice_ = CeilDiv(inner, width_);
    blocks_ = CeilDiv(outer, slices_) * blocks_per_slice_;
  }

  // Transposes each of `count` dense matrices.
  void Transpose(int64_t count, int64_t height, int64_t width, const void* src, void* dst) const {
    const int64_t area = height * width;
    reorder_->copy({{count, area, area}, {width, 1, height}, {height, width, 1}}, computed_bytes_,
                   src, dst);
  }

  void RunWidened(RowTask task, float* tile, float* stage) const {
    const RowBlock original = task.block;
    // A block of less than the full width lies in one slice, as a run for each position.
    const bool whole = original.width == original.inner;
    const int64_t runs = whole ? 1 : original.axis;
    const int64_t run = whole ? original.outer * original.axis * original.inner : original.width;
    const int64_t stride_bytes = original.inner * bytes_;
    task.block.inner = original.width;
    for (int input = 0; input < 2 && original.inputs[input] != nullptr; ++input) {
      float* floats = tile + input * BlockFloats();
      task.block.inputs[input] = floats;
      for (int64_t i = 0; i < runs; ++i) {
        cast_->to_float(job_.dtype, Advance(original.inputs[input], i * stride_bytes),
                        floats + i * run, run);
      }
    }
    if (original.output != nullptr) task.block.output = tile;
    RunBlock(task, stage);
    for (int64_t i = 0; original.output != nullptr && i < runs; ++i) {
      cast_->from_float(job_.dtype, tile + i * run, Advance(original.output, i * stride_bytes),
                        run);
    }
  }

  void RunBlock(const RowTask& task, float* stage) const {
    stage == nullptr ? kernel_(task) : RunStaged(task, stage);
  }

  void RunStaged(RowTask task, float* stage) const {
    const int64_t stage_size = BlockFloats();
    const RowBlock original = task.block;
    RowBlock& staged = task.block;
    const bool short_rows = staging_ == Staging::kShortRows;
    const int64_t count = short_rows ? 1 : original.outer;
    const int64_t height = short_rows ? original.outer : original.axis;
    const int64_t width = short_rows ? original.axis : original.inner;
    staged.outer = short_rows ? 1 : original.outer * original.inner;
    staged.inner = staged.width = short_rows ? original.outer : 1;
    for (int input = 0; input < 2 && original.inputs[input] != nullptr; ++input) {
      staged.inputs[input] = stage + input * stage_size;
      Transpose(count, height, width, original.inputs[input], stage + input * stage_size);
    }
    if (original.output != nullptr) staged.output = stage;
    kernel_(task);
    if (original.output != nullptr) Transpose(count, width, height, stage, original.output);
  }

  const RowJob& job_;
  RowKernel kernel_;
  int64_t bytes_;
  int64_t computed_bytes_;
  Staging staging_;
  const ReorderKernels* reorder_ = nullptr;
  const CastKernels* cast_ = nullptr;
  // The largest block.
  int64_t slices_;
  int64_t width_;
  int64_t blocks_per_slice_ = 1;
  int64_t blocks_ = 1;
};

// Each run of blocks adds to totals of its own, and those are then added in order.
void RunWithTotals(const RowJob& job, const RowRunner& runner, int64_t cycles) {
  constexpr int64_t kMaxRuns = 64;
  // A run must have enough rows to pay for clearing and merging its totals.
  const int64_t runs = Clamp(Min(job.shape.rows() / 16, job.shape.size() / (4 * kBlockElements)), 1,
                             Min(kMaxRuns, runner.blocks()));
  const int type = ComputeType(job.dtype);
  const int64_t total_bytes = RoundUp(job.shape.axis * ElementBytes(type), 64);
  const int64_t run_bytes = job.total_count * total_bytes;
  Scratch scratch;
  void* partial = scratch.TakeBytes(runs * run_bytes);
  ParallelForEach(runs, cycles, [&](int64_t run) {
    void* totals = Advance(partial, run * run_bytes);
    std::memset(totals, 0, run_bytes);
    runner.Run(EvenPart(runner.blocks(), runs, run), totals, total_bytes);
  });
  for (int total = 0; total < job.total_count; ++total) {
    if (job.totals[total] == nullptr) continue;
    const void* parts[kMaxRuns];
    for (int64_t run = 0; run < runs; ++run) {
      parts[run] = Advance(partial, run * run_bytes + total * total_bytes);
    }
    if (runs == 1) {
      std::memcpy(job.totals[total], parts[0], job.shape.axis * ElementBytes(type));
    } else {
      RunSum(type, parts, runs, job.totals[total], job.shape.axis);
    }
  }
}

}  // namespace

void RunRows(const RowJob& job, RowKernel kernel) {
  const int type = ComputeType(job.dtype);
  if (job.shape.size() == 0) {
    for (void* total : job.totals) {
      if (total != nullptr) std::memset(total, 0, job.shape.axis * ElementBytes(type));
    }
    return;
  }
  const auto [outer, axis, inner] = job.shape;
  if (inner == 1 && type == job.dtype && job.total_count == 0 && outer * axis <= kBlockElements &&
      ChooseStaging(job) == Staging::kNone) {
    // One block that needs no scratch memory, where planning would cost as much as the kernel.
    return kernel(
        {{outer, axis, 1, 1, {job.inputs[0], job.inputs[1]}, job.output, nullptr}, 0, {}});
  }
  const RowRunner runner(job, kernel);
  const int64_t cycles = KernelCycles(type, job.shape.size(), job.cycles_per_vector);
  if (job.total_count > 0) return RunWithTotals(job, runner, cycles);
  ParallelFor(runner.blocks(), cycles, [&](int64_t begin, int64_t end) {
    runner.Run({begin, end}, nullptr, 0);
  });
}

}  // namespace dnnl_ops
