// A workspace holds [layer][direction]{states, cells, saved gates}, then [layer]{output, mask}.
#include "primitive/rnn/tape.h"

#include <utility>

#include "primitive/elementwise/binary.h"

namespace dnnl_ops::rnn {
namespace {

int64_t CellColumns(const Desc& desc) { return desc.is_lstm() ? desc.hidden : 0; }

// A projection's input follows the gates.
int64_t SavedColumns(const Desc& desc) {
  return desc.gates() == 1 ? 0 : (kSavedGates + (desc.projection > 0 ? 1 : 0)) * desc.hidden;
}

int64_t TapeSize(const Problem& problem) {
  const Desc& desc = problem.desc;
  return problem.batch * ((problem.steps + 1) * (desc.state() + CellColumns(desc)) +
                          problem.steps * SavedColumns(desc));
}

int64_t OutputSize(const Problem& problem) {
  return problem.steps * problem.batch * problem.desc.output();
}

int64_t InnerOffset(const Problem& problem, int64_t layer) {
  return problem.desc.layers * problem.desc.directions * TapeSize(problem) +
         layer * (problem.dropout.rate > 0 ? 2 : 1) * OutputSize(problem);
}

}  // namespace

int64_t WorkspaceSize(const Problem& problem) {
  return OutputSize(problem) == 0 ? 0 : InnerOffset(problem, problem.desc.layers - 1);
}

Tape::Tape(const Problem& problem, int64_t direction, bool whole)
    : batch_(problem.batch),
      halfway_column_((problem.desc.is_lstm() ? kSavedGates : kResetOperand) * problem.desc.hidden),
      descends_(problem.reverse || direction == 1),
      whole_(whole),
      projects_(problem.desc.projection > 0) {}

Tape::Tape(const Problem& problem, const void* workspace, int64_t layer, int64_t direction)
    : Tape(problem, direction, true) {
  const Desc& desc = problem.desc;
  int64_t offset = (layer * desc.directions + direction) * TapeSize(problem);
  const auto take = [&](int64_t steps, int64_t columns) {
    const Matrix taken = Matrix(desc.dtype, columns > 0 ? workspace : nullptr, columns);
    return taken.From(0, std::exchange(offset, offset + steps * batch_ * columns));
  };
  states_ = take(problem.steps + 1, desc.state());
  cells_ = take(problem.steps + 1, CellColumns(desc));
  saved_ = take(problem.steps, SavedColumns(desc));
}

Tape::Tape(const Problem& problem, Scratch& scratch, int64_t direction)
    : Tape(problem, direction, false) {
  const Desc& desc = problem.desc;
  states_ = Matrix::Dense(scratch, desc.dtype, 2 * batch_, desc.state());
  if (desc.is_lstm()) cells_ = Matrix::Dense(scratch, desc.dtype, 2 * batch_, desc.hidden);
  if (projects_ || desc.cell == rnn::Cell::kResetFirstGru) {
    saved_ = Matrix::Spread(scratch, desc.dtype, batch_, SavedColumns(desc));
  }
}

void Tape::Describe(int64_t time, CellFormula formula, CellStep* step) const {
  if (projects_ && formula == kLstmFormula) {
    step->next_state = Halfway(time);
  } else {
    step->state = State(time);
    step->next_state = NextState(time);
  }
  if (formula == kLinearFormula) return;
  step->cell = Cell(time);
  step->next_cell = NextCell(time);
  step->saved = Saved(time);
}

Matrix InnerOutput(const Problem& problem, const void* workspace, int64_t layer) {
  return Matrix(problem.desc.dtype, workspace, problem.desc.output())
      .From(0, InnerOffset(problem, layer));
}

Matrix DropoutMask(const Problem& problem, const void* workspace, int64_t layer) {
  return InnerOutput(problem, problem.dropout.rate > 0 ? workspace : nullptr, layer)
      .From(problem.steps * problem.batch);
}

void ApplyMask(const Problem& problem, const Matrix& mask, const Matrix& values) {
  const Layout flat = Layout::Plain({OutputSize(problem)});
  RunBinary(BinaryKind::kMul, 0, values.dtype, {values.data, values.dtype, &flat},
            {mask.data, mask.dtype, &flat}, {values.data, values.dtype, &flat});
}

}  // namespace dnnl_ops::rnn
