// Joins a pointwise, a depthwise and a pointwise convolution whose inner arrays outgrow L2, so that
// they run a few rows at a time.
#include <algorithm>

#include <tuple>
#include "dnnl_ops/ops/inverted_residual.h"
#include "graph/passes/layer.h"
#include "graph/passes/passes.h"
#include "runtime/target.h"

namespace dnnl_ops::graph {
namespace {

bool IsPlainConvolution(const std::optional<Layer>& layer) {
  return layer && layer->As<ConvolutionParam>() != nullptr && layer->channel_axis == 1 &&
         layer->bias != nullptr && layer->As<ConvolutionParam>()->auto_pad == kNoAutoPad;
}

bool IsPointwise(const std::optional<Layer>& layer) {
  const auto all_are = [](const TShape& tuple, dim_t entry) {
    return std::count(tuple.begin(), tuple.end(), entry) == tuple.ndim();
  };
  if (!IsPlainConvolution(layer)) return false;
  const ConvolutionParam& param = *layer->As<ConvolutionParam>();
  return param.num_group == 1 && all_are(param.kernel, 1) && all_are(param.stride, 1) &&
         all_are(param.pad, 0) && all_are(param.pad_end, 0);
}

bool AreAlike(const FusionParam& a, const FusionParam& b) {
  return std::tie(a.activation, a.activation_min, a.activation_max, a.activation_slope) ==
         std::tie(b.activation, b.activation_min, b.activation_max, b.activation_slope);
}

Value* Fuse(Program& program, const Layer& project) {
  const std::optional<Layer> depthwise = Layer::Of(project.data);
  if (!IsPlainConvolution(depthwise) || project.Activates()) return nullptr;
  const std::optional<Layer> expand = Layer::Of(depthwise->data);
  const ConvolutionParam& window = *depthwise->As<ConvolutionParam>();
  const Value* expanded = depthwise->data;
  const Size channels = expanded->shape[1];
  if (!IsPointwise(expand) || expand->sum != nullptr || depthwise->sum != nullptr ||
      !AreAlike(expand->activation, depthwise->activation) ||
      !Matches(channels, window.num_group) || window.num_filter != window.num_group ||
      expand->data->shape.HasZero())
    return nullptr;
  const Size image_floats = expanded->shape.Product(1, expanded->rank()) +
                            project.data->shape.Product(1, expanded->rank());
  if (image_floats <= 2 * CurrentTuning().l2_bytes / dim_t{sizeof(float)}) return nullptr;

  FusedInvertedResidualParam block{depthwise->activation,
                                   window.kernel,
                                   window.stride,
                                   window.dilate,
                                   window.pad,
                                   window.pad_end,
                                   window.num_filter,
                                   project.As<ConvolutionParam>()->num_filter};
  Values inputs{expand->data,    expand->weight, expand->bias, depthwise->weight,
                depthwise->bias, project.weight, project.bias};
  block.with_sum = project.sum != nullptr;
  if (block.with_sum) inputs.push_back(project.sum);
  return program.Add(Ops().fused_inverted_residual, inputs, block);
}

}  // namespace

void FuseInvertedResiduals(Program& program) {
  program.Rewrite([&](const Node& node) {
    const std::optional<Layer> project = Layer::Of(node);
    return IsPointwise(project) ? Fuse(program, *project) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
