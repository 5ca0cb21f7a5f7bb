#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "dnnl_ops/op_types.h"

namespace dnnl_ops {

// The seed of one call's random numbers: from its own, or else from the sequence that
// SetRandomSeed restarts.
uint64_t DrawSeed(const OpContext& ctx);

// Gives each random step of a graph's run a seed of its own. Steps are counted by their node's
// name, so that a node keeps its numbers when others are left out.
class SeedSequence {
 public:
  explicit SeedSequence(uint64_t seed) : seed_(seed) {}

  uint64_t Next(const std::string& node);

 private:
  uint64_t seed_;
  std::map<std::string, uint64_t> draws_;
};

}  // namespace dnnl_ops
