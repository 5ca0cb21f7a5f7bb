// Checks a run's arguments, and lends it a runner of its own.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "graph/run/run_memory.h"
#include "graph/run/runner.h"

namespace dnnl_ops::graph {

class Engine {
 public:
  using Names = std::vector<std::string>;

  Engine(Graph graph, Interface interface, const CompileOptions& options);

  const Graph& graph() const { return graph_; }
  const Interface& interface() const { return interface_; }

  // As Runner::Run.
  std::vector<NDArray> Run(const std::vector<NDArray>& inputs, const std::vector<NDArray>& targets,
                           const std::vector<CarriedCache>& caches, SeedSequence* seeds,
                           RunReport* report);
  std::shared_ptr<Engine> Select(const Names& outputs, const Names& overridden);

 private:
  struct Selection {
    Names overridden;
    std::shared_ptr<Engine> engine;
  };

  std::vector<WriteAccess> OpenTargets(const std::vector<NDArray>& inputs,
                                       const std::vector<NDArray>& targets) const;

  const Graph graph_;
  const Interface interface_;
  Stages stages_;
  Pool<Runner> runners_;
  // The most recently used first. Guarded by LockName::kGraph.
  std::list<Selection> selections_;
  RunMemoryUser memory_user_;
};

}  // namespace dnnl_ops::graph
