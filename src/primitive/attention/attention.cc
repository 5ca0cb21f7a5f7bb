#include "primitive/attention/attention.h"

#include <optional>

#include "kernels/attention/attention.h"
#include "kernels/attention/toolkit.h"
#include "primitive/cache.h"

namespace dnnl_ops {
namespace {

using attention::Problem;

struct Attention : Primitive {
  struct Desc {
    int32_t dtype;
    // Only the gradients have products that fast math changes.
    int32_t is_fast_backward;
  };

  static Attempt<Attention> Blocked(Target target, bool pairs) {
    auto blocked = std::make_unique<Attention>();
    blocked->tools.emplace(target, pairs);
    return blocked;
  }
  static Attempt<Attention> TryPairs(const Desc& desc, Target target) {
    if (desc.dtype != kBfloat16 || desc.is_fast_backward == 0)
      return "not a gradient of bfloat16 in fast math";
    if (!brgemm::MultipliesPairs(target, brgemm::Addressing::kRowMajor, VectorLanes(target.isa)))
      return "no gain from pairs";
    return Blocked(target, true);
  }
  static Attempt<Attention> TryBlocked(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64 has no vector kernels";
    return Blocked(target, false);
  }
  static Attempt<Attention> TryFloat64(const Desc& /*desc*/, Target /*target*/) {
    return std::make_unique<Attention>();
  }

  // Empty for float64.
  std::optional<attention::Toolkit> tools;
};

constexpr Implementation<Attention> kImplementations[] = {
    {"attention-pairs", Engine::kGenerated, &Attention::TryPairs},
    {"attention", Engine::kGenerated, &Attention::TryBlocked},
    {"attention:float64", Engine::kScalar, &Attention::TryFloat64},
};

}  // namespace

void RunAttention(const Problem& problem) {
  const auto chosen = GetPrimitive<Attention>({problem.query.rows.dtype, 0}, kImplementations);
  chosen->tools ? attention::Forward(*chosen->tools, problem) : attention::ForwardFloat64(problem);
}

void RunAttentionBackward(const Problem& problem, MathMode math) {
  const auto chosen = GetPrimitive<Attention>(
      {problem.query.rows.dtype, math == MathMode::kFast ? 1 : 0}, kImplementations);
  chosen->tools ? attention::Backward(*chosen->tools, problem)
                : attention::BackwardFloat64(problem);
}

}  // namespace dnnl_ops
