// One run of a graph: its blocks, stage by stage, over a frame that holds the values between
// stages.
#pragma once

#include <vector>

#include "graph/run/report.h"
#include "graph/run/stages.h"

namespace dnnl_ops::graph {

// An input that is a cache, and the output that is to follow it.
struct CarriedCache {
  Cache* cache;
  size_t input;
  size_t output;
};

// One thread at a time may use a runner. One that has thrown must be dropped.
class Runner {
 public:
  // Both must outlive it.
  Runner(Stages* stages, const Interface* interface);

  // `targets` is empty, or has for each output none or the array to write it into. The output of
  // one of `caches` may be what that cache has lengthened. `seeds` is null in a run without a seed.
  std::vector<NDArray> Run(const std::vector<NDArray>& inputs, const std::vector<NDArray>& targets,
                           const std::vector<CarriedCache>& caches, SeedSequence* seeds,
                           RunReport* report);

 private:
  void Set(size_t value, Datum datum);
  void RunBlock(size_t block);
  // False if the frame's arrays fail one of its guards.
  bool TryVariant(Variant& variant);
  void WriteIntoTargets(const CompiledStage& stage, Executor& executor);
  void Export(const CompiledStage& stage, const Executor& executor);
  void Act(const Definition& node);
  NDArray Deliver(size_t output, NDArray result) const;

  Stages& stages_;
  const Source& source_;
  const Interface& interface_;
  // An entry for each value of the source, and a list of those that this run has set.
  Data frame_;
  std::vector<bool> is_listed_;
  std::vector<size_t> listed_;
  // Also for each value, and null but for an input.
  std::vector<Cache*> caches_;
  // For each output.
  std::vector<Cache*> output_caches_;
  // The first output that each value is.
  std::unordered_map<size_t, size_t> output_of_;
  const std::vector<NDArray>* targets_ = nullptr;
  SeedSequence* seeds_ = nullptr;
  std::optional<Reporter> reporter_;
};

}  // namespace dnnl_ops::graph
