// What a layer keeps of its steps: all of them in the workspace, or else only the latest.
#pragma once

#include "primitive/rnn/matrix.h"
#include "primitive/rnn/rnn.h"

namespace dnnl_ops::rnn {

// Of one direction. Each step has a row for each sequence, and steps lie in the order of time.
class Tape {
 public:
  Tape() = default;
  // The part of a workspace.
  Tape(const Problem& problem, const void* workspace, int64_t layer, int64_t direction);
  // Just enough to go from one step to the next.
  Tape(const Problem& problem, Scratch& scratch, int64_t direction);

  // Whether the forward pass goes from the last step to the first.
  bool descends() const { return descends_; }

  Matrix State(int64_t time) const { return Between(states_, descends_ ? time + 1 : time); }
  Matrix NextState(int64_t time) const { return Between(states_, descends_ ? time : time + 1); }
  Matrix Cell(int64_t time) const { return Between(cells_, descends_ ? time + 1 : time); }
  Matrix NextCell(int64_t time) const { return Between(cells_, descends_ ? time : time + 1); }
  Matrix Saved(int64_t time) const { return saved_.From(whole_ ? time * batch_ : 0); }
  // What the second stage multiplies by its weights.
  Matrix Halfway(int64_t time) const { return Saved(time).From(0, halfway_column_); }

  // Sets the arrays of a stage that both passes share.
  void Describe(int64_t time, CellFormula formula, CellStep* step) const;

 private:
  Tape(const Problem& problem, int64_t direction, bool whole);
  Matrix Between(const Matrix& states, int64_t boundary) const {
    return states.From((whole_ ? boundary : boundary % 2) * batch_);
  }

  int64_t batch_ = 0;
  int64_t halfway_column_ = 0;
  bool descends_ = false;
  bool whole_ = false;
  bool projects_ = false;
  Matrix states_, cells_, saved_;
};

// In a workspace, for each layer but the last: its output after dropout, and the factors that the
// dropout applied, which are null if its rate is 0.
Matrix InnerOutput(const Problem& problem, const void* workspace, int64_t layer);
Matrix DropoutMask(const Problem& problem, const void* workspace, int64_t layer);

// values *= mask, over a layer's output.
void ApplyMask(const Problem& problem, const Matrix& mask, const Matrix& values);

}  // namespace dnnl_ops::rnn
