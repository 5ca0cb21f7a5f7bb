// Runs a layer's steps, forward or backward, and divides them among threads.
//
// A pass goes through time in chunks. The products that do not depend on the step before are done
// for a whole chunk at once, and their results stay in the caches.
#pragma once

#include "primitive/rnn/plan.h"

namespace dnnl_ops::rnn {

// The order in which a pass takes the steps of one direction. Steps are counted in that order.
struct Timeline {
  int64_t Time(int64_t step) const { return descends ? steps - 1 - step : step; }
  // Where a step lies in a buffer that holds one chunk in the order of time.
  int64_t Slot(int64_t step) const { return descends ? chunk - 1 - step % chunk : step % chunk; }
  // The step that is the first in time.
  int64_t Earliest(Range part) const { return descends ? part.end - 1 : part.begin; }

  int64_t steps;
  int64_t chunk;
  bool descends;
};

// A product, and the cell that takes it.
struct Stage {
  // Null stands for zeros.
  Matrix source;
  CellFunction cell;
  CellFunction idle;
  int64_t time;
  CellStep step;
};

class LayerPass {
 public:
  LayerPass(const LayerPass&) = delete;
  LayerPass& operator=(const LayerPass&) = delete;

 protected:
  LayerPass(const Problem& problem, const Plan& plan)
      : problem_(problem), desc_(problem.desc), plan_(plan) {}
  ~LayerPass() = default;

  virtual Stage Describe(int64_t direction, int64_t step, int stage) const = 0;
  // Runs the first `stages` stages of each of `steps`, in all directions.
  void RunSteps(Range steps, int stages) const;

  const Problem& problem_;
  const Desc& desc_;
  const Plan& plan_;
  Operand operands_[kMostDirections][kMostStages] = {};

 private:
  int64_t StepCycles(int64_t rows, int stages) const;
  void ApplyCell(const Stage& stage, GateRows product, Range rows, Range units) const;
  void RunStage(int64_t direction, int64_t step, int stage, Range rows, Range grains) const;
  void RunByRows(Range steps, int stages, int workers, int64_t row_parts) const;
  void RunByUnits(Range steps, int stages) const;
};

}  // namespace dnnl_ops::rnn
