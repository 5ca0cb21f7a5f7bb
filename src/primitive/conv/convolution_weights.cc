// The weight gradient of a convolution.
#include <algorithm>
#include <cmath>

#include "base/element_type.h"
#include "dnnl_ops/types.h"
#include "kernels/conv/depthwise/depthwise.h"
#include "kernels/conv/depthwise/multiplied.h"
#include "kernels/conv/float64.h"
#include "kernels/conv/gather.h"
#include "kernels/conv/patches.h"
#include "kernels/conv/winograd/choice.h"
#include "kernels/conv/winograd/weight_gradient.h"
#include "primitive/cache.h"
#include "primitive/conv/convolution.h"
#include "primitive/movement/reorder.h"
#include "primitive/movement/sum.h"
#include "runtime/log.h"
#include "runtime/scratch.h"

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
  size_t bytes() const override {
    if constexpr (std::is_same_v<Plan, conv::Depthwise> || std::is_same_v<Plan, conv::Multiplied>)
      return sizeof(*this) + plan_.bytes();
    return sizeof(*this) + sizeof(conv::Phase);
  }

 private:
  Plan plan_;
};

template <typename Plan>
Attempt<WeightGradient> Accept(Plan plan) {
  return std::make_unique<Float32<Plan>>(std::move(plan));
}

// For a plan that finds out from the values whether it gives the right sums.
template <typename Plan>
struct WithFallback {
  void Run(const conv::WeightGradientArgs& args) const {
    if (quick.Run(args)) return;
    NoteKernel("patches-weights, for values that need the textbook's sums");
    direct.Run(args);
  }

  Plan quick;
  conv::PatchWeightGradient direct;
};

// With few destination channels, the source's channels fill the vectors instead.
struct MirroredPlan {
  bool Run(const conv::WeightGradientArgs& args) const {
    const int64_t taps = shape.Taps();
    Scratch scratch;
    const int64_t count = shape.src_channels * shape.dst_channels * taps;
    float* mirrored = scratch.Take<float>(count);
    gather.Run(conv::WeightGradientArgs{args.dst_grad, args.src, mirrored, nullptr});
    // Here the source meets zeros beyond the edge of the destination.
    if (!std::all_of(mirrored, mirrored + count, [](float sum) { return std::isfinite(sum); })) {
      return false;
    }
    for (int64_t in = 0; in < shape.src_channels; ++in) {
      for (int64_t out = 0; out < shape.dst_channels; ++out, mirrored += taps) {
        std::reverse_copy(mirrored, mirrored + taps,
                          args.weights_grad + (out * shape.src_channels + in) * taps);
      }
    }
    if (args.bias_grad != nullptr) {
      RunChannelSum(kFloat32, args.dst_grad, shape.batch * shape.DstPixels(), shape.dst_channels, 1,
                    args.bias_grad);
    }
    return true;
  }

  ConvShape shape;
  conv::Gather gather;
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
  if (desc.shape.SrcPerGroup() == 16) return "products serve such wide groups better";
  conv::Depthwise plan(Forward(desc), conv::Depthwise::Use::kWeightGradient, desc.dtype, target);
  if (!plan.exists()) return "no generated kernel takes such groups or types";
  return Accept(std::move(plan));
}

Attempt<WeightGradient> TryMultiplied(const ConvolutionDesc& desc, Target target) {
  constexpr auto kForward = conv::Direction::kForward;
  if (const char* reason = conv::Multiplied::Declines(desc.shape, kForward, target)) return reason;
  return Accept(
      conv::Multiplied(desc.shape, kForward, conv::Depthwise::Use::kWeightGradient, target));
}

class Widened final : public WeightGradient {
 public:
  explicit Widened(const Desc& desc) : desc_(desc) {}

  void Run(const void* src, const void* dst_grad, void* weights_grad,
           void* bias_grad) const override {
    const ConvShape& shape = desc_.shape;
    Scratch scratch;
    const auto widen = [&](const void* narrow, int64_t per_image) {
      float* wide = scratch.Take<float>(shape.batch * per_image);
      RunCast(desc_.dtype, narrow, kFloat32, wide, shape.batch * per_image);
      return wide;
    };
    Desc wide = desc_;
    wide.dtype = kFloat32;
    const float* wide_src = widen(src, shape.SrcPixels() * shape.src_channels);
    const float* wide_grad = widen(dst_grad, shape.DstPixels() * shape.dst_channels);
    RunConvolutionBackwardWeights(wide, wide_src, wide_grad, weights_grad, bias_grad);
  }

 private:
  Desc desc_;
};

