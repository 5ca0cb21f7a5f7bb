#pragma once

#include <cstdint>

#include "dnnl_ops/op_types.h"

namespace dnnl_ops {

// The seed of one call's random numbers: from its own, or else from the sequence that
// SetRandomSeed restarts.
uint64_t DrawSeed(const OpContext& ctx);

// Gives each random step of a graph's run a seed of its own.
class SeedSequence {
 public:
  explicit SeedSequence(uint64_t seed) : next_(seed) {}

  uint64_t Next();

 private:
  uint64_t next_;
};

}  // namespace dnnl_ops
