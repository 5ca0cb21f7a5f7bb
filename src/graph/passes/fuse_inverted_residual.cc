// Joins a pointwise, a depthwise and a pointwise convolution whose inner arrays outgrow L2, so that
// they run a few rows at a time.
#include <algorithm>

#include "graph/passes/layer.h"
#include "graph/passes/passes.h"
#include "runtime/target.h"

namespace dnnl_ops::graph {
namespace {

bool IsPlainConvolution(const std::optional<Layer>& layer) {
  return layer && layer->op == "Convolution" && layer->channel_axis == 1 &&
         layer->bias != nullptr && layer->geometry->auto_pad == kNoAutoPad;
}

bool IsPointwise(const std::optional<Layer>& layer) {
  const auto all_are = [](const TShape& tuple, dim_t entry) {
    return std::count(tuple.begin(), tuple.end(), entry) == tuple.ndim();
  };
  if (!IsPlainConvolution(layer)) return false;
  const ConvolutionParam& param = *layer->geometry;
  return param.num_group == 1 && all_are(param.kernel, 1) && all_are(param.stride, 1) &&
         all_are(param.pad, 0) && all_are(param.pad_end, 0);
}

Value* Fuse(Program& program, const Layer& project) {
  const std::optional<Layer> depthwise = Layer::Of(project.data);
  if (!IsPlainConvolution(depthwise) || !project.activation.empty()) return nullptr;
  const std::optional<Layer> expand = Layer::Of(depthwise->data);
  const Value* expanded = depthwise->data;
  const dim_t channels = expanded->shape[1];
  if (!IsPointwise(expand) || expand->sum != nullptr || depthwise->sum != nullptr ||
      expand->activation != depthwise->activation || depthwise->geometry->num_group != channels ||
      depthwise->geometry->num_filter != channels || expand->data->size() == 0)
    return nullptr;
  const size_t image_floats = (expanded->size() + project.data->size()) / expanded->shape[0];
  if (static_cast<int64_t>(image_floats * sizeof(float)) <= 2 * CurrentTuning().l2_bytes)
    return nullptr;

  Attributes attributes = depthwise->activation;
  for (const char* key : {"kernel", "stride", "dilate", "pad", "pad_end"}) {
    if (const auto entry = depthwise->attributes.find(key); entry != depthwise->attributes.end())
      attributes.insert(*entry);
  }
  attributes.insert({{"num_expanded", std::to_string(channels)},
                     {"num_filter", std::to_string(project.output_shape[1])}});
  Values inputs{expand->data,    expand->weight, expand->bias, depthwise->weight,
                depthwise->bias, project.weight, project.bias};
  if (project.sum != nullptr) {
    attributes["with_sum"] = "True";
    inputs.push_back(project.sum);
  }
  return program.Add("FusedInvertedResidual", inputs, attributes);
}

}  // namespace

void FuseInvertedResiduals(Program& program) {
  program.Rewrite([&](const Node& node) {
    const std::optional<Layer> project = Layer::Of(node);
    return IsPointwise(project) ? Fuse(program, *project) : nullptr;
  });
}

}  // namespace dnnl_ops::graph
