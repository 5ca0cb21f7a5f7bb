#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dnnl_ops/graph.h"
#include "stress/problem.h"

namespace dnnl_ops::test {

// A problem with arrays and a way of calling, which all follow from a seed. Any number of threads
// may run it at once, and they share its inputs.
class Trial {
 public:
  enum class Way { kAllocating, kIntoOutputs, kGraph };

  // The problem must fit in memory, but need not be valid. A graph needs valid attributes.
  Trial(Problem problem, Way way, uint64_t seed);

  // Returns the outputs, and then the inputs that an operator may change.
  std::vector<NDArray> Run(const NodeAttrs& attrs) const;
  // A hash of the results, or kRefused and the error's message.
  std::string Outcome() const;
  static std::string Digest(const std::vector<NDArray>& results);

  const Problem& problem() const { return problem_; }

  static constexpr const char* kRefused = "refused: ";

 private:
  Problem problem_;
  Way way_;
  OpContext ctx_;
  std::vector<NDArray> inputs_;
  std::vector<OpReqType> req_;
  std::optional<CompiledGraph> graph_;
};

}  // namespace dnnl_ops::test
