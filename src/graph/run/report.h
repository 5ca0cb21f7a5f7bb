// A run in the terms of the public RunReport.
#pragma once

#include <unordered_map>
#include <vector>

#include "graph/compile/stage.h"
#include "graph/run/executor.h"

namespace dnnl_ops::graph {

class Reporter {
 public:
  Reporter(const Source& source, RunReport* report);

  RunReport& report() { return report_; }
  // Adds everything but the kernels and the times, and returns the first of the new steps.
  RunReport::Step* AddStage(const CompiledStage& stage, const Executor& executor);
  // Its values were written by no step.
  void NoteActor(const Definition& node);
  void AddOutput(size_t value, const NDArray& array);
  // When the first stage began.
  double start() const { return start_; }

 private:
  const Source& source_;
  RunReport& report_;
  // The values that steps of earlier stages wrote.
  std::unordered_map<size_t, RunReport::Operand> written_;
  double start_ = 0;
};

}  // namespace dnnl_ops::graph
