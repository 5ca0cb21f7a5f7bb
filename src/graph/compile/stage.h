// A block runs as a chain of stages, and most blocks are one.
//
// A stage is all that can be sized before any of it runs. A node that needs an array's elements to
// know a size waits for the next stage, where that array is an input, and so does all that follows
// from the node. Control flow runs between two stages.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "graph/compile/script.h"
#include "graph/plan/schedule.h"

namespace dnnl_ops::graph {

// What a block has left to do: some definitions that have waited, and then its nodes from one on.
struct Remainder {
  size_t block;
  std::vector<uint32_t> waiting = {};
  size_t next_node = 0;

  bool operator<(const Remainder& other) const {
    return std::tie(block, next_node, waiting) <
           std::tie(other.block, other.next_node, other.waiting);
  }
};

// One compilation of a stage, which serves all inputs that meet its guards. It is immutable.
struct CompiledStage {
  // A value that later nodes read, or a result of the block.
  struct Export {
    size_t value;
    Facts facts;
    // One of these three says where it is.
    ConstantArray constant = nullptr;
    std::optional<size_t> input = std::nullopt;
    std::optional<size_t> output = std::nullopt;
    // If set, only the first entries along `axis` count, and this output says how many.
    std::optional<size_t> count = std::nullopt;
    int axis = 0;
  };

  // The values that are the schedule's inputs.
  std::vector<size_t> inputs;
  Schedule schedule;
  std::vector<Export> exports;
  // The definitions that act once the schedule has run.
  std::vector<size_t> actors;
  // The values that nothing needs after that.
  std::vector<size_t> released;
  std::optional<Remainder> next;
};

// `frame` has an entry for each value of the source, and its arrays are the examples.
void CompileStage(const Script& script, const CompileOptions& options, const Remainder& remainder,
                  const Data& frame, CompiledStage* stage);

}  // namespace dnnl_ops::graph
