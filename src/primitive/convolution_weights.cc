// The weight gradient of a convolution.
#include "dnnl_ops/types.h"
#include "kernels/conv/depthwise/depthwise.h"
#include "kernels/conv/float64.h"
#include "kernels/conv/gather.h"
#include "kernels/conv/patches.h"
#include "kernels/conv/winograd/choice.h"
#include "kernels/conv/winograd/weight_gradient.h"
#include "primitive/cache.h"
#include "primitive/convolution.h"
#include "runtime/log.h"

namespace dnnl_ops {
namespace {

conv::Correlation Forward(const ConvolutionDesc& desc) {
  return {desc.shape, conv::Direction::kForward};
}

class WeightGradient : public Primitive {
 public:
  using Desc = ConvolutionDesc;
  virtual void Run(const void* src, const void* dst_grad, void* weights_grad,
                   void* bias_grad) const = 0;
};

template <typename Plan>
class Float32 final : public WeightGradient {
 public:
  explicit Float32(Plan plan) : plan_(std::move(plan)) {}

  void Run(const void* src, const void* dst_grad, void* weights_grad,
           void* bias_grad) const override {
    plan_.Run(conv::WeightGradientArgs{
        static_cast<const float*>(src), static_cast<const float*>(dst_grad),
        static_cast<float*>(weights_grad), static_cast<float*>(bias_grad)});
  }
  size_t bytes() const override { return sizeof(*this) + sizeof(conv::Phase); }

 private:
  Plan plan_;
};

template <typename Plan>
Attempt<WeightGradient> Accept(Plan plan) {
  return std::make_unique<Float32<Plan>>(std::move(plan));
}

struct WinogradPlan {
  void Run(const conv::WeightGradientArgs& args) const {
    if (tiled.Run(args)) return;
    NoteKernel("patches-weights, after a value that is not finite");
    direct.Run(args);
  }

  conv::winograd::WeightGradient tiled;
  conv::PatchWeightGradient direct;
};

class Float64 final : public WeightGradient {
 public:
  explicit Float64(const Desc& desc) : forward_(Forward(desc)) {}

  void Run(const void* src, const void* dst_grad, void* weights_grad,
           void* bias_grad) const override {
    conv::WeightGradientFloat64(
        forward_, static_cast<const double*>(src), static_cast<const double*>(dst_grad),
        static_cast<double*>(weights_grad), static_cast<double*>(bias_grad));
  }

 private:
  conv::Correlation forward_;
};

Attempt<WeightGradient> TryFloat64(const ConvolutionDesc& desc, Target /*target*/) {
  if (desc.dtype != kFloat64) return "not float64";
  return std::make_unique<Float64>(desc);
}

Attempt<WeightGradient> TryDepthwise(const ConvolutionDesc& desc, Target target) {
  if (const char* reason = conv::Depthwise::Declines(desc.shape)) return reason;
  return Accept(conv::Depthwise(Forward(desc), true, target));
}

Attempt<WeightGradient> TryGather(const ConvolutionDesc& desc, Target target) {
  if (const char* reason = conv::Gather::Declines(desc.shape)) return reason;
  return Accept(conv::Gather(desc.shape, desc.plain_source != 0, target));
}

Attempt<WeightGradient> TryWinograd(const ConvolutionDesc& desc, Target target) {
  if (desc.math == MathMode::kStrict) return "strict math";
  const conv::Correlation forward = Forward(desc);
  const auto tilings = ChooseTilings(forward, conv::winograd::Task::kWeightGradient, target.isa);
  if (tilings.empty()) return "it would not be faster";
  return Accept(WinogradPlan{{forward, tilings.front(), target}, {desc.shape, target}});
}

Attempt<WeightGradient> TryPatches(const ConvolutionDesc& desc, Target target) {
  return Accept(conv::PatchWeightGradient(desc.shape, target));
}

constexpr Implementation<WeightGradient> kImplementations[] = {
    {"convolution-weights:float64", Engine::kScalar, &TryFloat64},
    {"depthwise-weights", Engine::kGenerated, &TryDepthwise},
    {"gather-weights", Engine::kGenerated, &TryGather},
    {"winograd-weights", Engine::kGenerated, &TryWinograd},
    {"patches-weights", Engine::kGenerated, &TryPatches},
};

}  // namespace

void RunConvolutionBackwardWeights(const ConvolutionDesc& desc, const void* src,
                                   const void* dst_grad, void* weights_grad, void* bias_grad) {
  GetPrimitive(desc, kImplementations)->Run(src, dst_grad, weights_grad, bias_grad);
}

}  // namespace dnnl_ops
