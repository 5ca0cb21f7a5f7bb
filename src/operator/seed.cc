#include "operator/seed.h"

#include <atomic>

#include "dnnl_ops/registry.h"

namespace dnnl_ops {
namespace {

// Odd and large, so that the draws after nearby seeds do not repeat one another.
constexpr uint64_t kSeedStep = 0xd1342543de82ef95;
std::atomic<uint64_t> next_seed{0};

}  // namespace

void SetRandomSeed(uint64_t seed) { next_seed = seed; }

uint64_t DrawSeed(const OpContext& ctx) {
  if (!ctx.seed) return next_seed.fetch_add(kSeedStep);
  // Mixed, since a host that counts in the generator's own steps would get overlapping draws.
  return (*ctx.seed ^ *ctx.seed >> 32) * kSeedStep;
}

uint64_t SeedSequence::Next(const std::string& node) {
  return seed_ + std::hash<std::string>()(node) + ++draws_[node] * kSeedStep;
}

}  // namespace dnnl_ops
