#include "primitive/rnn/steps.h"

#include <numeric>

#include "runtime/partition.h"

namespace dnnl_ops::rnn {
namespace {

// Starting the workers, joining them, and handing the new state from core to core.
constexpr int64_t kJoinCycles = 5000;

// How many grains of units to multiply before the cell takes them. Pieces that fit L1 measured up
// to a tenth slower on Zen 3: their rows are too short for the hardware to prefetch the cell's
// arrays.
int64_t PieceGrains(const GateProduct& product, int64_t rows) {
  const int64_t floats = CurrentTuning().L2Share(50);
  return Max(1, floats / (rows * product.gates() * product.grain()));
}

}  // namespace

int64_t LayerPass::StepCycles(int64_t rows, int stages) const {
  int64_t cycles = 0;
  for (int stage = 0; stage < stages; ++stage) cycles += operands_[0][stage].product->Cycles(rows);
  return cycles;
}

void LayerPass::ApplyCell(const Stage& stage, GateRows product, Range rows, Range units) const {
  if (problem_.lengths == nullptr) return stage.cell(stage.step, product, rows, units);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const CellFunction cell = stage.time < problem_.lengths[row] ? stage.cell : stage.idle;
    cell(stage.step, product, {row, row + 1}, units);
    product.data = Advance(product.data, product.stride * ElementBytes(desc_.dtype));
  }
}

void LayerPass::RunStage(int64_t direction, int64_t step, int stage_index, Range rows,
                         Range grains) const {
  const Stage stage = Describe(direction, step, stage_index);
  const Operand& operand = operands_[direction][stage_index];
  const GateProduct& product = *operand.product;
  const bool whole = operand.packed == nullptr;
  const int64_t block_rows = whole ? rows.size() : EvenChunk(rows.size(), GateProduct::kMostRows);
  const int64_t piece_grains =
      whole ? grains.size() : EvenChunk(grains.size(), PieceGrains(product, block_rows));
  const int64_t pieces = CeilDiv(grains.size(), piece_grains);
  // What one step read last is still in the cache when the next reads it first.
  const bool descending = step % 2 != 0;

  Scratch scratch;
  const Matrix tile = Matrix::Spread(scratch, desc_.dtype, block_rows,
                                     product.Columns(piece_grains * product.grain()));
  if (stage.source.data == nullptr) tile.CopyRows({}, block_rows);
  ForEachPiece(rows, block_rows, [&](Range block) {
    for (int64_t i = 0; i < pieces; ++i) {
      const int64_t first = grains.begin + (descending ? pieces - 1 - i : i) * piece_grains;
      const Range units = product.Units({first, Min(grains.end, first + piece_grains)});
      if (stage.source.data != nullptr) {
        operand.Multiply(stage.source.From(block.begin), block.size(), units, tile, descending);
      }
      ApplyCell(stage, operand.Gates(tile), block, units);
    }
  });
}

// Directions and sequences do not depend on one another, so a worker takes its own through all
// steps.
void LayerPass::RunByRows(Range steps, int stages, int workers, int64_t row_parts) const {
  RunWorkers(workers, [&](int worker) {
    const Range tasks = EvenPart(desc_.directions * row_parts, workers, worker);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t direction = task / row_parts;
      const Range rows = EvenPart(problem_.batch, row_parts, task % row_parts);
      for (int64_t step = steps.begin; step < steps.end; ++step) {
        for (int stage = 0; stage < stages; ++stage) {
          RunStage(direction, step, stage, rows, {0, operands_[0][stage].product->Grains()});
        }
      }
    }
  });
}

// The workers join after each stage. Each has the same share of the weights in every step.
void LayerPass::RunByUnits(Range steps, int stages) const {
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    for (int stage = 0; stage < stages; ++stage) {
      const GateProduct& product = *operands_[0][stage].product;
      ParallelForOuter(desc_.directions, product.Grains(),
                       desc_.directions * product.Cycles(problem_.batch),
                       [&](int64_t direction, Range grains) {
                         RunStage(direction, step, stage, {0, problem_.batch}, grains);
                       });
    }
  }
}

void LayerPass::RunSteps(Range steps, int stages) const {
  const int64_t directions = desc_.directions;
  const int64_t step_cycles = directions * StepCycles(problem_.batch, stages);
  const int workers = WorkersFor(steps.size() * step_cycles);
  // A product with weights that are not packed finds its own threads.
  const bool packed =
      operands_[0][0].packed != nullptr && operands_[0][stages - 1].packed != nullptr;
  if (workers == 1 || !packed) return RunByRows(steps, stages, 1, 1);

  const int64_t row_parts = Min(problem_.batch, workers / std::gcd(workers, directions));
  const int64_t tasks = directions * row_parts;
  const int64_t by_rows =
      CeilDiv(tasks, workers) * StepCycles(CeilDiv(problem_.batch, row_parts), stages);
  // The last grain may be short, so the longest share is counted in whole ones.
  const GateProduct& product = *operands_[0][0].product;
  const int64_t units = directions * product.units();
  const int64_t share =
      Min(units, CeilDiv(directions * product.Grains(), WorkersFor(step_cycles)) * product.grain());
  const int64_t by_units = ShareOf(step_cycles, share, units) + stages * kJoinCycles;
  if (by_units < by_rows) return RunByUnits(steps, stages);
  RunByRows(steps, stages, static_cast<int>(Min(workers, tasks)), row_parts);
}

}  // namespace dnnl_ops::rnn
