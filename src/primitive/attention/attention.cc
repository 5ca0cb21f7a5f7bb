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
  };

  static Attempt<Attention> TryBlocked(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64 has no vector kernels";
    auto blocked = std::make_unique<Attention>();
    blocked->tools.emplace(target);
    return blocked;
  }
  static Attempt<Attention> TryFloat64(const Desc& /*desc*/, Target /*target*/) {
    return std::make_unique<Attention>();
  }

  // Empty for float64.
  std::optional<attention::Toolkit> tools;
};

constexpr Implementation<Attention> kImplementations[] = {
    {"attention", Engine::kGenerated, &Attention::TryBlocked},
    {"attention:float64", Engine::kScalar, &Attention::TryFloat64},
};

}  // namespace

void RunAttention(const Problem& problem) {
  const auto chosen = GetPrimitive<Attention>({problem.query.rows.dtype}, kImplementations);
  chosen->tools ? attention::Forward(*chosen->tools, problem) : attention::ForwardFloat64(problem);
}

void RunAttentionBackward(const Problem& problem) {
  const auto chosen = GetPrimitive<Attention>({problem.query.rows.dtype}, kImplementations);
  chosen->tools ? attention::Backward(*chosen->tools, problem)
                : attention::BackwardFloat64(problem);
}

}  // namespace dnnl_ops