Attempt<WeightGradient> TryWidened(const ConvolutionDesc& desc, Target /*target*/) {
  if (!IsHalf(desc.dtype)) return "not a 16-bit type";
  return std::make_unique<Widened>(desc);
}

Attempt<WeightGradient> TryGather(const ConvolutionDesc& desc, Target target) {
  if (const char* reason = conv::Gather::Declines(desc.shape)) return reason;
  return Accept(conv::Gather(desc.shape, desc.plain_source != 0, target));
}

Attempt<WeightGradient> TryFewSources(const ConvolutionDesc& desc, Target target) {
  if (desc.shape.SrcPerGroup() > conv::Gather::kFewChannels) return "not few source channels";
  return TryGather(desc, target);
}

Attempt<WeightGradient> TryFewDestinations(const ConvolutionDesc& desc, Target target) {
  const ConvShape& shape = desc.shape;
  if (shape.dst_channels > conv::Gather::kFewChannels) return "not few destination channels";
  if (shape.groups > 1 || shape.HasStride()) return "it has groups or a stride";
  const ConvShape mirrored{
      shape.batch,
      1,
      shape.dst_channels,
      shape.src_channels,
      {shape.axes[0].Mirrored(), shape.axes[1].Mirrored(), shape.axes[2].Mirrored()}};
  if (const char* reason = conv::Gather::Declines(mirrored)) return reason;
  return Accept(WithFallback<MirroredPlan>{{shape, {mirrored, false, target}}, {shape, target}});
}

// Patches would be formed for each group apart, from slivers of each pixel.
Attempt<WeightGradient> TryGroups(const ConvolutionDesc& desc, Target target) {
  const ConvShape& shape = desc.shape;
  const int64_t width = shape.SrcPerGroup();
  if (shape.groups == 1 || width > 64) return "no narrow groups";
  if (width > 16 && shape.batch * shape.DstPixels() < 3 * width * shape.Taps())
    return "too few pixels to pay for adding each band to the sums";
  return TryGather(desc, target);
}

Attempt<WeightGradient> TryWinograd(const ConvolutionDesc& desc, Target target) {
  if (desc.math == MathMode::kStrict) return "strict math";
  const conv::Correlation forward = Forward(desc);
  const auto tilings = ChooseTilings(forward, conv::winograd::Task::kWeightGradient, target);
  if (tilings.empty()) return "it would not be faster";
  return Accept(WithFallback<conv::winograd::WeightGradient>{{forward, tilings.front(), target},
                                                             {desc.shape, target}});
}

Attempt<WeightGradient> TryPatches(const ConvolutionDesc& desc, Target target) {
  return Accept(conv::PatchWeightGradient(desc.shape, target));
}

// Where float32 would take `patches-weights`, or Winograd's algorithm for a small gain.
Attempt<WeightGradient> TryPairedPatches(const ConvolutionDesc& desc, Target target) {
  const ConvShape& shape = desc.shape;
  if (desc.dtype != kBfloat16 || desc.math == MathMode::kStrict) return "not bfloat16 in fast math";
  const auto [fewer, more] = std::minmax({shape.SrcPerGroup(), shape.DstPerGroup()});
  if (fewer <= conv::Gather::kFewChannels || (shape.groups > 1 && more < 16)) return "few channels";
  if (!conv::PatchWeightGradient::CanPair(shape, target)) return "no gain from pairs";
  if (!ChooseTilings(Forward(desc), conv::winograd::Task::kWeightGradient, target, true).empty())
    return "Winograd's algorithm is faster";
  return Accept(conv::PatchWeightGradient(shape, target, true));
}

constexpr Implementation<WeightGradient> kImplementations[] = {
    {"convolution-weights:float64", Engine::kScalar, &TryFloat64},
    {"depthwise-weights", Engine::kGenerated, &TryDepthwise},
    {"patches-weights-pairs", Engine::kGenerated, &TryPairedPatches},
    {"widened-weights", Engine::kScalar, &TryWidened},
    {"multiplied-weights", Engine::kGenerated, &TryMultiplied},
    {"gather-weights", Engine::kGenerated, &TryFewSources},
    {"mirrored-gather-weights", Engine::kGenerated, &TryFewDestinations},
    {"winograd-weights", Engine::kGenerated, &TryWinograd, Accuracy::kWinograd},
    {"gather-weights", Engine::kGenerated, &TryGroups},
    {"patches-weights", Engine::kGenerated, &TryPatches},
};

}  // namespace

void RunConvolutionBackwardWeights(const ConvolutionDesc& desc, const void* src,
                                   const void* dst_grad, void* weights_grad, void* bias_grad) {
  GetPrimitive(desc, kImplementations)->Run(src, dst_grad, weights_grad, bias_grad);
}

}  // namespace dnnl_ops
