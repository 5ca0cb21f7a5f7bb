// Sizes and runs one compiled stage. One thread at a time may use an executor.
#pragma once

#include <optional>
#include <vector>

#include "graph/plan/planner.h"
#include "graph/run/cache.h"
#include "operator/seed.h"
#include "runtime/held_team.h"
#include "runtime/memory.h"

namespace dnnl_ops::graph {

class Executor {
 public:
  // The schedule must outlive it.
  explicit Executor(const Schedule& schedule);

  // The caller fills these before Size, and empties them after Run.
  std::vector<NDArray> inputs;
  // For each input, null or the cache whose array it is.
  std::vector<Cache*> caches;
  // For each result, an array of its planned layout or none. Run leaves the results here.
  std::vector<NDArray> outputs;

  // Plans for the inputs, unless the last plan suits them. False if they fail a guard.
  bool Size();
  const Plan& plan() const { return planner_.plan(); }
  // Whether the next run needs this step of the plan.
  bool Needs(const Step& step) const { return is_new_ || !step.follows_sizes; }
  // Nothing is allocated but the results. `steps` is null, or has an entry for each that it needs,
  // which gets its kernels and its time since `start`. `seeds` is null in a run without a seed.
  void Run(SeedSequence* seeds, RunReport::Step* steps, double start);

 private:
  bool HasPlannedLayouts() const;
  // False if the plan has them otherwise.
  bool LengthenCaches();
  void Bind();
  void RunSteps(const char* arena, SeedSequence* seeds, RunReport::Step* steps, double start);

  const Schedule& schedule_;
  Planner planner_;
  // Those of the plan, if there is one.
  std::optional<std::vector<dim_t>> sizes_;
  std::vector<bool> is_opaque_;
  std::vector<const NDArray*> lengthened_;
  std::vector<dim_t> new_sizes_;
  SizeTable::Workspace workspace_;

  // For each of the plan's operands.
  std::vector<NDArray> arguments_;
  std::vector<OpReqType> requests_;
  // The constant that each is, or null. Comparing these spares a look at the weights.
  std::vector<const NDArray*> constants_;
  // Handles for memory whose address differs from run to run, and the places of those in use.
  std::vector<NDArray> wrappers_;
  std::vector<int> wrapped_places_;
  std::vector<int> wrapper_of_place_;
  // Operands that are the caller's own arrays, whose packs and versions matter.
  std::vector<int> lent_operands_;
  Buffer kept_;
  // The schedule's, with the seed of the latest random step.
  OpContext context_;
  // A host's operator does not expect to be inside an OpenMP region, so no team is held for it.
  const bool runs_host_code_;
  TeamHolder team_;
  // Whether the plan has yet to run.
  bool is_new_ = true;
};

// Of a steady clock.
double Seconds();

}  // namespace dnnl_ops::graph
