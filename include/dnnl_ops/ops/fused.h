// Layers that add a second array and apply an activation while their results are still in the
// registers or the cache: y = activation(product + bias + sum). They have no gradients.
#pragma once

#include "dnnl_ops/ops/convolution.h"
#include "dnnl_ops/ops/matmul.h"

namespace dnnl_ops {

namespace fused_enum {
enum ActivationType {
  kNone,
  kReLU,
  kClip,
  kLeaky,
  kSigmoid,
  kTanh,
  kGELU,
  kGELUTanh,
  kSiLU,
  kHardSwish,
  kHardSigmoid,
};
}  // namespace fused_enum

struct DNNL_OPS_API FusionParam {
  /// Takes `sum`, of the output's shape and type. The output may be that very array.
  bool with_sum = false;
  int activation = fused_enum::kNone;
  /// For kClip. Empty means no bound.
  std::optional<double> activation_min;
  std::optional<double> activation_max;
  /// Empty means 0.25 for kLeaky, and 0.2 for kHardSigmoid.
  std::optional<double> activation_slope;
};

struct DNNL_OPS_API FusedConvolutionParam : ConvolutionParam, FusionParam {};
/// FusedConvolution: x, weight, [bias], [sum] -> y.
DNNL_OPS_API OperatorFunction DNNLFusedConvolutionForward;

struct DNNL_OPS_API FusedDeconvolutionParam : DeconvolutionParam, FusionParam {};
/// FusedDeconvolution: x, weight, [bias], [sum] -> y.
DNNL_OPS_API OperatorFunction DNNLFusedDeconvolutionForward;

struct DNNL_OPS_API FusedFullyConnectedParam : FullyConnectedParam, FusionParam {};
/// FusedFullyConnected: x, weight, [bias], [sum] -> y.
DNNL_OPS_API OperatorFunction DNNLFusedFCForward;

}  // namespace dnnl_ops
