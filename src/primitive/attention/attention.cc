#include "primitive/attention/attention.h"

#include "kernels/attention/attention.h"
#include "kernels/attention/toolkit.h"
#include "primitive/cache.h"

namespace dnnl_ops {
namespace {

using attention::Problem;

class Attention : public Primitive {
 public:
  struct Desc {
    int32_t dtype;
  };
  virtual void Forward(const Problem& problem) const = 0;
  virtual void Backward(const Problem& problem) const = 0;
};

class BlockedAttention final : public Attention {
 public:
  static Attempt<Attention> TryCreate(const Desc& desc, Target target) {
    if (desc.dtype == kFloat64) return "float64 has no vector kernels";
    return std::make_unique<BlockedAttention>(target);
  }

  explicit BlockedAttention(Target target) : tools_(target) {}

  void Forward(const Problem& problem) const override { attention::Forward(tools_, problem); }
  void Backward(const Problem& problem) const override { attention::Backward(tools_, problem); }

 private:
  attention::Toolkit tools_;
};

class Float64Attention final : public Attention {
 public:
  static Attempt<Attention> TryCreate(const Desc& /*desc*/, Target /*target*/) {
    return std::make_unique<Float64Attention>();
  }

  void Forward(const Problem& problem) const override { attention::ForwardFloat64(problem); }
  void Backward(const Problem& problem) const override { attention::BackwardFloat64(problem); }
};

constexpr Implementation<Attention> kImplementations[] = {
    {"attention", Engine::kGenerated, &BlockedAttention::TryCreate},
    {"attention:float64", Engine::kScalar, &Float64Attention::TryCreate},
};

}  // namespace

void RunAttention(const Problem& problem) {
  GetPrimitive<Attention>({problem.query.rows.dtype}, kImplementations)->Forward(problem);
}

void RunAttentionBackward(const Problem& problem) {
  GetPrimitive<Attention>({problem.query.rows.dtype}, kImplementations)->Backward(problem);
}

}  // namespace dnnl_ops
