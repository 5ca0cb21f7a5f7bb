// Runs a plan. One thread at a time may use an executor.
#pragma once

#include <vector>

#include "graph/plan/plan.h"
#include "runtime/held_team.h"

namespace dnnl_ops::graph {

class Executor {
 public:
  // The plan must outlive it.
  explicit Executor(const Plan& plan);

  // `arena` has plan.arena_bytes. Nothing is allocated but the results, unless there is a report.
  // `outputs` is empty, or has for each result an array of its planned layout or none.
  std::vector<NDArray> Run(const std::vector<NDArray>& inputs, std::vector<NDArray> outputs,
                           char* arena, RunReport* report);

 private:
  struct Arguments {
    std::vector<NDArray> inputs;
    std::vector<OpReqType> req;
    std::vector<NDArray> outputs;
  };
  struct Binding {
    NDArray* array;
    const Place* place;
  };

  void Bind(const Place& place, NDArray* array);
  void RunSteps(const char* arena, RunReport* report);

  const Plan& plan_;
  std::vector<Arguments> arguments_;
  // Arguments that wrap memory whose address differs from run to run.
  std::vector<Binding> wrapped_;
  // Arguments that are the caller's own arrays, whose packs and versions matter.
  std::vector<Binding> lent_;
  TeamHolder team_;
};

// Everything but the kernels and the times.
RunReport DescribePlan(const Plan& plan);

}  // namespace dnnl_ops::graph
